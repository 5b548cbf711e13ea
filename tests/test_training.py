"""Training on corpora small enough to work out by hand, and the faults of other toolkits."""

import itertools
import math
import tracemalloc

import plain
import pytest
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError

RED = ["red fox", "red hen"]


def discounts(model, order):
    return model.info().as_dict()["parameters"][order - 1]["discounts"]


def test_kneser_ney_by_hand():
    model = smoothgram.train(RED, 2)
    # Distinct words before: red 1, fox 1, hen 1, </s> 2. Half of the 5 is shared by 5 words.
    assert model.prob("<unk>") == approx(2.5 / 5 / 5)
    assert [model.prob(word) for word in ("red", "fox", "hen")] == approx([0.5 / 5 + 0.1] * 3)
    assert model.prob("</s>") == approx(1 / 5 + 0.1)
    assert model.prob("red", ["<s>"]) == approx((2 - 1) / 2 + 0.5 * 0.2)
    assert model.prob("fox", ["red"]) == approx((1 - 0.5) / 2 + 0.5 * 0.2)
    assert model.prob("</s>", ["fox"]) == approx((1 - 0.5) / 1 + 0.5 * 0.3)
    assert model.score("red fox") == approx(-0.864867)
    assert model.evaluate(["red fox"]).perplexity == approx(1.942178)


def test_mle_by_hand():
    model = smoothgram.train(RED, 2, "mle")
    assert [model.prob(word) for word in ("red", "fox", "</s>")] == approx([2 / 6, 1 / 6, 2 / 6])
    assert model.score("red fox") == approx(math.log10(1 * 1 / 2 * 1))
    assert model.score("fox red") == -math.inf


def test_a_small_corpus_says_which_orders_took_fixed_discounts(run, corpus):
    assert "orders 1, 2" in run("train", corpus, "-n", 2, "-o", "m.sgram").err
    assert "fixed discounts" in run("info", "m.sgram").out


def test_a_regular_corpus_is_not_called_small(caplog):
    model = smoothgram.train(map(" ".join, itertools.product("abc", repeat=3)), 2)
    assert "fixed discounts" in caplog.text and "small" not in caplog.text
    for context in ["<s>", *"abc"]:
        assert sum(model.prob(word, [context]) for word in model.vocabulary) == approx(1)


@pytest.mark.parametrize("direction", [1, -1])
def test_discounts_do_not_depend_on_line_order(direction):
    lines = ["a b", "a c d", "b c", "a d", "b d e", "e c", "f g", "f g"][::direction]
    # n1..n4 = 3, 2, 2, 0, so Y = 3/7.
    assert discounts(smoothgram.train(lines, 2), 1) == approx([3 / 7, 5 / 7, 3])


def test_only_the_orders_that_need_them_take_fixed_discounts(caplog):
    model = smoothgram.train(plain.random_lines(1, 600, words=12), 3)
    assert discounts(model, 1) == [0.5, 1, 1.5] != discounts(model, 3)
    assert "at order 1, the counts" in caplog.text


def test_large_counts_give_up_the_third_discount():
    model = smoothgram.train(["red fox"] * 5 + ["red hen"], 2, "kneser-ney:discounts=0.5/1/1.5")
    assert model.prob("red", ["red"]) / model.prob("red") == approx((1.5 + 0.5) / 6)
    assert model.prob("<unk>") == approx(0.5 / 5)
    assert model.prob("<s>") == 0


def test_unigrams_that_are_not_interpolated_give_unk_all_that_is_left():
    model = smoothgram.train(RED, 2, "kneser-ney:interpolate_unigrams=0")
    assert [model.prob("<unk>"), model.prob("red")] == approx([2.5 / 5, 0.5 / 5])


def test_unk_in_text_is_counted_in_its_place():
    model = smoothgram.train(["red <unk> fox"], 2, "mle")
    assert model.prob("<unk>", ["red"]) == model.prob("fox", ["<unk>"]) == 1
    assert model.prob("fox", ["red"]) == 0


