"""`--smoothing ensemble`: its components, its gate, its file, and what it refuses."""

import json
import logging
import pickle
import random
from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np
import plain
import plain_ensemble
import pytest
from languages import with_parts_of_speech
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.models.ensemble import estimating, experts, fitting, gate
from smoothgram.models.ensemble.clustering import _leaders
from smoothgram.models.ensemble.columns import WORD
from smoothgram.models.ensemble.model import EnsembleModel
from smoothgram.smoothing.network import initial_parameters, transposed_weights
from smoothgram.text.padding import CONTEXT_RESET, SENTENCE_START
from smoothgram.text.word_index import BEGIN, UNKNOWN

LINES = with_parts_of_speech(3000)
NEW_LINES = [*with_parts_of_speech(300, seed=1), "1x0 owl 4x0 4x0 7x24", "owl"]
KINDS = {
    "5-gram": {"order": 5},
    "bigram": {"order": 2},
    "9-gram": {"order": 9},
    "no boundaries": {"order": 4, "boundaries": False},
    "seen <unk>": {"order": 3, "max_vocab": 150},
    "closed": {"order": 3, "max_vocab": 150, "closed_vocab": True},
    "padded": {"order": 3, "vocab_size": 1000},
    "unseen words": {"order": 3, "vocab": [f"{p}x{w}" for p in range(9) for w in range(30)]},
}


def without_learned():
    """The word model is then Kneser-Ney, which trains far sooner."""
    return patch.object(fitting, "learn", return_value=None)


@cache
def trained(kind="5-gram"):
    with nullcontext() if kind == "5-gram" else without_learned():
        model = smoothgram.train(LINES, smoothing="ensemble", **KINDS[kind])
    assert isinstance(model.stored.lm, EnsembleModel)
    return model


@pytest.fixture
def saved(folder):
    trained().save("model.sgram")
    return "model.sgram"


def stream_of(model, line):
    return ["<s>", *line.split(), "</s>"] if model.recipe.boundaries else line.split()


def tokens_of(model, lines):
    streams = [model.stored.lm.vocabulary.ids(stream_of(model, line)) for line in lines]
    for stream in streams:
        stream[0] |= np.uint32(CONTEXT_RESET)
    return np.concatenate(streams)


def contexts_of(model):
    """Seen ones, unseen ones, and ones that no text holds."""
    chance, words = random.Random(0), model.stored.lm.vocabulary.words
    seen = [stream_of(model, line)[:n] for n, line in enumerate(LINES[:12])]
    drawn = [chance.choices(words, k=n % 7) for n in range(20)]
    odd = [["owl"], ["1x0", "</s>"], ["1x0", "<s>"], ["1x0", "<s>", "1x1"], ["<s>", "<s>"]]
    return [model.stored.lm.vocabulary.ids(context) for context in seen + drawn + odd]


@pytest.mark.parametrize("kind", KINDS)
def test_scores_sum_to_one_and_equal_the_predictions(kind):
    lm = trained(kind).stored.lm
    vocabulary, contexts = lm.vocabulary, contexts_of(trained(kind))
    words = np.flatnonzero(vocabulary.predictable_mask())
    times = np.where(words == UNKNOWN, 1 + vocabulary.padding, 1)
    for context, predicted in zip(contexts, lm.next_log10s(contexts), strict=True):
        tokens = np.column_stack([np.tile(context, (len(words), 1)), words]).astype(np.uint32)
        tokens[(tokens == BEGIN) | (np.arange(len(context) + 1) == 0)] |= np.uint32(CONTEXT_RESET)
        scored = lm.scores(tokens.reshape(-1)).log10s.reshape(tokens.shape)[:, -1]
        assert 10.0 ** scored.astype(float) @ times == approx(1, abs=1e-5)
        assert predicted[words] == approx(scored, abs=2e-6)
        assert np.isneginf(np.delete(predicted, words)).all()


