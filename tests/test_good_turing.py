"""Simple Good-Turing's published tables, and the `good-turing` command."""

from collections import Counter

import plain
import pytest
from pytest import approx

import smoothgram
from smoothgram.smoothing.good_turing import simple_good_turing

# Gale and Sampson's data, as r:n_r. A bare r has n_r = 1.
PROSODY = """1:120 2:40 3:24 4:13 5:15 6:5 7:11 8:2 9:2 10 12:3 14:2 15 16 17:3 19 20:3 21:2 23:3
24:3 25:3 26:2 27:2 28 31:2 32:2 33 34:2 36:2 41:3 43 45:3 46 47 50 71 84 101 105 121 124 146 162
193 199 224 226 254 257 339 421 456 481 483 1140 1256 1322 1530 2131 2395 6925 7846"""
PLURALS = """1:268 2:112 3:70 4:41 5:24 6:14 7:15 8:14 9:8 10:11 11:9 12:6 13:6 14:3 15:7 16:9 17:4
18:4 19:8 20:2 21:4 22:2 23:2 24:3 25:4 26:4 27:4 28 29 31:2 33 39:3 41 46 47 50 52:2 53 55 57 60 74
84 108 109 177 400 1918"""
PROSODY_STARS = [0.7628079, 1.706448, 2.679796, 3.663988, 4.653366, 7838.899]


def frequencies(data):
    pairs = (field.partition(":") for field in data.split())
    return Counter({int(r): int(size or 1) for r, _, size in pairs})


def unigrams(data, k=1.96):
    """A model of a text with those frequencies, in which the word `r.0` occurs r times."""
    lines = [f"{r}.{at} " * r for r, size in frequencies(data).items() for at in range(size)]
    return smoothgram.train(lines, 1, smoothgram.GoodTuring(k), boundaries=False)


@pytest.mark.parametrize(
    ("data", "k", "total", "unseen", "line", "switch", "normaliser", "stars"),
    [
        (PROSODY, 1.96, 30902, 0.003883244, (4.468558, -1.389374), 1, 0.9991445, PROSODY_STARS),
        (PROSODY, 1.65, 30902, 0.003883244, (4.468558, -1.389374), 1, 0.9991445, PROSODY_STARS),
        (PLURALS, 1.65, 6551, 0.04090978, (6.683387, -1.964591), 3, 1.006782,
         [0.8414893, 1.887716, 2.288452, 3.247259, 4.222094, 1930.037]),
        (PLURALS, 1.96, 6551, 0.04090978, (6.683387, -1.964591), 2, 1.016310,
         [0.849453, 1.374675, 2.31011, 3.27799, 4.262051, 1948.303]),
    ],
    ids=["prosody", "prosody 1.65", "plurals 1.65", "plurals"],
)  # fmt: skip
def test_gale_and_sampsons_tables(data, k, total, unseen, line, switch, normaliser, stars):
    fit, top = simple_good_turing(frequencies(data), k), max(frequencies(data))
    assert (*fit.line, fit.switch) == approx((*line, switch))
    assert [*fit.smoothed[:5], fit.smoothed[-1]] == approx(stars)
    assert fit.smoothed[-1] / (top * (1 + 1 / top) ** (line[1] + 1)) == approx(normaliser)
    model = unigrams(data, k)
    assert model.prob("<unk>") == approx(unseen)
    assert [total * model.prob(f"{r}.0") for r in (1, 2, 3, 4, 5, top)] == approx(stars, rel=2e-6)


def test_corenlps_example():
    model = unigrams("1:10 2:6 3:4 5:2 8:1")
    found = [model.prob(word) for word in ("<unk>", "1.0", "2.0", "3.0", "5.0", "8.0")]
    assert found == approx([0.1923, 0.01203, 0.02951, 0.04814, 0.08647, 0.1448], rel=5e-4)


def test_smiles_example():
    model = unigrams(PROSODY.partition(" 14:")[0])
    found = [model.prob(word) for word in ("<unk>", "1.0", "2.0", "3.0", "4.0", "5.0")]
    expected = [0.2047782, 0.0009267, 0.0024393, 0.0040945, 0.0058063, 0.0075464]
    assert found == approx(expected, abs=1e-7)


@pytest.fixture
def table(run):
    text = "a b c d d e e f f f"
    return lambda *more, **how: run("good-turing", "-", "--no-boundaries", *more, stdin=text, **how)


def test_every_column(table):
    rows = [list(row.values()) for row in table("--json").json["rows"]]
    assert rows[0] == [0, None, 0, 0, None, None, 0.3, None]
    assert rows[1] == approx([1, 3, 0.1, 0.3, 4 / 3, 4 / 30, 0.4, 0.7])
    assert rows[2] == approx([2, 2, 0.2, 0.4, 1.5, 0.15, 0.3, 1.4])
    assert rows[3:] == [approx([3, 1, 0.3, 0.3, 0, 0, 0, 2.1])]
    out = " ".join(table().out.split())
    assert "c N_c P_c P_c[total] c* P*_c P*_c[total] c* smoothed" in out
    assert "0.30000 for the unseen (N1/N) + 0.70000 for the seen = 1.00000" in out
    assert "No Good-Turing line fits" in out


@pytest.mark.parametrize(
    ("more", "n0", "n1"), [(["-n", 2], 36 - 8, 7), (["--vocab-size", 10], 4, 3)]
)
def test_row_zero_where_it_can_be_known(table, more, n0, n1):
    row = table(*more, "--json").json["rows"][0]
    assert (row["n_c"], row["c_star"]) == approx((n0, n1 / n0))


def test_rows_and_refusals(table):
    assert len(table("--rows", 1, "--json").json["rows"]) == 2
    table("-n", 11, fails="too short to hold any 11-gram")
    table("--k", 0, fails="k must be above 0")
    table("--plot", "plot.doc", fails=".png, .svg, .pdf")


def test_an_astronomical_n0_is_shown_shortly():
    table = smoothgram.good_turing(plain.random_lines(1), 20, boundaries=False)
    assert table.unseen == 30**20 - table.counts_of_counts.total()
    assert "3.487e+29" in str(table)


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.pdf", b"%PDF")])
def test_plot_formats_even_with_no_line(table, folder, name, start):
    pytest.importorskip("matplotlib")
    table("--plot", name)
    assert (folder / name).read_bytes().startswith(start)


def test_the_plot_has_the_fitted_line(folder):
    pytest.importorskip("matplotlib")
    table = smoothgram.good_turing(plain.random_lines(1), 2)
    table.plot("plot.svg")
    assert f"fitted line, slope {table.fit.line[1]:.2f}" in (folder / "plot.svg").read_text("utf-8")
