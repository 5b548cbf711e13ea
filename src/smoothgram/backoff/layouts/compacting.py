"""Lay a listing out compactly, with its values exact or quantised."""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.layouts.compact import BLOCK, FEWEST_CODE_BITS, RAW, Compact, Widths
from smoothgram.backoff.layouts.quantising import Codebook, Quantiser
from smoothgram.backoff.listing import Listing
from smoothgram.jit.intrinsics import shift_right
from smoothgram.jit.kernel import kernel
from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.rows.keys import count_successors, prefixes_of
from smoothgram.runtime.arrays import Array, frozen, signed, unsigned
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.word_index import BEGIN, END

_ROWS_A_RUN = 1 << 16  # a multiple of 64, so each run fills whole words


def compact(listing: Listing, bits: int | None, threads: int) -> Compact:
    """With `bits`, each value above order 1 takes at most so many."""
    parts, widths = [np.zeros(8, np.uint8)], []
    joint = np.ones(1)  # p(w1 ... wn) for each row: how often it is used, to weigh its rounding
    for at, (keys, log10s, backoffs) in enumerate(listing.levels):
        books: list[Codebook | None] = [None, None]
        if bits:
            joint = joint.take(prefixes_of(keys)) * powers_of_ten(np.minimum(log10s, 0))
            if at == 0:
                joint[BEGIN] = joint[END]
            elif len(keys):
                weights = joint + 0.1 * joint.mean() + 1e-300  # rare n-grams count a little too
                books = _codebooks(log10s, backoffs, weights, bits, threads)
        order_widths, order_parts = _lay_out(listing, at, books, threads)
        widths.append(order_widths)
        parts += [part.reshape(-1).view(np.uint8) for part in order_parts]
    return Compact.of(frozen(np.concatenate([*parts, parts[0]])), np.array(widths))


def _codebooks(
    log10s: Array, backoffs: Array | None, weights: Array, bits: int, threads: int
) -> list[Codebook | None]:
    """Back-offs are much alike, so they get only as many bits as match the log10s' precision."""
    bits = min(bits, max(len(log10s).bit_length(), FEWEST_CODE_BITS))
    columns = [column for column in (log10s, backoffs) if column is not None]
    quantisers = run_all(lambda column: Quantiser(column, weights), columns, threads)
    book = quantisers[0].codebook(bits)
    if backoffs is None:
        return [book, None]
    for fewer in range(max(bits - 3, FEWEST_CODE_BITS), bits + 1):
        other = quantisers[1].codebook(fewer)
        if other.error <= book.error:
            break
    return [book, other]


class _Pointers(NamedTuple):
    bits: int  # of an offset
    offsets: Array  # uint32, of each row from its block's base
    bases: Array  # as in `CompactOrder`
    wide: Array  # int64, a row for each wide block


_NO_POINTERS = _Pointers(0, np.zeros(0, np.uint32), np.zeros(0, np.int64), np.zeros(0, np.int64))


def _lay_out(
    listing: Listing, at: int, books: list[Codebook | None], threads: int
) -> tuple[Widths, list[Array]]:
    keys, log10s, backoffs = listing.levels[at]
    log10_bits, backoff_bits = (book.bits if book else RAW for book in books)
    if backoffs is None:
        backoffs, backoff_bits, pointers = log10s[:0], 0, _NO_POINTERS
    else:
        pointers = _pointers(listing.keys[at + 1], len(keys))
    word_bits = (listing.sizes[0] - 1).bit_length() if at else 0
    bits = (word_bits, log10_bits, backoff_bits, pointers.bits)
    widths = Widths(len(keys), *bits, len(pointers.wide))
    packed = np.zeros(widths.part_bytes()[0] // 8, np.int64)

    def pack(rows: slice) -> None:
        fields = np.zeros((len(bits), rows.stop - rows.start), np.uint32)
        codes = map(_coded, (log10s[rows], backoffs[rows]), books)
        for field, values in zip(fields, (keys[rows], *codes, pointers.offsets[rows]), strict=True):
            field[: len(values)] = values
        _pack(fields, np.array(bits), packed[rows.start // 64 * widths.row_bits :])

    run_all(pack, slices(len(keys) + 1, _ROWS_A_RUN), threads)
    tables = [book.values for book in books if book]
    return widths, [packed, *tables, pointers.bases, pointers.wide]


def _coded(values: Array, book: Codebook | None) -> Array:
    return book.codes(values) if book else values.view(np.uint32)


def _pointers(next_keys: Array, rows: int) -> _Pointers:
    """Where each row's successors start, with the width of offset that takes the least space."""
    pointers = np.full((rows // BLOCK + 1, BLOCK), len(next_keys), np.int64)
    pointers[0, 0] = 0
    np.cumsum(count_successors(next_keys, slice(0, rows)), out=pointers.reshape(-1)[1 : rows + 1])
    bases, spans = pointers[:, 0].copy(), pointers[:, -1] - pointers[:, 0]
    bits = min(
        range(1, RAW), key=lambda width: width * len(spans) + 64 * int((spans >> width > 0).sum())
    )
    is_wide = spans >> bits > 0
    wide = pointers[is_wide]
    pointers -= bases[:, None]
    bases[is_wide] = ~np.arange(len(wide))
    return _Pointers(bits, pointers.reshape(-1).astype(np.uint32), bases, wide)


@kernel
def _pack(fields: Array, bits: Array, packed: Array) -> None:
    """Append each row's fields, of `bits` bits each, to `packed`, which is int64 zeros.

    `fields[field, row]` is uint32. Bits fill an int64 from its lowest, and spill into the next.
    """
    at = 0
    for row in range(fields.shape[1]):
        for field in range(len(bits)):
            value = signed(fields[field, row]) & (1 << bits[field]) - 1
            if value:
                packed[unsigned(at >> 6)] |= value << (at & 63)
            if (at & 63) + bits[field] > 64:
                packed[unsigned((at >> 6) + 1)] = shift_right(value, 64 - (at & 63))
            at += bits[field]