@pytest.mark.parametrize("kind", ["5-gram", "no boundaries"])
def test_a_later_token_changes_no_earlier_score_and_no_weight_of_its_own(kind):
    lm, tokens = trained(kind).stored.lm, tokens_of(trained(kind), NEW_LINES[:12])
    scores, parts = lm.scores(tokens).log10s, lm.component_scores(tokens)
    for at in np.flatnonzero(tokens < CONTEXT_RESET):
        changed = tokens.copy()
        changed[at:] = 3 + np.roll(tokens[at:] % 100, 1)
        assert lm.scores(changed).log10s[:at].tolist() == scores[:at].tolist()
        for before, after in zip(parts, lm.component_scores(changed), strict=True):
            assert after.weights[at] == before.weights[at]


@pytest.mark.parametrize("kind", ["5-gram", "no boundaries"])
def test_a_score_depends_on_one_ngram_wherever_a_run_ends(kind):
    model = trained(kind)
    lm, tokens = model.stored.lm, tokens_of(model, [" ".join(LINES[:700])])
    scores = lm.scores(tokens).log10s
    for at in range(experts.TOKENS_A_RUN - 8, experts.TOKENS_A_RUN + 8):
        ngram = tokens[at + 1 - lm.order : at + 1].copy()
        ngram[0] |= np.uint32(CONTEXT_RESET)
        assert lm.scores(ngram).log10s[-1] == scores[at]


@pytest.mark.parametrize("kind", ["5-gram", "bigram", "no boundaries"])
def test_each_expert_equals_its_dictionary_version(kind):
    model, lines = trained(kind), [*LINES[:10], *NEW_LINES[-20:]]
    fast, words = model.stored.lm.experts, model.stored.lm.vocabulary.words
    classes = {
        at: dict(zip(words, its.classes.tolist(), strict=True))
        for at, its in enumerate(fast.clusterings)
    }
    classes[WORD] = None
    streams = [
        stream_of(model, line) for line in (LINES if model.recipe.boundaries else [" ".join(LINES)])
    ]
    smoothing = "learned" if kind == "5-gram" else "kneser-ney"
    word_model = smoothgram.train(LINES, smoothing=smoothing, **KINDS[kind])
    chains = {
        chain: plain_ensemble.Chain(
            streams,
            plain.count(LINES, **KINDS[kind]).words,
            classes[chain.target],
            [(distance, classes[clustering]) for distance, clustering in chain.context],
            estimating.LEAST_COUNT,
        )
        for chain in fast.design.chains
    }
    for line in lines:
        stream = stream_of(model, line.replace("owl", "<unk>"))
        tokens, run = tokens_of(model, [line]), slice(0, len(stream))
        evidence = fast.evidence(
            tokens, run, fast.windows(tokens, run), fast.words.scores(tokens).log10s
        )
        for at in range(model.recipe.boundaries, len(stream)):
            expected = [word_model.prob(stream[at], stream[:at])] + [
                np.prod(
                    [
                        chains[c].probability(stream, at, n)
                        for c, n in zip(part.chains, depths, strict=True)
                    ]
                )
                for part in fast.design.components
                for depths in part.depths
            ]
            assert evidence.probabilities[:, at] == approx(expected, rel=2e-5, abs=0)


def test_rare_words_that_end_alike_share_a_class():
    rare = ["1x0 jumped", "4x0 walked 5x0", "talked 2x3"]
    with without_learned():
        lm = smoothgram.train([*rare, *LINES], 2, "ensemble").stored.lm
    ids = lm.vocabulary.ids(["jumped", "walked", "talked"])
    assert len(set(lm.experts.clusterings[0].classes[ids])) == 1
    words = ["<unk>", "<s>", "</s>", "walked", "red", "Alfred", "talked", "fox"]
    assert _leaders(words, np.array([0, 3, 5, 6, 7]), 2).tolist() == [0, 1, 2, 3, 4, 5, 3, 7]


