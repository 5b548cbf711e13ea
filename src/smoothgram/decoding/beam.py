"""CTC prefix beam search (Hannun et al. 2014, arXiv:1408.2873), a frame at a time.

A prefix is a text and its last label, and its mass sums over every alignment that writes it. Masses
are probabilities, not logarithms, so a sum is one addition; each frame scales them to a best of 1.

Two prefixes with the same `future` would gain the same from here on, so the weaker is dropped.
That is not exact, since their masses end in blanks in different shares. So it waits until the beam
begins to fill, and an unlimited beam is exact.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.decoding.frames import Frames
from smoothgram.decoding.hotwords import Hotwords
from smoothgram.decoding.prefixes import Language, Prefix, Weights, extend, mixed, text_after
from smoothgram.jit.intrinsics import choose
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import exponential, natural_log
from smoothgram.runtime.arrays import Array, signed, unsigned

_MOST_GAIN = 200.0  # nats for one label, either way, so that no weight can overflow a mass
_CROWDED = 8  # recombination starts when one in so many of the beam's places is taken

PROGRESS = np.dtype(
    [
        ("frame", "i8"),  # of the recording
        ("live", "i8"),  # prefixes
        ("emissions", "i8"),
        ("sidetracks", "i8"),
        ("stamp", "i8"),  # marks the current entries of `Beam.table`, which is never cleared
        ("scale", "f8"),  # the score of a mass of 1, in nats
    ]
)


class Pruning(NamedTuple):
    width: int
    least_mass: float  # beside the best prefix's
    # float64, by label: the factor that it is thought to gain at most. It spares scoring most
    # extensions, since a letter within a word can only lower the word's estimate.
    most_gains: Array


class Beam(NamedTuple):
    """A *slot* is a row of `prefixes` and `states`. `slots` lists the live ones, then the free."""

    progress: Array  # one record of PROGRESS
    prefixes: Array  # PREFIX
    states: Array  # uint32: the model's, as `backoff/step.py` has them
    slots: Array  # int32; the best prefix is first
    table: Array  # int64, a hash table of `stamp << 32 | slot`, a power of two in size
    heap: Array  # float64: the greatest masses of the frame, as many as the beam is wide
    probabilities: Array  # float64, by label: zero but for those of the current frame
    trail: Array  # EMISSION
    sidetracks: Array  # SIDETRACK; empty unless they are wanted


@inline
def _prefix(beam: Beam, rank: int) -> Prefix:
    return beam.prefixes[unsigned(beam.slots[unsigned(rank)])]


@inline
def _mass(prefix: Prefix) -> float:
    return prefix.blank_mass + prefix.label_mass


@inline
def _swap(slots: Array, one: int, other: int) -> None:
    slots[unsigned(one)], slots[unsigned(other)] = slots[unsigned(other)], slots[unsigned(one)]


@inline
def _clear_table(beam: Beam) -> None:
    progress = beam.progress[0]
    progress.stamp = progress.stamp + 1 & 0x7FFFFFFF
    if not progress.stamp:
        beam.table[:], progress.stamp = 0, 1


@inline
def _find(beam: Beam, key: int, by_future: bool) -> tuple[int, int]:
    """The key's place in the table, and the slot that is entered there or -1."""
    place = key & len(beam.table) - 1
    while beam.table[unsigned(place)] >> 32 == beam.progress[0].stamp:
        slot = beam.table[unsigned(place)] & 0xFFFFFFFF
        prefix = beam.prefixes[unsigned(slot)]
        if key == (prefix.future if by_future else prefix.key):
            return place, slot
        place = place + 1 & len(beam.table) - 1
    return place, -1


@inline
def _enter(beam: Beam, place: int, rank: int) -> None:
    beam.table[unsigned(place)] = beam.progress[0].stamp << 32 | beam.slots[unsigned(rank)]