def test_a_marker_in_mid_line_is_a_bad_line(run, write):
    text = write("t.txt", "red fox\n\nred </s> owl\nred hen\n")
    message = run("train", text, "-o", "m.arpa", fails="t.txt, line 3").err
    assert "--bad-lines skip" in message
    assert "left out: 1" in run("train", text, "-o", "m.arpa", "--bad-lines", "skip").err
    model = smoothgram.load("m.arpa")
    assert "owl" not in model.vocabulary
    assert model.score("red fox") == approx(smoothgram.train(RED).score("red fox"))


def test_a_listed_word_is_possible_and_an_unlisted_one_unknown(write):
    model = smoothgram.train(RED, 2, vocab=write("words.txt", "red\nfox\nowl\n"))
    assert set(model.vocabulary) == {"<unk>", "<s>", "</s>", "red", "fox", "owl"}
    assert model.prob("owl") == approx(0.1)
    assert model.prob("hen", ["red"]) == model.prob("<unk>", ["red"]) == approx(0.35)


def test_a_padded_vocabulary():
    assert smoothgram.train(RED, 2, vocab_size=1000).log10_prob("<unk>") == approx(-3.30103)


def test_another_spelling_of_unk(run, corpus):
    text = run("train", corpus, "-n", 2, "--unk", "<UNK>", "-o", "-", "--format", "arpa").out
    assert text.startswith("\\data\\\n") and "<unk>" not in text
    assert plain.read_arpa(text).probabilities["<UNK>",] == approx(0.1)


def test_an_unknown_word_has_finite_perplexity():
    assert smoothgram.train(RED, 2).evaluate(["red owl"]).perplexity == approx(4.807499)


def test_sentences_are_padded_once():
    assert smoothgram.train(RED, 3, "mle").evaluate(["red fox"]).perplexity == approx(2 ** (1 / 3))


def test_an_unseen_context_backs_off():
    model = smoothgram.train(RED, 3)
    assert model.prob("fox", ["hen", "red"]) == model.prob("fox", ["red"])


def test_seen_and_unseen_contexts_sum_to_one():
    model = smoothgram.train(["a b c a b d e b c"], 3)
    for context in (["a", "b"], ["d", "a"]):
        assert sum(model.prob(word, context) for word in model.vocabulary) == approx(1)
    assert model.prob("b", ["d", "a"]) > 0


@pytest.mark.parametrize("order", [1, 20, 64])
@pytest.mark.parametrize("name", ["m.sgram", "m.arpa"])
def test_character_models_of_any_order(folder, order, name):
    lines = [line.replace(" ", "") for line in plain.random_lines(5, 12, longest=40)]
    smoothgram.train(lines, order, tokenizer="chars").save(name)
    model, expected = smoothgram.load(name), plain.kneser_ney(map(" ".join, lines), order)
    assert model.ngrams == expected.ngrams
    for line in (lines[0], lines[1] + lines[2]):
        assert model.score(line) == approx(expected.score(" ".join(line)), rel=1e-5)


def test_memory_is_in_proportion_to_the_text():
    lines = plain.random_lines(6, 1000)
    smoothgram.train(lines)  # compiling takes memory too
    tracemalloc.start()
    try:
        smoothgram.train(lines, threads=2)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "from 1 to 64"),
        ({"order": 65}, "from 1 to 64"),
        ({"threads": 0}, "threads= must"),
        ({"smoothing": "kneser"}, "kneser-ney"),
        ({"smoothing": "kneser-ney:discounts=2/2/2"}, "at most 1, 2 and 3"),
        ({"prune": "0,2,1"}, "decrease"),
        ({"prune": "0,0,1", "order": 2}, "3 thresholds"),
        ({"prune": "some"}, "0,0,1"),
        ({"tokenizer": "letters"}, "chars"),
        ({"encoding": "klingon"}, "not a known encoding"),
        ({"encoding": "hex"}, "not a known encoding"),
        ({"min_count": 0}, "at least 1"),
        ({"vocab": []}, "no words"),
        ({"vocab": ["red"], "min_count": 2}, "drop min_count="),
        ({"vocab": ["owl"], "closed_vocab": True}, "no word is in"),
        ({"vocab_size": 10, "closed_vocab": True}, "closed_vocab=True"),
        ({"unk": "two words"}, "one word"),
        ({"unk": "</s>"}, "marker"),
    ],
    ids=str,
)
def test_options_that_make_no_sense(corpus, options, message):
    with pytest.raises(SmoothgramError, match=message):
        smoothgram.train(corpus, **options)
