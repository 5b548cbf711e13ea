"""Counts as others publish them: with a cut-off, in other layouts, and with other markers."""

import gzip
import tempfile
from pathlib import Path

import plain
import pytest
from conftest import NORMALISED
from hypothesis import given
from hypothesis import strategies as st
from plain_editing import arpa_text, assert_sound

import smoothgram
from smoothgram import SmoothgramError

LINES = plain.random_lines(5, 300)
UNIGRAMS = "<s>\t2\n</s>\t2\nred\t2\nfox\t1\nhen\t1\n"
BIGRAMS = "<s> red\t2\nred fox\t1\nred hen\t1\nfox </s>\t1\nhen </s>\t1\n"
CUT = (
    "<s>\t100\n</s>\t100\nred\t100\nfox\t60\nhen\t25\nowl\t15\n"
    "<s> red\t100\nred fox\t60\nfox </s>\t60\n"
)


def assert_is_red_fox_and_hen(counts, **options):
    model = smoothgram.train(counts=counts, **options)
    assert model.score("red fox") == pytest.approx(-0.864867, abs=1e-6)
    assert sorted(model.vocabulary) == ["</s>", "<s>", "<unk>", "fox", "hen", "red"]


def cut_off(counts, least, from_order=2):
    rows = [(n, times) for n, times in counts.items() if times >= least or len(n) < from_order]
    return "".join(f"{' '.join(ngram)}\t{times}\n" for ngram, times in rows)


@pytest.mark.parametrize("method", ["stupid-backoff", "mle"])
def test_relative_frequencies_are_over_the_contexts_count(write, method):
    model = smoothgram.train(counts=write("cut", CUT), smoothing=method)
    assert model.prob("fox", ["red"]) == pytest.approx(0.6)
    # The 40 that `red` lacks go to the other words, whose counts add up to 240.
    hen = 0.4 * 25 / (240 if method == "mle" else 300)
    assert model.prob("hen", ["red"]) == pytest.approx(hen)


@pytest.mark.parametrize("method", NORMALISED)
def test_every_method_passes_down_what_was_cut(write, method):
    method = "jelinek-mercer:weight=0.95" if method == "jelinek-mercer" else method
    model = smoothgram.train(counts=write("cut", CUT), smoothing=method)
    assert model.prob("fox", ["red"]) == pytest.approx(0.6, abs=0.035)
    assert_sound(model)


def test_kneser_ney_by_hand(write):
    model = smoothgram.train(counts=write("cut", CUT))
    # One word before red and one before fox; one and 40 others before </s>; 25 and 15 others.
    fox = (1 - 0.5 + (2 * 0.5 + 3 * 1.5) / 6) / 83
    assert model.prob("fox") == pytest.approx(fox, rel=1e-5)
    assert model.prob("fox", ["red"]) == pytest.approx((58.5 + 1.5 * fox) / 100, rel=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"prune": 4}, {"valid": plain.random_lines(7, 99)}, {"size": 60}]
)
@pytest.mark.parametrize("boundaries", [True, False])
@pytest.mark.parametrize("from_order", [2, 3])
def test_a_cutoff_costs_little(write, from_order, boundaries, options):
    counts = plain.count(LINES, 3, boundaries=boundaries).raw
    model = smoothgram.train(counts=write("cut", cut_off(counts, 3, from_order)), **options)
    whole, text = smoothgram.train(LINES, 3, boundaries=boundaries), plain.random_lines(6, 200)
    assert model.evaluate(text).perplexity < 1.05 * whole.evaluate(text).perplexity
    assert_sound(model)


def test_a_cutoff_still_shows_after_text_is_added(write):
    smoothgram.count(["owl hen"], counts=write("cut", cut_off(plain.count(LINES, 3).raw, 3))).save(
        "all"
    )
    assert smoothgram.count(counts="all").raw.has_cutoff
    model = smoothgram.train(["red owl"], counts=write("small", CUT), smoothing="mle")
    assert model.prob("fox", ["red"]) == pytest.approx(60 / 101)


@given(
    st.lists(st.text("ab", min_size=5, max_size=30).map(" ".join), min_size=1, max_size=3),
    st.integers(2, 4),
    st.integers(1, 3),
)
def test_the_end_of_a_stream_is_no_cutoff(streams, order, repeats):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(at)) for at in range(len(streams))]
        for stream, file in zip(streams, files, strict=True):
            smoothgram.count([stream], order, boundaries=False).save(file)
        assert not smoothgram.count(counts=files * repeats).raw.has_cutoff


def test_counts_in_memory_know_that_they_are_complete():
    lines, options = ["red fox", "red owl"] * 5, {"vocab": ["red", "fox"], "closed_vocab": True}
    model = smoothgram.train(counts=smoothgram.count(lines, 2, **options), **options)
    assert arpa_text(model) == arpa_text(smoothgram.train(lines, 2, **options))


@pytest.mark.parametrize(
    "options", [{"boundaries": False}, {"max_vocab": 20, "closed_vocab": True}]
)
def test_complete_counts_with_gaps_give_the_model_of_their_text(folder, options):
    smoothgram.count(LINES, 3, **options).save("counts")
    model = smoothgram.train(counts="counts", **options)
    assert arpa_text(model) == arpa_text(smoothgram.train(LINES, 3, **options))


