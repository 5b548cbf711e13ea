"""A trie of spellings, which tells the search how good a half-written word can still become."""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import mask_between, trailing_zeros
from smoothgram.jit.kernel import inline
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.splitting import Spans

ROOT, NOWHERE = 0, -1
LONGEST = 255  # bytes; the trie is built a level at a time, so a longer spelling is left out


class Lexicon(NamedTuple):
    """A node is the start of some spelling. Nodes are sorted by length, and then by spelling."""

    last_bytes: Array  # uint8, with 64 spare at the end
    first_children: Array  # int32: node n's children end where those of n + 1 start
    best: Array  # float32: the highest score of a spelling that starts so
    entries: Array  # int32: the entry that is spelled exactly so, or NOWHERE

    @inline
    def child(self, node: int, byte: int) -> int:
        end = signed(self.first_children[unsigned(node + 1)])
        first = signed(self.first_children[unsigned(node)])
        while first < end:
            offset = trailing_zeros(mask_between(self.last_bytes, first, byte, byte))
            if offset < 64:
                return first + offset if first + offset < end else NOWHERE
            first += 64
        return NOWHERE


def lexicon_of(spellings: Spans, scores: Array, entries: Array) -> Lexicon:
    """A trie of the spellings whose indices are `entries`. Of equal ones, the best is kept."""
    entries = entries[spellings.ends[entries] - spellings.starts[entries] <= LONGEST]
    entries = entries[np.argsort(-scores[entries], kind="stable")]
    starts, scores = spellings.starts[entries], scores[entries]
    lengths = (spellings.ends[entries] - starts).astype(np.uint8)
    rank_bits = len(entries).bit_length()
    last_bytes, best = [np.zeros(1, np.uint8)], [np.zeros(1, np.float32)]
    child_counts, whole = [], []
    # The entries that reach this level: each one's rank by score, and its node within the level.
    # They are sorted by node and then by rank, so a node's first entry is its best.
    ranks, nodes = np.arange(len(entries)), np.zeros(len(entries), np.int64)
    for depth in range(LONGEST + 1):
        level_size, goes_on = len(best[-1]), lengths[ranks] > depth
        ending = np.flatnonzero(~goes_on)
        ending = ending[_run_starts(nodes[ending])]
        whole.append(np.full(level_size, NOWHERE, np.int32))
        whole[-1][nodes[ending]] = entries[ranks[ending]]
        ranks, nodes = ranks[goes_on], nodes[goes_on]
        keys = (nodes << 8 | spellings.text[starts[ranks] + depth]) << rank_bits | ranks
        keys.sort()
        edges, ranks = keys >> rank_bits, keys & (1 << rank_bits) - 1
        is_first = _run_starts(edges)
        edges, nodes = edges[is_first], np.cumsum(is_first) - 1
        child_counts.append(np.bincount(edges >> 8, minlength=level_size).astype(np.int32))
        if not len(edges):
            break
        last_bytes.append(edges.astype(np.uint8))
        best.append(scores[ranks[is_first]].astype(np.float32))
    return Lexicon(
        np.concatenate([*last_bytes, np.zeros(64, np.uint8)]),
        np.concatenate([np.ones(1, np.int32), *child_counts]).cumsum(dtype=np.int32),
        np.concatenate(best),
        np.concatenate(whole),
    )


def _run_starts(values: Array) -> Array:
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start
