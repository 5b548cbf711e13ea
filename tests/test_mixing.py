"""`mix`."""

import math

import numpy as np
import plain
import plain_editing
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_editing import arpa_text, as_plain, assert_same, assert_sound

import smoothgram
from smoothgram import SmoothgramError

FIRST = plain.random_lines(1, 80, words=20)
SECOND = [line.replace("w1", "v1") for line in plain.random_lines(2, 60, words=25)]


def unigrams(red, fox):
    rows = [(-99, "<s>"), (math.log10(0.2), "</s>")]
    rows += [(math.log10(red), "red"), (math.log10(fox), "fox")]
    lines = "".join(f"{log10}\t{word}\n" for log10, word in rows)
    return f"\\data\\\nngram 1=4\n\n\\1-grams:\n{lines}\n\\end\\\n"


@pytest.fixture
def pair(write):
    return write("a.arpa", unigrams(0.6, 0.2)), write("b.arpa", unigrams(0.2, 0.6))


def widened(model, models):
    """With the words that only the others know, at the expense of its `<unk>`."""
    lacking = {word for other in models for word in other.words} - set(model.words)
    likelihoods = {word: sum(other.walk((word,)) for other in models) for word in lacking}
    largest = max(models, key=lambda other: len(other.words))
    spare = max(model.walk(("<unk>",)) - largest.walk(("<unk>",)), 0) * bool(lacking)
    added = {(word,): spare * p / sum(likelihoods.values()) for word, p in likelihoods.items()}
    added["<unk>",] = model.walk(("<unk>",)) - spare
    return plain.Model(model.order, model.probabilities | added, model.backoffs)


def plain_mix(models, weights):
    parts = list(zip([widened(model, models) for model in models], weights, strict=True))
    ngrams = {ngram for model in models for ngram in model.probabilities}
    probabilities = {
        ngram: sum(weight * part.walk(ngram[-part.order :]) for part, weight in parts)
        for ngram in ngrams
    }
    return plain_editing.normalised(max(model.order for model in models), probabilities)


def weights_of(model):
    return model.stored.metadata["weights"]


@pytest.mark.parametrize(
    ("options", "red"), [([], 0.4), (["--weights", "0.75,0.25"], 0.5), (["--weights", "1,3"], 0.3)]
)
def test_unigrams_by_hand(run, pair, options, red):
    run("mix", *pair, "-o", "mixed.arpa", *options)
    expected = {"red": red, "fox": 0.8 - red, "</s>": 0.2}
    assert dict(smoothgram.load("mixed.arpa").predict()) == pytest.approx(expected)


def test_tuning_finds_the_weights_that_match_the_text(run, pair, write):
    # Five in eight are red, so 0.6 w + 0.2 (1 - w) = 0.8 * 5/8.
    write("valid.txt", "red red red red red fox fox fox\n")
    said = run("mix", *pair, "-o", "mixed.sgram", "--valid", "valid.txt").err
    assert "0.7500" in said
    assert smoothgram.load("mixed.sgram").prob("red") == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("orders", [(1, 3), (3, 3), (4, 2)])
@pytest.mark.parametrize("method", ["kneser-ney", "katz", "laplace"])
def test_other_orders_and_vocabularies_give_the_plain_version(orders, method):
    models = [smoothgram.train(FIRST, orders[0]), smoothgram.train(SECOND, orders[1], method)]
    mixed = smoothgram.mix(models, [0.7, 0.3])
    assert_same(mixed, plain_mix(list(map(as_plain, models)), [0.7, 0.3]))
    assert_sound(mixed)


def test_a_listed_word_that_was_never_seen_can_be_mixed():
    listed = smoothgram.train(["red fox", "red hen"], 2, vocab=["red", "fox", "owl"])
    other = smoothgram.train(["red hen"], 2)
    mixed = smoothgram.mix([listed, other])
    assert mixed.prob("owl") == pytest.approx(listed.prob("owl") / 2)
    assert mixed.prob("hen") == pytest.approx(other.prob("hen") / 2)
    assert_sound(mixed)


def test_many_models():
    models = [smoothgram.train(plain.random_lines(n, 9, 5 + n), 1 + n % 4) for n in range(24)]
    weights = [(1 + n) / 300 for n in range(24)]
    expected = plain_mix(list(map(as_plain, models)), weights)
    assert_same(smoothgram.mix(models, weights), expected)


