"""A decoder's step against the walk, under every layout and back-off rule."""

import numpy as np
import plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kenlm_oracle import GOLDEN

import smoothgram
from smoothgram import kenlm
from smoothgram.backoff.step import state_after, state_width, step
from smoothgram.jit.kernel import kernel
from smoothgram.text.padding import CONTEXT_RESET

LINES = plain.random_lines(1, 300, words=12)
TRAINED = [
    (order, smoothing, prune, compact)
    for order, smoothing, prune in [
        (1, "kneser-ney", None),
        (5, "kneser-ney", "0,0,1"),
        (3, "mle", None),
        (4, "laplace", None),
        (4, "stupid-backoff", None),
    ]
    for compact in (False, True)
]


@kernel
def step_through(layout, fallback, words, states, log10s, lengths):
    """Word i leads from state i to state i + 1. A single state is overwritten."""
    for at in range(len(words)):
        before, after = states[at % len(states)], states[(at + 1) % len(states)]
        log10s[at], lengths[at] = step(layout, fallback, before, np.int64(words[at]), after)


def check_against_the_walk(table, lines):
    phrases = st.sampled_from([table.vocabulary.ids(["<s>", *line.split()]) for line in lines])
    parts = st.tuples(phrases, st.integers(0, 3), st.integers(4, 12))
    noise = st.lists(st.integers(0, table.vocabulary.size - 1), min_size=1, max_size=3)
    longest = set()

    @settings(max_examples=40, derandomize=True, deadline=None)
    @given(noise, st.lists(parts.map(lambda p: p[0][p[1] : p[2]]) | noise), st.booleans())
    def agree(start, rest, in_place):
        words = np.concatenate([start, *rest]).astype(np.uint32)
        tokens = words.copy()
        tokens[0] |= np.uint32(CONTEXT_RESET)
        expected, model = table.scores(tokens), (table.layout(), table.fallback)
        shape = 1 if in_place else len(words) + 1, state_width(table.order)
        states = np.full(shape, 0xDEADBEEF, np.uint32)
        state_after(*model, words[:0], states[0])
        log10s, lengths = np.empty(len(words), np.float32), np.empty(len(words), np.uint8)
        step_through(*model, words, states, log10s, lengths)
        assert log10s.tobytes() == expected.log10s.tobytes()
        assert lengths.tolist() == expected.lengths.tolist()
        count, *kept = states[-1].tolist()
        assert kept[:count] == words[::-1][:count].tolist()
        longest.update(lengths.tolist())

    agree()
    assert max(longest) == table.order


@pytest.mark.parametrize(("order", "smoothing", "prune", "compact"), TRAINED)
def test_our_layouts(folder, order, smoothing, prune, compact):
    model = smoothgram.train(LINES, order, smoothing=smoothing, prune=prune)
    model.save("m.sgram", compact=compact)
    check_against_the_walk(smoothgram.load("m.sgram").stored.table, LINES)


@pytest.mark.parametrize("kind", ["probing", "trie", "trie-quantised", "trie-pointers"])
def test_kenlms_layouts(kind):
    lines = (GOLDEN.parent / "golden.txt").read_text().splitlines()
    check_against_the_walk(smoothgram.load(GOLDEN / f"{kind}.bin").stored.table, lines)


@pytest.mark.parametrize("smoothing", ["kneser-ney", "laplace", "stupid-backoff"])
def test_a_distribution_holds_the_walks_scores(smoothing):
    table = smoothgram.train(LINES, 4, smoothing=smoothing).stored.table
    for context in np.random.default_rng(0).integers(3, table.vocabulary.size, (30, 4)):
        context = context[: context[0] % 5].astype(np.uint32)
        tokens = np.array([[*context, word] for word in range(table.vocabulary.size)], np.uint32)
        tokens[:, 0] |= np.uint32(CONTEXT_RESET)
        expected = table.scores(tokens.reshape(-1)).log10s.reshape(tokens.shape)[:, -1]
        assert table.next_log10s([context])[0].tolist() == expected.tolist()


def test_a_state_serves_another_copy_of_the_model():
    first, second = (kenlm.Model(GOLDEN / "probing.bin") for _ in range(2))
    state, ours, theirs = kenlm.State(), kenlm.State(), kenlm.State()
    first.BeginSentenceWrite(state)
    for word in (GOLDEN.parent / "golden.txt").read_text().split()[:50]:
        log10 = first.BaseScore(state, word, ours)
        assert second.BaseScore(state, word=word, out_state=theirs) == log10
        assert ours == theirs and hash(ours) == hash(theirs)
        state, ours = ours, state


def test_a_subclass_can_override_base_score():
    class Doubled(kenlm.Model):
        def BaseScore(self, *arguments):
            return 2 * super().BaseScore(*arguments)

    path, arguments = GOLDEN / "probing.bin", (kenlm.State(), "the", kenlm.State())
    assert Doubled(path).BaseScore(*arguments) == 2 * kenlm.Model(path).BaseScore(*arguments) < 0