def test_class_predictors_sum_to_one_and_agree_with_themselves():
    lm, tokens = trained().stored.lm, tokens_of(trained(), NEW_LINES[-2:-1])
    assert len(lm.class_predictors()) == len(lm.experts.clusterings)
    for predictor in lm.class_predictors():
        rows = predictor.next_class_log10s(contexts_of(trained()))
        assert (10.0**rows).sum(axis=1) == approx(1, abs=1e-5)
        words = tokens % CONTEXT_RESET
        rows = predictor.next_class_log10s([words[:at] for at in range(1, len(words))])
        expected = rows[np.arange(len(rows)), predictor.classes[words[1:]]]
        assert predictor.class_log10s(tokens)[1:].tolist() == expected.tolist()


def test_the_gates_gradient_matches_finite_differences():
    chance = np.random.default_rng(0)
    features, probabilities = chance.normal(size=(7, 50)).astype("f4"), chance.random((5, 50))
    parameters = initial_parameters(1, 8, chance)[0]
    parameters += chance.normal(0, 0.1, len(parameters)).astype("f4")
    gradient, transposed = np.zeros_like(parameters), transposed_weights(parameters[None])[0]
    gate._add_gradient(parameters, transposed, features, probabilities, 0, gradient)

    def loss(change):
        weights = gate.gate_weights(parameters + change.astype("f4"), features, 5)
        return -np.log(gate.mixed(weights, probabilities)).sum()

    for part in np.array_split(np.arange(len(parameters)), 9):
        change = np.zeros(len(parameters))
        change[part] = 1e-3 * np.sign(gradient[part])
        assert (loss(change) - loss(-change)) / 2 == approx(gradient @ change, rel=0.03)


def test_it_beats_kneser_ney_by_about_what_it_says():
    ours, theirs = (
        model.evaluate(NEW_LINES).perplexity_known for model in (trained(), smoothgram.train(LINES))
    )
    assert ours < 0.9 * theirs
    assert 1 - ours / theirs == approx(trained().info().as_dict()["held_out_gain"], abs=0.06)


def test_valid_text_adapts_the_gate():
    """Here it repeats the training text, so the word model deserves more weight."""
    adapted = smoothgram.train(LINES, smoothing="ensemble", valid=LINES[:2000])
    assert (
        adapted.evaluate(LINES[2000:]).perplexity
        < 0.9 * trained().evaluate(LINES[2000:]).perplexity
    )


def test_the_bytes_depend_on_the_seed_and_not_on_threads(folder, monkeypatch):
    monkeypatch.setattr(fitting, "learn", lambda *_: None)  # test_learned.py covers that part
    lines = with_parts_of_speech(20_000)  # enough for the counter to share the work
    for name, smoothing, threads in ("a", "", 1), ("b", "", 3), ("c", ":seed=1", 3):
        smoothgram.train(lines, 3, f"ensemble{smoothing}", threads=threads, output=f"{name}.sgram")
    assert (folder / "a.sgram").read_bytes() == (folder / "b.sgram").read_bytes()
    assert smoothgram.load("c.sgram").score(lines[0]) != smoothgram.load("a.sgram").score(lines[0])


def test_every_form_scores_alike(saved):
    model, expected = smoothgram.load(saved, verify=True), trained().score_batch(NEW_LINES).tolist()
    model.save("compact.sgram", compact=True)
    for form in model, smoothgram.load("compact.sgram"), pickle.loads(pickle.dumps(trained())):
        assert form.score_batch(NEW_LINES).tolist() == expected
    assert model.stored.lm.fingerprint == trained().stored.lm.fingerprint


def test_commands_take_it(run, write, saved):
    write("test.txt", "\n".join(NEW_LINES))
    found = run("eval", saved, "test.txt", "--json").json
    assert found["perplexity_spelled"] > found["perplexity_known"]
    assert float(run("score", saved, "-", stdin="1x0 4x0\n").out.split()[0]) == approx(
        trained().score("1x0 4x0"), abs=1e-3
    )
    assert "4x0" in run("predict", saved, "1x0").out
    assert set(run("generate", saved, "--seed", 0).out.split()) <= set(trained().vocabulary)
    assert "classes" in run("info", saved).out
    run("check", saved)


