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
