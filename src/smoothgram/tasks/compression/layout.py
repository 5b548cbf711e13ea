"""Code what the tokens leave out of a text: each one's case, and the gaps between them.

A gap is any bytes, so it also holds whatever the recipe dropped or changed. The model knows none of
this, so its probabilities are learned from the block as it goes, and a regular layout is nearly
free. Each yes-or-no question is counted in a few contexts, from the broadest to the narrowest, and
each context's estimate is smoothed towards the one before.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import multiply_low, shift_right, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed
from smoothgram.tasks.compression.forms import ABSENT, Forms, Placement
from smoothgram.tasks.compression.range_coder import RangeCoder

_CONTEXTS = 4
_SLOT_BITS = 20
_PRIOR_COUNT = 3.0  # how many observations the broader context's estimate is worth
_LEAST_WEIGHT = 2.0**-16
_MOST_COUNT = 4000  # beyond it both counts are halved, so that old text fades
# The questions. Those from 1 to 255 ask for a byte's next bit, and are 1 and its bits so far.
_GAP_GOES_ON, _IS_SPACE, _IS_CASE = 256, 257, 258


class _Learner(NamedTuple):
    coder: RangeCoder
    tallies: Array  # int64, by hash: 31 more bits of the hash, then 16 bits of noes and of yeses
    contexts: Array  # int64 hashes, broadest first


def code_layout(
    coder: RangeCoder, forms: Forms, words: Array, placement: Placement, text: Array
) -> None:
    """Encode `text`, given its `words` and their placement; or decode into it, given the words."""
    learner = _Learner(coder, np.zeros(1 << _SLOT_BITS, np.int64), np.zeros(_CONTEXTS, np.int64))
    _code_layout(learner, forms, words, placement, text)


@inline
def _hash(first: int, second: int) -> int:
    mixed = multiply_low(first ^ shift_right(first, 29), 0x2545F4914F6CDD1D) + second + 1
    return multiply_low(mixed, 0x5851F42D4C957F2D)


@kernel
def _ask(learner: _Learner, question: int, answer: int) -> int:
    slots, yes = stack_array(_CONTEXTS, np.int64), 0.5
    for at in range(_CONTEXTS):
        key = _hash(learner.contexts[at], question)
        slots[at], check = shift_right(key, 64 - _SLOT_BITS), key >> 8 & 0x7FFFFFFF
        if learner.tallies[slots[at]] >> 32 != check:
            learner.tallies[slots[at]] = check << 32
        noes, yeses = learner.tallies[slots[at]] >> 16 & 0xFFFF, learner.tallies[slots[at]] & 0xFFFF
        yes = (yeses + _PRIOR_COUNT * yes) / (noes + yeses + _PRIOR_COUNT)
    answer = learner.coder.choice(1 - yes + _LEAST_WEIGHT, yes + _LEAST_WEIGHT, answer)
    for slot in slots:
        tally = learner.tallies[slot] + (1 if answer else 1 << 16)
        if max(tally >> 16 & 0xFFFF, tally & 0xFFFF) > _MOST_COUNT:
            tally = tally >> 32 << 32 | tally >> 1 & 0x7FFF7FFF
        learner.tallies[slot] = tally
    return answer


@kernel
def _code_gap(learner: _Learner, text: Array, position: int, end: int) -> int:
    """Code `text[position:end]`, and return `end`, which decoding finds out."""
    recent = 0  # the gap's last two bytes, each plus 1, above the bits of a question
    while position < len(text) and _ask(learner, recent | _GAP_GOES_ON, signed(position < end)):
        given, byte = signed(text[position]), 1
        if _ask(learner, recent | _IS_SPACE, signed(given == 32)):
            byte = 256 | 32
        for shift in range(7, -1, -1):
            if byte < 256:
                byte = byte << 1 | _ask(learner, recent | byte, given >> shift & 1)
        text[position], position = byte & 0xFF, position + 1
        recent = (recent | byte - 255) << 9 & (1 << 27) - 1
    return position


@kernel
def _code_layout(
    learner: _Learner, forms: Forms, words: Array, placement: Placement, text: Array
) -> None:
    position = line_start = 0
    shapes = case = 0  # a byte for each of the last three shapes; the last word's case
    for at in range(len(words)):
        word, start = signed(words[at]), position
        shapes = (shapes << 8 | forms.shapes[word]) & 0xFFFFFF
        nearby = _hash(shapes & 0xFFFF, case)
        learner.contexts[1] = nearby
        learner.contexts[2] = _hash(nearby, shapes << 8 | min(position - line_start >> 2, 24))
        learner.contexts[3] = _hash(nearby + 1, word)
        position = _code_gap(learner, text, position, placement.starts[at])
        gap, case = min(position - start, 3), 0
        while case < ABSENT and not _ask(
            learner, gap << 9 | _IS_CASE + case, signed(case == placement.cases[at])
        ):
            case += 1
        for offset in range(min(forms.length(word, case), len(text) - position)):
            text[position], position = forms.byte(word, case, offset), position + 1
        for passed in range(start, position):
            line_start = passed if text[passed] == 10 else line_start
    _code_gap(learner, text, position, len(text))