@inline
def _offer(heap: Array, offered: int, mass: float) -> float:
    """Add a mass to the `offered` before it. Returns the least of the heap, once that is full.

    It fills from the leaves up, so the first half costs nothing.
    """
    at = max(len(heap) - 1 - offered, 0)
    if offered < len(heap) or mass > heap[0]:
        while 2 * at + 1 < len(heap):
            child = 2 * at + 1
            child += heap[unsigned(min(child + 1, len(heap) - 1))] < heap[unsigned(child)]
            if heap[unsigned(child)] >= mass:
                break
            heap[unsigned(at)], at = heap[unsigned(child)], child
        heap[unsigned(at)] = mass
    return heap[0] if offered + 1 >= len(heap) else 0.0


@inline
def _emit(beam: Beam, prefix: Prefix, parent: int, probability: float) -> None:
    """Date the prefix's last label to this frame."""
    progress = beam.progress[0]
    emission = beam.trail[unsigned(progress.emissions)]
    emission.key, emission.parent, emission.label = prefix.key, parent, prefix.label
    emission.start, emission.end, emission.peak = progress.frame, progress.frame + 1, probability
    prefix.trail = progress.emissions
    progress.emissions += 1


@kernel
def _stay(beam: Beam, blank: float) -> tuple[float, float]:
    """Take the alignments that write nothing new. Returns the best mass, and `_offer`'s."""
    best = floor = 0.0
    _clear_table(beam)
    for rank in range(beam.progress[0].live):
        prefix = _prefix(beam, rank)
        repeat = beam.probabilities[unsigned(prefix.label)]
        prefix.mass_before, prefix.blank_mass_before = _mass(prefix), prefix.blank_mass
        prefix.blank_mass, prefix.label_mass = _mass(prefix) * blank, prefix.label_mass * repeat
        prefix.trail_before = prefix.trail
        if prefix.label_mass > prefix.blank_mass:
            emission = beam.trail[unsigned(prefix.trail)]
            emission.end, emission.peak = beam.progress[0].frame + 1, max(emission.peak, repeat)
        _enter(beam, _find(beam, prefix.key, False)[0], rank)
        best, floor = max(best, _mass(prefix)), _offer(beam.heap, rank, _mass(prefix))
    return best, floor


@inline
def _copy(beam: Beam, source: int, target: int) -> None:
    """From one rank to another."""
    old, new = unsigned(beam.slots[unsigned(source)]), unsigned(beam.slots[unsigned(target)])
    beam.prefixes[new] = beam.prefixes[old]
    for at in range(beam.states.shape[1]):
        beam.states[new, at] = beam.states[old, at]


@inline
def _grow(
    language: Language,
    hotwords: Hotwords,
    weights: Weights,
    pruning: Pruning,
    beam: Beam,
    frames: Frames,
    frame: int,
) -> tuple[int, float]:
    """Extend the live prefixes by the frame's labels. Returns how many there are, and the best."""
    size = live = beam.progress[0].live
    best, floor = _stay(beam, frames.blanks[frame])
    for at in range(frames.starts[frame], frames.starts[frame + 1]):
        label, probability = signed(frames.labels[at]), frames.probabilities[at]
        for rank in range(live):
            parent, cutoff = _prefix(beam, rank), max(floor, best * pruning.least_mass)
            # A label repeats in the text only across a blank.
            mass = choose(parent.label == label, parent.blank_mass_before, parent.mass_before)
            mass *= probability
            if not mass * pruning.most_gains[unsigned(label)] > cutoff:
                continue
            text = text_after(language, parent, label)
            key = mixed(text, label)
            place, slot = _find(beam, key, False)
            is_new = slot < 0
            slot = signed(beam.slots[unsigned(size)]) if is_new else slot
            child = beam.prefixes[unsigned(slot)]
            if is_new:
                _copy(beam, rank, size)
                extend(language, hotwords, weights, child, beam.states[unsigned(slot)], label)
                child.text, child.key, child.blank_mass, child.label_mass = text, key, 0.0, 0.0
            gain = min(max(child.bonus - parent.bonus, -_MOST_GAIN), _MOST_GAIN)
            mass *= exponential(gain)
            if is_new:
                if abs(gain) == _MOST_GAIN:  # the rest comes with the next labels
                    child.bonus = parent.bonus + gain
                if not mass > cutoff:
                    continue
                _enter(beam, place, size)
                floor, size = _offer(beam.heap, size, mass), size + 1
            if mass > _mass(child):
                _emit(beam, child, parent.trail_before, probability)
            child.label_mass += mass
            best = max(best, _mass(child))
    return size, best


