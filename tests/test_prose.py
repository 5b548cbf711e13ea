"""`train --labels`: raw prose becomes the sentences that a recogniser would write."""

import json
import random
import string
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.text import sources
from smoothgram.text.corpus import read_blocks
from smoothgram.text.padding import as_sentences
from smoothgram.text.recipe import Recipe

UPPER = ["", " ", "'", *string.ascii_uppercase]
LOWER = ["", " ", *string.ascii_lowercase]


def written(corpus, labels=UPPER):
    recipe = Recipe().for_labels(labels)
    blocks = (as_sentences(block, recipe) for block in read_blocks(corpus, as_prose=True))
    text = "".join(recipe.apply(block, "<unk>").decode() for block in blocks)
    return [line.strip() for line in text.split("\n") if line.strip()]


def counts_of(corpus, folder, order=3, **options):
    smoothgram.count(corpus, order, **options).save(folder / "counts")
    rows = (line.split("\t") for line in (folder / "counts").read_text("utf-8").splitlines())
    return {ngram: int(count) for ngram, count in rows if int(count)}


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("Don\u2019t, 'tis the boys' o'clock", UPPER, "DON'T TIS THE BOYS O'CLOCK"),
        ("Don't", LOWER, "dont"),
        ("don't", [*LOWER, "\u2019"], "don\u2019t"),
        ("well-read--or\u2014not _so_", UPPER, "WELL READ OR NOT SO"),
        ("well-read--or - not", [*LOWER, "-"], "well-read or not"),
        ("Zoë's cafe\u0301 Æsop straße \ufb01n", UPPER, "ZOE'S CAFE AESOP STRASSE FIN"),
        ("CAFE\u0301 naïve", [*LOWER, "é"], "café naive"),
        ("soft\u00adhyphen no\u00a0break", LOWER, "softhyphen no break"),
        ("in 1984, $5 or 3.5% of R&D", LOWER, "in <unk> <unk> or <unk> of <unk>"),
        ("the 19th-century λόγος", LOWER, "the <unk> century <unk>"),
        ("route 66 at 10:30", [*LOWER, *string.digits], "route 66 at <unk>"),
        ("<s> an <unk> word </s>", UPPER, "AN <unk> WORD"),
        ("Keeps Case", [*LOWER, *string.ascii_uppercase], "Keeps Case"),
        ("Ёлка", ["", " ", *"елка"], "елка"),
        ("ILIK İL", [*LOWER, "\u0131", "ğ"], "\u0131l\u0131k il"),
        ("你好，世界", ["", *"你好世"], "你 好 世 <unk>"),  # noqa: RUF001
        ("The cat", ["<blk>", "▁the", "▁c", "at"], "the cat"),
    ],
)
def test_spelling(text, labels, expected):
    assert written([text], labels) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It rained. We left! Did you? Yes.", "IT RAINED|WE LEFT|DID YOU|YES"),
        ("Mr. and Mrs. J. R. Smith left. So", "MR AND MRS J R SMITH LEFT|SO"),
        ('"Oh!" said he. "Go." "No."', "OH SAID HE|GO|NO"),
        ("\u201cGo.\u201d Émile went\u2026 Then", "GO|EMILE WENT|THEN"),
        ("See No. 5, e.g. this, etc. and that", "SEE NO <unk> E G THIS ETC AND THAT"),
        ("So said I. He can't. Go", "SO SAID I|HE CAN'T|GO"),
        ("it is hot. we go", "IT IS HOT|WE GO"),
        ("Ask Mr . Smith . `` Why '' ? ?", "ASK MR SMITH|WHY"),
        ("Yes\u3002No\uff01", "YES|NO"),
    ],
)
def test_sentence_ends(text, expected):
    assert written([text]) == expected.split("|")


def some_sentences(count):
    draw = random.Random(0)
    words = "whale harpoon the of sailors Ahab Mr. Starbuck cannot won't quietly, deck".split()  # noqa: SIM905
    ends = ["overboard.", "away?", "now!"]
    return [
        " ".join(["Then", *draw.choices(words, k=draw.randint(1, 30)), draw.choice(ends)])
        for _ in range(count)
    ]


def plainly(sentences):
    return [text.upper().translate(dict.fromkeys(map(ord, ".,?!"))) for text in sentences]


def as_book(sentences, between="\n\n", indent=""):
    paragraphs = (" ".join(sentences[at : at + 5]) for at in range(0, len(sentences), 5))
    return between.join(textwrap.fill(text, 70, initial_indent=indent) for text in paragraphs)


@pytest.mark.parametrize(
    "layout",
    [
        as_book,
        lambda sentences: as_book(sentences).replace("\n", "\r\n"),
        lambda sentences: as_book(sentences, "\n", "   "),
        "\n".join,
        " ".join,
        lambda sentences: "\n".join(plainly(sentences)),
    ],
)
def test_every_layout_gives_the_same_counts(layout, tmp_path, monkeypatch):
    sentences = some_sentences(600)
    expected = counts_of(plainly(sentences), tmp_path)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 8000)  # so that blocks end inside sentences
    (tmp_path / "book.txt").write_bytes(layout(sentences).encode())
    assert counts_of(tmp_path / "book.txt", tmp_path, labels=UPPER) == expected
    assert counts_of([layout(sentences)], tmp_path, labels=UPPER) == expected