def test_a_file_for_each_order(write):
    files = [write("1", UNIGRAMS), write("2", BIGRAMS)]
    assert_is_red_fox_and_hen(files)
    assert_is_red_fox_and_hen(files[::-1])
    assert smoothgram.train(counts=files, order=1).prob("red") > 0.2


def test_a_first_line_with_the_number_of_rows(write):
    files = [write("1", f"\ufeff5\r\n{UNIGRAMS}\n"), write("2", f"5\n{BIGRAMS}")]
    assert_is_red_fox_and_hen(files)
    with pytest.raises(SmoothgramError, match="nor the number of rows, which is 5"):
        smoothgram.train(counts=write("short", f"6\n{BIGRAMS}"))


@pytest.mark.parametrize("options", [{}, {"lowercase": True}, {"max_vocab": 3}])
def test_the_folder_of_web_1t(folder, options):
    unigrams, bigrams = (text.replace("s>", "S>") for text in (UNIGRAMS, BIGRAMS))
    lines = bigrams.splitlines(keepends=True)
    for name, text in {
        "1gms/vocab.gz": unigrams,
        "1gms/vocab_cs.gz": unigrams,
        "1gms/total": "8\n",
        "2gms/2gm.idx": "2gm-0000.gz\t<S> red\n",
        "2gms/2gm-0000.gz": "".join(lines[:3]),
        "2gms/2gm-0001.gz": "".join(lines[3:]),
    }.items():
        path = folder / "web" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert_is_red_fox_and_hen("web", **options)
    assert_is_red_fox_and_hen(["web/1gms", "web/2gms"], **options)
    assert_is_red_fox_and_hen(
        ["web/2gms/2gm-0000.gz", "web/2gms/2gm-0001.gz", "web/1gms"], **options
    )


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize(("begin", "end"), [("<S>", "</S>"), ("!ENTER", "!EXIT")])
def test_other_spellings_of_the_special_words(write, begin, end, lowercase):
    text = (UNIGRAMS + BIGRAMS).replace("<s>", begin).replace("</s>", end).replace("hen", "<UNK>")
    model = smoothgram.train(counts=write("counts", text), lowercase=lowercase)
    expected = smoothgram.train(["red fox", "red <unk>"], 2, lowercase=lowercase)
    assert arpa_text(model) == arpa_text(expected)


@pytest.mark.parametrize("boundaries", [True, False])
def test_those_spellings_are_words_in_a_text(folder, boundaries):
    lines = ["<S> red </S> <UNK>", "<S> fox </S>"]
    smoothgram.count(lines, 2, boundaries=boundaries).save("counts")
    expected = smoothgram.train(lines, 2, boundaries=boundaries)
    assert arpa_text(smoothgram.train(counts="counts")) == arpa_text(expected)


@pytest.mark.parametrize(
    "layout",
    [
        "{0}\t1899\t{1}\t7\t3\n{0}\t2008\t{2}\t1\t1\n",
        "{0}\t1899\t{1}\t3\r\n{0}\t2008\t{2}\t1\r\n{0}_NOUN\t2008\t9\t1\r\n",
        "{0}\t1899,{1},3\t2019,{2},1\n",
    ],
    ids=["2009", "2012", "2020"],
)
def test_google_books_adds_up_over_the_years(write, layout):
    rows = CUT.replace("<s>", "_START_").replace("</s>", "_END_").splitlines()
    pairs = (row.split("\t") for row in rows)
    text = "".join(layout.format(ngram, int(times) - 1, 1) for ngram, times in pairs)
    expected = smoothgram.train(counts=write("cut", CUT))
    assert arpa_text(smoothgram.train(counts=write("books", text))) == arpa_text(expected)
    with pytest.raises(SmoothgramError, match="is not an n-gram, a year"):
        smoothgram.train(counts=write("joined", text + "red\t3\n"))


@pytest.mark.parametrize(
    "text",
    [
        "red\t100\t7\nfox\t60\t5\n",
        "red 100 7\nred fox 60 5\n",
        "red\t0.625\t100\nfox\t0.375\t60\n",
        "1\tred\t100\n2\tfox\t60\n",
        "red fox\tnoun\t60\n",
        "12 7\t100\t7\n",
    ],
    ids=range(6),
)
def test_other_columns_are_refused(write, text):
    with pytest.raises(SmoothgramError, match="table has more columns"):
        smoothgram.train(counts=write("table", text))


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("rows", [["12 7 3", "7 12 2"], ["in 1999 3", "in red 2"]])
def test_numbers_can_be_words(write, rows, gap):
    model = smoothgram.train(counts=write("counts", "\n".join(rows).replace(" ", gap)))
    assert model.order == 2
    assert rows[0].split()[1] in model.vocabulary


@pytest.mark.parametrize("line", ["a \ufeffb c", "a \ufeff c"])
def test_a_word_may_start_with_a_byte_order_mark(folder, line):
    smoothgram.count([line], 2).save("counts")
    assert arpa_text(smoothgram.train(counts="counts")) == arpa_text(smoothgram.train([line], 2))