@inline
def _keep_from(beam: Beam, size: int, cutoff: float) -> int:
    """Move the prefixes with at least that mass to the front, and count them."""
    kept = 0
    for rank in range(size):
        stays = _mass(_prefix(beam, rank)) >= cutoff
        _swap(beam.slots, kept, rank)
        kept += stays
    return kept


@inline
def _add_sidetrack(beam: Beam, winner: Prefix, loser: Prefix) -> None:
    sidetrack = beam.sidetracks[beam.progress[0].sidetracks]
    sidetrack.key, sidetrack.trail, sidetrack.mass = winner.key, loser.trail, _mass(loser)
    sidetrack.total = natural_log(_mass(loser) / _mass(winner))
    sidetrack.bonus = loser.bonus - winner.bonus
    sidetrack.log10 = loser.log10 + loser.spelling_log10 - winner.log10 - winner.spelling_log10
    beam.progress[0].sidetracks += 1


@inline
def _recombine(beam: Beam, size: int) -> None:
    """Of the prefixes with one future, leave mass only to the best."""
    _clear_table(beam)
    for rank in range(size):
        winner = _prefix(beam, rank)
        place, slot = _find(beam, winner.future, True)
        if slot < 0:
            _enter(beam, place, rank)
            continue
        loser = beam.prefixes[unsigned(slot)]
        if _mass(winner) > _mass(loser):
            _enter(beam, place, rank)
        else:
            winner, loser = loser, winner
        if len(beam.sidetracks):
            _add_sidetrack(beam, winner, loser)
        loser.blank_mass = loser.label_mass = 0.0


@kernel
def _prune(pruning: Pruning, beam: Beam, size: int, best: float) -> None:
    progress, cutoff = beam.progress[0], best * pruning.least_mass
    has_new = size > progress.live
    size = _keep_from(beam, size, cutoff)
    if has_new and _CROWDED * size > pruning.width:
        _recombine(beam, size)
        size = _keep_from(beam, size, cutoff)
    if size > pruning.width:
        for rank in range(size):
            cutoff = _offer(beam.heap, rank, _mass(_prefix(beam, rank)))
        size = _keep_from(beam, size, cutoff)
    first, scale = 0, 1 / best
    for rank in range(size):
        prefix = _prefix(beam, rank)
        first = choose(_mass(prefix) == best, rank, first)
        prefix.blank_mass, prefix.label_mass = prefix.blank_mass * scale, prefix.label_mass * scale
    _swap(beam.slots, 0, first)
    progress.live, progress.scale = min(size, pruning.width), progress.scale + natural_log(best)


@inline
def _pass_blank(beam: Beam, blank: float) -> None:
    """A frame that offers no label changes no prefix's rank."""
    for rank in range(beam.progress[0].live):
        prefix = _prefix(beam, rank)
        prefix.blank_mass, prefix.label_mass = _mass(prefix), 0.0
    beam.progress[0].scale += natural_log(blank)


@kernel
def advance(
    language: Language,
    hotwords: Hotwords,
    weights: Weights,
    pruning: Pruning,
    beam: Beam,
    frames: Frames,
    first: int,
) -> int:
    """Search from frame `first`. Returns the frame that it lacked room for, or their number."""
    progress = beam.progress[0]
    for frame in range(first, len(frames.blanks)):
        start, end = frames.starts[frame], frames.starts[frame + 1]
        most = progress.live * (1 + end - start)
        if (
            most > len(beam.slots)
            or most > len(beam.trail) - progress.emissions
            or 0 < len(beam.sidetracks) < most + progress.sidetracks
        ):
            return frame
        if start == end:
            _pass_blank(beam, frames.blanks[frame])
        else:
            for at in range(start, end):
                beam.probabilities[frames.labels[at]] = frames.probabilities[at]
            size, best = _grow(language, hotwords, weights, pruning, beam, frames, frame)
            _prune(pruning, beam, size, best)
            for at in range(start, end):
                beam.probabilities[frames.labels[at]] = 0.0
        progress.frame += 1
    return len(frames.blanks)
