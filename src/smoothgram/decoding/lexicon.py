"""A trie of spellings, which tells the search how good a half-written word can still become."""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import mask_between, prefetch, stack_array, trailing_zeros
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.splitting import Spans

ROOT, NOWHERE = 0, -1

# A spelling while the trie is built. `next` and `end` are offsets in the text.
_MEMBER = np.dtype([("next", "u4"), ("end", "u4"), ("entry", "i4"), ("score", "f4")])
_MEMBERS_AHEAD = 16


class Lexicon(NamedTuple):
    """A node is the start of some spelling. Shorter ones come first, and siblings are together."""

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
    members = np.empty((2, len(entries)), _MEMBER)
    starts, ends = spellings.starts[entries], spellings.ends[entries]
    members[0]["next"], members[0]["end"] = starts, ends
    members[0]["entry"], members[0]["score"] = entries, scores[entries]
    most = 1 + int((ends - starts).sum(dtype=np.int64))
    first_children, whole = np.empty(most + 1, np.int32), np.empty(most, np.int32)
    trie = Lexicon(np.zeros(most + 64, np.uint8), first_children, np.empty(most, np.float32), whole)
    nodes = _build(spellings.text, members, np.empty((most, 2), np.int32), trie)
    sizes = nodes + 64, nodes + 1, nodes, nodes
    return Lexicon(*(array[:size].copy() for array, size in zip(trie, sizes, strict=True)))


@kernel
def _build(text: Array, members: Array, ranges: Array, trie: Lexicon) -> int:
    """A radix sort from the first byte, in which each bucket is a node. Returns their number.

    A node's members are those from `ranges[node, 0]` to `ranges[node, 1]`, in the row of `members`
    that its level uses. Levels take the two rows in turn.
    """
    cursors = stack_array(256, np.int64)  # by byte: a count, and then a place in the other row
    cursors[:] = 0
    ranges[ROOT, 0], ranges[ROOT, 1] = 0, members.shape[1]
    node, nodes, level_end, row = ROOT, 1, 1, 0
    while node < nodes:
        if node == level_end:
            level_end, row = nodes, 1 - row
        bucket, first_child = members[row, ranges[node, 0] : ranges[node, 1]], nodes
        trie.first_children[node], trie.entries[node] = first_child, NOWHERE
        best = best_whole = -np.inf
        for at, member in enumerate(bucket):
            ahead = min(ranges[node, 0] + at + _MEMBERS_AHEAD, members.shape[1] - 1)
            prefetch(text, signed(members[row, ahead].next))
            best = max(best, member.score)
            if member.next < member.end:
                trie.last_bytes[nodes] = byte = text[member.next]
                nodes += cursors[byte] == 0
                cursors[byte] += 1
            elif member.score > best_whole:
                trie.entries[node], best_whole = member.entry, member.score
        trie.best[node], place = best, signed(ranges[node, 0])
        for child in range(first_child, nodes):
            byte = trie.last_bytes[child]
            ranges[child, 0], ranges[child, 1] = place, place + cursors[byte]
            cursors[byte], place = place, place + cursors[byte]
        for member in bucket:
            if member.next < member.end:
                byte = text[member.next]
                member.next += 1
                members[1 - row, cursors[byte]] = member
                cursors[byte] += 1
        for child in range(first_child, nodes):
            cursors[trie.last_bytes[child]] = 0
        node += 1
    trie.first_children[nodes] = nodes
    return nodes
