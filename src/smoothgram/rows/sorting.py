"""Sort keys together with a value each, on all threads."""

from collections.abc import Sequence

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.jit import kernel
from smoothgram.runtime.threads import run_all

_ROWS_A_BUCKET = 1 << 14


def sort_rows(
    pieces: Sequence[tuple[Array, Array]], contexts: int, threads: int
) -> tuple[Array, Array]:
    """Join pieces of (int64 keys, int64 values), in order of key. Prefixes are below `contexts`.

    Rows go to buckets by prefix first, so that each sort runs in cache.
    """
    pieces = [piece for piece in pieces if len(piece[0])]
    total = sum(len(keys) for keys, _ in pieces)
    buckets = min(total // _ROWS_A_BUCKET + 1, 1 << 10)
    shift = (max(contexts - 1, 0) // buckets).bit_length()
    sizes = np.zeros((len(pieces), (contexts >> shift) + 1), np.int64)
    run_all(lambda at: _tally(pieces[at][0], 32 + shift, sizes[at]), range(len(pieces)), threads)
    edges = np.concatenate([[0], np.cumsum(sizes.sum(axis=0))])
    cursors = np.cumsum(sizes, axis=0) - sizes + edges[:-1]
    keys, values = np.empty(total, np.int64), np.empty(total, np.int64)
    run_all(
        lambda at: _distribute(*pieces[at], 32 + shift, cursors[at], keys, values),
        range(len(pieces)),
        threads,
    )

    def sort_bucket(bucket: int) -> None:
        rows = slice(edges[bucket], edges[bucket + 1])
        _sort_in_cache(keys[rows], values[rows], bucket << shift, shift)

    run_all(sort_bucket, range(len(edges) - 1), threads)
    return keys, values


def _sort_in_cache(keys: Array, values: Array, first_prefix: int, prefix_bits: int) -> None:
    if not (keys[1:] < keys[:-1]).any():
        return
    words = keys & 0xFFFFFFFF
    word_bits, row_bits = int(words.max()).bit_length(), len(keys).bit_length()
    if prefix_bits + word_bits + row_bits < 64:
        # Sorting numbers that carry their row is several times as fast as an argsort.
        order = ((keys >> 32) - first_prefix << word_bits | words) << row_bits
        order |= np.arange(len(keys))
        order.sort()
        order &= (1 << row_bits) - 1
    else:
        order = np.argsort(keys)
    keys[:], values[:] = keys.take(order), values.take(order)


@kernel
def _tally(keys: Array, shift: int, sizes: Array) -> None:
    for key in keys:
        sizes[key >> shift] += 1


@kernel
def _distribute(
    keys: Array, values: Array, shift: int, cursors: Array, all_keys: Array, all_values: Array
) -> None:
    for at in range(len(keys)):
        row = cursors[keys[at] >> shift]
        cursors[keys[at] >> shift] = row + 1
        all_keys[row], all_values[row] = keys[at], values[at]
