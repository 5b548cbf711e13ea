"""Results show as tables, in which users' words stay text."""

import json
from html.parser import HTMLParser

import pytest

import smoothgram
from smoothgram.runtime.display import Sheet

WORDS = ["<script>", "[red]", "$x$", "$\\oops$", "_a", '"><b>', "&amp;", "\x1b[2J", "a\u202eb"]
SHOWN = [*WORDS[:-2], "\\x1b[2J", "a\\u202eb"]
LINE = " ".join(WORDS)


class Page(HTMLParser):
    """The tags, and each run of text with the tag that it follows."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [None], set()
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.add((self.tags[-1], data))


@pytest.fixture(scope="module")
def model():
    return smoothgram.train([LINE], 2)


@pytest.fixture(scope="module")
def results(model):
    named = dict.fromkeys(WORDS, model)
    lists = [{"reference": LINE, "hypotheses": [{"text": LINE, "score": 0}]}]
    return {
        "explain": model.explain(LINE),
        "compare": smoothgram.compare(named, test=[LINE]),
        "rescore": smoothgram.rescore(named, test=lists),
        "good-turing": smoothgram.good_turing([LINE]),
        "demo": smoothgram.demo([LINE] * 20, LINE),
        "eval": model.evaluate([LINE]),
        "model": model,
    }


def test_every_result_is_a_table_in_a_notebook(results):
    for result in results.values():
        source = result._repr_html_()
        tags = set(Page(source).tags)
        assert "td" in tags and not tags & {"script", "b"}
        assert "\x1b" not in source and "mathjax_ignore" in source


@pytest.mark.parametrize("name", ["explain", "compare", "rescore"])
def test_words_and_names_stay_text(results, name):
    assert {("td", word) for word in SHOWN} <= Page(results[name]._repr_html_()).texts
    assert set(SHOWN) <= set(repr(results[name]).split())


def test_words_stay_text_in_the_terminal(run, model):
    model.save("m.sgram")
    out = run("explain", "m.sgram", LINE).out
    assert set(SHOWN) <= set(out.split())
    assert (out + run("demo", "--sentence", LINE).out).replace("\n", "").isprintable()
    tokens = json.loads(run("explain", "m.sgram", LINE, "--json").out)["tokens"]
    assert [token["token"] for token in tokens[:-1]] == WORDS


def test_words_stay_text_in_the_page_and_its_charts(results, folder):
    pytest.importorskip("matplotlib")
    results["compare"].save_html("page.html")
    page = Page((folder / "page.html").read_text("utf-8"))
    assert not {"script", "b"} & set(page.tags)
    for tag in ("td", "summary", "span", "text"):
        assert {(tag, word) for word in SHOWN} <= page.texts


def test_wide_and_combining_characters_line_up():
    sheet = Sheet([("鯨", "1"), ("e\u0301", "2"), ("abc", "3")])
    assert sheet.text().splitlines() == ["鯨   1", "e\u0301    2", "abc  3"]


def test_a_notebook_shows_the_start_of_a_long_prediction():
    found = smoothgram.train([f"w{number}" for number in range(100)], 2).predict()
    assert found._repr_html_().count("<tr>") == 21 and "of 102 words" in repr(found)
    assert len(str(found).splitlines()) == 103


def test_one_half_is_one_half():
    model = smoothgram.train(["a b", "a c", "d", "d", "d", "d"], 2, "mle")
    assert model.prob("b", ["a"]) == model.predict("a")["b"] == 0.5
    assert model.prob("a", ["<s>"]) == pytest.approx(1 / 3, rel=2e-7)


def test_token_scores_make_a_data_frame(model):
    frame = pytest.importorskip("pandas").DataFrame(model.score_tokens(LINE))
    assert frame["bits"].sum() == pytest.approx(model.explain(LINE).bits)


def test_plots_show_without_a_path(results, folder):
    pytest.importorskip("matplotlib")
    for name in ("good-turing", "compare"):
        assert results[name].plot()._repr_png_()[0].startswith(b"\x89PNG")
    assert not list(folder.iterdir())


def test_the_page_names_its_texts_and_options(run, write):
    pytest.importorskip("matplotlib")
    texts = "--train", write("a&b.txt", "a b\nb a a\n"), "--test", write("held.txt", "a b\n")
    run("compare", *texts, "--lowercase", "--max-vocab", "9", "--html", "page.html")
    with open("page.html", encoding="utf-8") as page:  # noqa: PTH123
        shown = {text for tag, text in Page(page.read()).texts if tag == "dd"}
    assert {"a&b.txt", "held.txt", "--tokenizer whitespace --lowercase", "--max-vocab 9"} <= shown


def test_a_method_keeps_its_colour_whatever_its_rank():
    pytest.importorskip("matplotlib")

    def colours(methods):
        figure = smoothgram.compare(train=[LINE], test=[LINE], smoothing=methods).plot().figure
        names = [text.get_text() for text in figure.legends[0].get_texts()]
        return dict(zip(names, (line.get_color() for line in figure.axes[0].lines), strict=True))

    few, more = colours("laplace,katz"), colours("mle,katz,laplace")
    assert few.items() < more.items() and len({*more.values()}) == 3
