"""Jurafsky and Martin's worked examples, by hand, on their four lines about Sam.

There are 17 words of 9 types, and 4 sentence ends: 21 tokens.
"""

from collections import Counter

import pytest
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError, count_tables
from smoothgram.training.registry import smoother_from, smoothers_from

SAM = ["I am Sam", "Sam I am", "I am Sam", "I do not like green eggs and Sam"]


def test_the_four_tables(run, write):
    write("sam.txt", "\n".join(SAM))
    tables = run("counts", "sam.txt", "--words", "<s> I am Sam ham </s>", "--json").json
    assert tables["unigrams"] == {"<s>": 4, "I": 4, "am": 3, "Sam": 4, "ham": 0, "</s>": 4}
    assert tables["vocabulary_size"] == 11

    def row(table, context):
        return list(tables[table][context].values())

    assert row("counts", "<s>") == [0, 3, 0, 1, 0, 0]
    assert row("counts", "am") == [0, 0, 0, 2, 0, 1]
    assert row("probabilities", "I") == [0, 0, 3 / 4, 0, 0, 0]
    assert row("probabilities", "ham") == [None] * 6
    assert row("smoothed", "am") == approx([0, 1 / 14, 1 / 14, 3 / 14, 1 / 14, 2 / 14])
    assert row("reconstituted", "am") == approx([0, 3 / 14, 3 / 14, 9 / 14, 3 / 14, 6 / 14])
    assert "V = 11 (9 words + </s> + <unk>)" in run("counts", "sam.txt", "--words", "am").out


def test_trigram_tables_follow_the_recipe():
    tables = count_tables(SAM, "<s> <s> I am SAM", "add-k:k=0.5", order=3, lowercase=True)
    assert tables.totals == {"<s> <s>": 4, "<s> i": 3, "i am": 3, "am sam": 2}
    assert tables.smoothed["i am"]["sam"] == approx(2.5 / (3 + 5.5))
    assert tables.counts["<s> <s>"]["i"] == 3


@pytest.mark.parametrize(
    ("options", "size"), [({}, 11), ({"closed_vocab": True}, 10), ({"vocab_size": 12}, 12)]
)
def test_an_exercise_chooses_v(options, size):
    tables = count_tables(SAM, "am Sam", **options)
    assert (tables.vocabulary_size, tables.smoothed["am"]["Sam"]) == (size, approx(3 / (3 + size)))


def test_tables_that_cannot_be_made():
    for words, options, message in [
        ("am", {"vocab_size": 9}, "V = 11.*closed_vocab"),
        ("", {}, "words= needs 1"),
        ("am", {"order": 1}, "2 or more"),
    ]:
        with pytest.raises(SmoothgramError, match=message):
            count_tables(SAM, words, **options)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("interpolation:weights=0.1/0.3/0.6", 0.1 * 4 / 21 + 0.3 * 2 / 3 + 0.6 * 2 / 3),
        ("interpolation:lambda=0.1,0.3,0.6", 13 / 21),
        ("jelinek-mercer:weights=0.1/0.1/0.2/0.6", 0.1 / 11 + 0.1 * 4 / 21 + 0.8 * 2 / 3),
        ("interpolation:weights=0.5/0.5/0", 0.5 * 4 / 21 + 0.5 * 2 / 3),
        ("interpolation:weights=0/0/1", 2 / 3),
        ("jelinek-mercer:weight=0.1/0.3/0.6", 0.4 + 0.4 * (0.2 + 0.7 * (0.4 / 21 + 0.9 / 11))),
    ],
)
def test_interpolation(method, expected):
    model = smoothgram.train(SAM, 3, method)
    assert model.prob("Sam", ["I", "am"]) == approx(expected)
    assert sum(model.predict(["like", "am"]).values()) == approx(1)


def test_an_unseen_context_leaves_its_weight_to_the_others():
    model = smoothgram.train(SAM, 3, "interpolation:weights=0.1/0.3/0.6")
    assert model.prob("Sam", ["like", "am"]) == approx((0.1 * 4 / 21 + 0.3 * 2 / 3) / 0.4)


def test_kneser_ney_with_one_discount():
    """Of the 14 distinct bigrams, 3 end in Sam. `am` has 2 successors."""
    model = smoothgram.train(SAM, 2, "Kneser-Ney:d=0.75", closed_vocab=True)
    assert model.prob("Sam", ["am"]) == approx((2 - 0.75) / 3 + 0.75 * 2 / 3 * 3 / 14)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("interpolation:weights=0.1/0.3/0.5", "sum to 1"),
        ("interpolation:weights=0.5/0.5", "order=2"),
        ("jelinek-mercer:weight=0.5:weights=1", "not both"),
        ("kneser-ney:discount=1.5", "at most 1"),
        ("kneser-ney:discount=0.5:discounts=0.5/1/1", "not both"),
    ],
)
def test_parameters_that_are_refused(method, message):
    with pytest.raises(SmoothgramError, match=message):
        smoothgram.train(SAM, 3, method)


def test_the_names_that_students_know():
    found = smoothers_from("Add-One, add_k:k=0.5,Good Turing:k=2,KneserNey:discount=0.5,MLE")
    names = "laplace lidstone:alpha=0.5 good-turing:k=2 kneser-ney:discount=0.5 mle"
    assert [*map(str, found)] == names.split()
    assert smoother_from("add-1") == smoothgram.Laplace()


def test_sentences_that_nltk_padded():
    preprocessing = pytest.importorskip("nltk.lm.preprocessing")
    sentences = [line.split() for line in SAM]
    padded = [list(preprocessing.pad_both_ends(words, 4)) for words in sentences]
    lazy = (preprocessing.pad_both_ends(words, 3) for words in sentences)
    for corpus in (padded, lazy, preprocessing.padded_everygram_pipeline(3, sentences)[0]):
        assert smoothgram.count(corpus, 3) == smoothgram.count(SAM, 3)
    model = smoothgram.train(SAM, 3)
    assert model.score(padded[0]) == model.score_batch(padded)[0] == model.score(SAM[0])
    assert model.prob("I", ["<s>", "<s>"]) == model.prob("I", ["<s>"])


@pytest.mark.parametrize("options", [{}, {"memory": "200M"}])
def test_counts_read_like_a_counter(options):
    counts, expected = smoothgram.count(SAM, 3, **options), Counter()
    for words in (["<s>", *line.split(), "</s>"] for line in SAM):
        for n in (1, 2, 3):
            expected.update(tuple(words[at : at + n]) for at in range(len(words) - n + 1))
    assert dict(counts) == dict(counts.items()) == expected
    assert (len(counts), sum(counts.values())) == (len(expected), expected.total())
    assert (counts["I am"], counts["am", "Sam"], counts["am I"], counts["ham"]) == (3, 2, 0, 0)
    assert "I am" in counts and "am I" not in counts and "I am Sam </s>" not in counts
    assert [count for _, count in counts.most_common(4, order=2)] == [3, 3, 3, 2]
    assert "&lt;s&gt; I" in counts._repr_html_() and "14 2-grams" in repr(counts)
    with pytest.raises(SmoothgramError, match="1 to 3 tokens"):
        counts["I am Sam </s>"]