def test_headings_and_documents_are_not_joined(tmp_path):
    sentences = some_sentences(10)
    (tmp_path / "book.txt").write_text("Chapter One\n" + as_book(sentences))
    assert written(tmp_path / "book.txt") == ["CHAPTER ONE", *plainly(sentences)]
    lines = as_book(sentences).split("\n")
    assert written(lines) == [sentence for line in lines for sentence in written([line])]


@pytest.mark.parametrize("options", [{}, {"memory": "200M"}, {"boundaries": False}])
def test_nothing_spans_an_unspellable_word(options, tmp_path, caplog):
    counts = counts_of(["We paid 50 pounds. 7 came."], tmp_path, labels=UPPER, **options)
    longer = {"<s> WE", "WE PAID", "<s> WE PAID", "POUNDS </s>", "CAME </s>"}
    assert {ngram for ngram in counts if " " in ngram} == (
        longer if options.get("boundaries", True) else {"WE PAID"}
    )
    assert "<unk>" not in counts
    assert "left out 2 of 6 tokens" in caplog.text


def test_shards_give_the_same_model(tmp_path):
    draw = random.Random(1)
    words = ["".join(draw.choices("abcdefgh1", k=4)) for _ in range(100_000)]
    sentences = [" ".join(["So", *words[at : at + 9]]) + "." for at in range(0, len(words), 9)]
    (tmp_path / "book.txt").write_text(as_book(sentences))
    for name, memory in {"whole.sgram": None, "sharded.sgram": "200M"}.items():
        smoothgram.train(
            tmp_path / "book.txt", 4, labels=UPPER, memory=memory, output=tmp_path / name
        )
    assert (tmp_path / "whole.sgram").read_bytes() == (tmp_path / "sharded.sgram").read_bytes()


def test_characters_do_not_span_one_either(tmp_path):
    counts = counts_of(["A 1 b"], tmp_path, labels=UPPER, tokenizer="chars")
    assert {ngram for ngram in counts if ngram.count(" ") == 2} == {"<s> A ▁", "▁ B </s>"}


@pytest.mark.parametrize("name", ["model.sgram", "model.arpa"])
def test_the_recipe_stays_with_the_model(name, tmp_path):
    sentences = [*some_sentences(50), "In 1851 too."]
    smoothgram.train(sentences, 3, labels=UPPER, output=tmp_path / name)
    model = smoothgram.load(tmp_path / name)
    assert model.check().ok
    first, second = model.score("THEN THE WHALE"), model.score("AHAB WON'T")
    assert model.score("Then, the whale") == model.score(["Then", "the", "whale"]) == first
    both = "Then the whale. Ahab won\u2019t!"
    assert model.score(both) == pytest.approx(first + second)
    assert model.score_batch([both, "", "ahab won't"])[::2] == pytest.approx(
        [first + second, second]
    )
    assert model.prob("whale", ["<s>", "Then"]) == model.prob("WHALE", ["<s>", "THEN"])
    (tmp_path / "book.txt").write_text(as_book(sentences[:50]))
    expected = model.evaluate(plainly(sentences[:50])).perplexity
    assert model.evaluate(tmp_path / "book.txt").perplexity == pytest.approx(expected)
    # No earlier release has a tokenizer of this name, so none can misread the file.
    assert b"whitespace+labels:'ABC" in (tmp_path / name).read_bytes()


def test_counts_vocabularies_and_mixtures_keep_the_labels(tmp_path):
    smoothgram.count(["The cat."], 2, labels=UPPER).save(tmp_path / "counts")
    model = smoothgram.train(["A dog!"], counts=tmp_path / "counts")
    assert {"THE", "CAT", "A", "DOG"} < set(model.vocabulary)
    with pytest.raises(SmoothgramError, match="different recipes"):
        smoothgram.train(counts=tmp_path / "counts", labels=LOWER)
    listed = smoothgram.train(["The cat."], 2, labels=UPPER, vocab=["cat", "Zoë"])
    assert set(listed.vocabulary) == {"<unk>", "<s>", "</s>", "CAT", "ZOE"}
    mixed = smoothgram.mix([smoothgram.train(["A HEN"], 2), model], valid=["A hen. A cat."])
    assert mixed.recipe == model.recipe


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": ["", " ", *"абв"]}, "can spell no word"),
        ({"labels": UPPER, "lowercase": True}, "sets the case"),
        ({"labels": UPPER, "tokenizer": "words"}, "already splits"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(SmoothgramError, match=cause):
        smoothgram.train(["Some text."], 2, **options)


def test_each_line_is_still_scored_once(tmp_path, run):
    (tmp_path / "labels.json").write_text(json.dumps(UPPER))
    (tmp_path / "text.txt").write_text("One. Two, three.\n\nFour 4.\n")
    text, model = tmp_path / "text.txt", tmp_path / "model.sgram"
    run("train", text, "--labels", tmp_path / "labels.json", "-o", model)
    assert len(run("score", model, text).out.splitlines()) == 3
    assert len(run("score", model, text, "--tokens").out.splitlines()) == 3
    rows = run("filter", model, text, "-o", "-").out.splitlines()
    assert [row.partition("\t")[2] for row in rows] == text.read_text().splitlines()


@settings(derandomize=True, deadline=None)
@given(st.text(st.one_of(st.characters(codec="utf-8"), st.sampled_from("aA'.! \n<s>1\u3002"))))
def test_any_text_gives_only_spellable_words_and_is_then_stable(text):
    sentences = written(["x " + text])
    assert set("".join(sentences).replace("<unk>", "")) <= set(UPPER)
    assert written(sentences) == sentences