@given(
    st.lists(
        st.tuples(
            st.lists(st.text("abc", min_size=1, max_size=5).map(" ".join), min_size=1, max_size=6),
            st.integers(1, 4),
            st.sampled_from(["kneser-ney", "katz", "mle"]),
            st.sampled_from([{}, {"closed_vocab": True}, {"vocab_size": 9}, {"max_vocab": 2}]),
        ),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_any_mixture_is_sound(recipes, boundaries):
    models = [smoothgram.train(*args, boundaries=boundaries, **rest) for *args, rest in recipes]
    mixed = smoothgram.mix(models)
    assert_sound(mixed, mixed.stored.table.vocabulary.padding)
    assert set(mixed.vocabulary) == {word for model in models for word in model.vocabulary}


@pytest.mark.parametrize("options", [{}, {"vocab_size": 500}, {"vocab_size": 500, "max_vocab": 9}])
def test_a_model_mixed_with_itself_is_unchanged(options):
    model = smoothgram.train(FIRST, 3, **options)
    mixed = smoothgram.mix([model, model])
    assert mixed.score_batch(SECOND) == pytest.approx(model.score_batch(SECOND), abs=1e-3)


def test_models_padded_alike_give_each_others_words_the_share_of_unk():
    models = [smoothgram.train(lines, 2, vocab_size=100) for lines in (FIRST, SECOND)]
    mixed = smoothgram.mix(models)
    for word in ("w1", "v1", "owl"):
        assert mixed.prob(word) == pytest.approx(sum(m.prob(word) for m in models) / 2, rel=1e-5)
    assert_sound(mixed, 100 - (len(mixed.vocabulary) - 1))


@pytest.mark.parametrize("sizes", [(None, None), (10**4, None), (10**4, 10**4)])
def test_no_weights_beat_the_tuned_ones(sizes):
    texts, valid = (FIRST, SECOND), [*plain.random_lines(7, 40, words=40), *SECOND[:15]]
    models = [smoothgram.train(t, 1, vocab_size=n) for t, n in zip(texts, sizes, strict=True)]
    tuned = smoothgram.mix(models, valid=valid)
    for step in (-0.02, 0.02):
        other = smoothgram.mix(models, np.add(weights_of(tuned), [step, -step]).tolist())
        assert tuned.evaluate(valid).bits < other.evaluate(valid).bits


def test_a_useless_model_keeps_its_words_possible():
    models = [smoothgram.train(FIRST, 2), smoothgram.train(["owl"], 2, closed_vocab=True)]
    mixed = smoothgram.mix(models, valid=FIRST)
    assert weights_of(mixed)[1] < 1e-3
    assert mixed.prob("owl") > 0


def test_a_weight_of_zero_leaves_a_model_out():
    models = [smoothgram.train(FIRST, 2), smoothgram.train(SECOND, 4)]
    assert smoothgram.mix(models, "1,0").ngrams == models[0].ngrams


def test_unknown_words_of_any_spelling_are_one():
    mixed = smoothgram.mix([smoothgram.train(FIRST, 2, unk=unk) for unk in ("<UNK>", "<unk>")])
    assert "<UNK>" in mixed.vocabulary and "<unk>" not in mixed.vocabulary
    assert mixed.score("owl") == pytest.approx(smoothgram.train(FIRST, 2).score("owl"), abs=1e-5)


def test_kenlm_scores_the_mixture_alike(peer, folder):
    models = [smoothgram.train(FIRST, 4), smoothgram.train(SECOND, 2)]
    mixed = smoothgram.mix(models, threads=1)
    assert arpa_text(smoothgram.mix(models, threads=3)) == arpa_text(mixed)
    mixed.save("mixed.arpa")
    total = peer("query", "-v", "sentence", "mixed.arpa", stdin="w0 v1 w1 owl\n").out.split()[1]
    assert float(total) == pytest.approx(mixed.score("w0 v1 w1 owl"), abs=1e-5)


@pytest.mark.parametrize("weights", ["1", "1,2,3", "a,b", "-1,2", "0,0", "nan,1", "1,inf", ""])
def test_bad_weights_are_refused(run, pair, weights):
    run("mix", *pair, "-o", "mixed.arpa", f"--weights={weights}", fails="must be 2 numbers")


def test_what_cannot_be_mixed_is_refused():
    model = smoothgram.train(FIRST, 2)
    for models, options, message in [
        ([], {}, "no models"),
        ([model, smoothgram.train(FIRST, 2, lowercase=True)], {}, "share one recipe"),
        ([model, smoothgram.train(FIRST, 2, "stupid-backoff")], {}, "cannot be mixed"),
        ([model], {"weights": [1], "valid": FIRST}, "either weights= or valid="),
        ([model], {"valid": [""]}, "holds no words"),
    ]:
        with pytest.raises(SmoothgramError, match=message):
            smoothgram.mix(models, **options)
