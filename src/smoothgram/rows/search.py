"""Find a few rows by binary search, where a `RowIndex` would not repay its building."""

from collections.abc import Callable, Sequence

import numpy as np

from smoothgram.rows.index import ABSENT
from smoothgram.rows.keys import make_keys
from smoothgram.runtime.arrays import Array
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS


def search(keys: Array, wanted: Array) -> Array:
    """The row of each wanted key, or ABSENT."""
    rows = np.full(len(wanted), ABSENT)
    if len(keys):
        order = np.argsort(wanted)  # ascending searches share their cache lines
        positions = np.minimum(keys.searchsorted(wanted[order]), len(keys) - 1)
        rows[order] = np.where(keys[positions] == wanted[order], positions, ABSENT)
    return rows


def rows_ending_at(
    keys_by_order: Sequence[Array], tokens: Array, search: Callable[[Array, Array], Array] = search
) -> list[tuple[Array, Array]]:
    """For each order, the row of each token's context and of its n-gram, or ABSENT."""
    words = tokens & np.uint32(WORD_BITS)
    found = [(np.zeros(len(tokens), np.int64), words.astype(np.int64))]
    for keys in keys_by_order[1:]:
        contexts = np.where(tokens >= CONTEXT_RESET, ABSENT, np.roll(found[-1][1], 1))
        found.append((contexts, search(keys, make_keys(contexts, words))))
    return found


def history_lengths(tokens: Array) -> Array:
    """The length of each token's context: its distance from the last CONTEXT_RESET token."""
    positions = np.arange(len(tokens))
    return positions - np.maximum.accumulate(np.where(tokens >= CONTEXT_RESET, positions, 0))


def successor_rows(keys: Array, contexts: Array) -> tuple[Array, Array]:
    """The rows of all successors of `contexts`, and for each row its index into `contexts`."""
    contexts = contexts.astype(np.int64)
    starts = keys.searchsorted(contexts << 32)
    sizes = keys.searchsorted(contexts + 1 << 32) - starts
    owners = np.repeat(np.arange(len(contexts)), sizes)
    return np.arange(len(owners)) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes), owners