def test_a_guessed_unknown_is_the_ensembles_own():
    lm, tokens = trained("padded").stored.lm, tokens_of(trained("padded"), NEW_LINES[:1])
    contexts = [tokens[:at] % CONTEXT_RESET for at in range(1, len(tokens))]
    assert tokens[0] == SENTENCE_START
    assert lm.guessed_unknown_log10s(tokens)[1:] == approx(lm.next_log10s(contexts)[:, UNKNOWN])


def test_explain_shows_what_each_component_gave(run, saved):
    tokens = run("explain", saved, "1x0 4x0 owl", "--json").json["tokens"]
    word_scores = smoothgram.train(LINES, smoothing="learned").score_tokens("1x0 4x0 owl")
    for token, score in zip(tokens, word_scores, strict=True):
        names, weights, probabilities = zip(*map(dict.values, token["components"]), strict=True)
        assert sum(weights) == approx(1)
        assert np.dot(weights, probabilities) == approx(token["probability"], rel=1e-5)
        assert probabilities[0] == approx(10**score.log10_probability, rel=1e-5)
    assert all(name in run("explain", saved, "1x0").out for name in names)
    assert "component" not in str(smoothgram.train(LINES[:9]).explain("1x0"))


@pytest.mark.parametrize(
    ("lines", "order", "reason"),
    [
        (LINES[:50], 3, "no clear gain"),
        (["a b c d"] * 4000, 3, "no clear gain"),
        (LINES, 1, "an order above 1"),
    ],
)
def test_with_nothing_to_gain_it_says_so_and_is_kneser_ney(caplog, lines, order, reason):
    with caplog.at_level(logging.INFO, "smoothgram"):
        model = smoothgram.train(lines, order, "ensemble")
    assert reason in caplog.text
    assert model.info().as_dict()["smoothing"] == "kneser-ney"
    assert model.stored.lm.fingerprint == smoothgram.train(lines, order).stored.lm.fingerprint


@pytest.mark.parametrize(
    "options",
    [
        "-o model.arpa",
        "-o model.bin",
        "-o model.sgram --prune 1",
        "-o model.sgram --size 1000",
        "-o model.sgram --counts bad.txt",
        "-o model.sgram --cluster local",
    ],
)
def test_what_needs_a_table_is_refused_before_the_text_is_read(run, write, options):
    write("bad.txt", b"\xff\n")
    run("train", "bad.txt", "--smoothing", "ensemble", *options.split(), fails="learned")


def test_python_refuses_in_its_own_words(folder):
    with pytest.raises(SmoothgramError, match=r'ARPA needs .* smoothing="learned"'):
        smoothgram.train("absent.txt", smoothing=smoothgram.Ensemble(), output="model.arpa")


@pytest.mark.parametrize(
    "command",
    ["convert {} -o out.arpa", "convert {} -o out.bin", "prune {} --size 999 -o out.sgram"],
)
def test_editing_is_refused(run, folder, saved, command):
    run(*command.format(saved).split(), fails="learned")
    assert not list(folder.glob("out*"))


def test_a_memory_limit_that_is_too_low_is_refused(run, write):
    write("large.txt", "\n".join(LINES * 90))
    train = "train large.txt --smoothing ensemble -o model.sgram --memory 1300M"
    run(*train.split(), fails="1,300M is too little")


def test_a_design_that_leaves_its_arrays_is_refused():
    lm = trained().stored.lm
    for old, new in ("[1, 0]", "[5, 0]"), ("[1, 0]", "[1, 9]"), ("[1, 0]", "[-1, 0]"):
        settings = json.dumps(lm.parts().settings)
        parts = lm.parts()._replace(settings=json.loads(settings.replace(old, new)))
        with pytest.raises(ValueError):
            EnsembleModel.from_parts(lm.vocabulary, parts)
