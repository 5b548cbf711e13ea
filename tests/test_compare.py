"""`compare` ranks only what is comparable, and says how sure it is."""

import re

import numpy as np
import plain
import pytest
from pytest import approx

import smoothgram
from smoothgram.evaluation import significance

TRAIN, TEST = plain.random_lines(1, 600, 80), plain.random_lines(2, 150, 80)


def notes(result):
    return " ".join(result.notes)


@pytest.fixture
def files(write):
    write("train.txt", "\n".join(TRAIN))
    write("test.txt", "\n".join(TEST))
    return "--train", "train.txt", "--test", "test.txt"


@pytest.mark.parametrize("options", [{}, {"prune": "0,1"}, {"boundaries": False}, {"valid": TEST}])
def test_a_grid_equals_models_trained_one_by_one(options):
    methods = "lidstone,katz,kneser-ney"
    result = smoothgram.compare(train=TRAIN, test=TEST, smoothing=methods, order="2,4", **options)
    assert [entry.rank for entry in result.models] == [1, 2, 3, 4, 5, 6]
    for entry in result.models:
        model = smoothgram.train(TRAIN, entry.order, entry.family, **options)
        assert entry.evaluation == model.evaluate(TEST)
    figures = [entry.evaluation.perplexity_spelled for entry in result.models]
    assert (figures, result.ranked_by) == (sorted(figures), "perplexity_spelled")


def test_one_pass_over_each_iterable_is_enough():
    given = {"train": TRAIN, "test": TEST, "valid": TRAIN[:50], "order": [1, 2]}
    given |= {"smoothing": ["absolute", smoothgram.Lidstone()]}
    given |= {"models": [smoothgram.train(TRAIN, 2)]}
    once = {name: iter(value) for name, value in given.items()}
    results = [smoothgram.compare(**how, learning_curves=True).as_dict() for how in (given, once)]
    assert results[0] == results[1]


def test_token_lists_are_not_tokenized_again():
    model = smoothgram.train([["a-b", "c"]], 2, tokenizer="words")
    best = smoothgram.compare(model, test=[["a-b", "c"]]).best
    assert [score.token for score in best.samples[0]] == ["a-b", "c", "</s>"]


def test_a_test_line_that_names_a_file(run, tiny_arpa, write):
    assert "100.00%" in run("compare", tiny_arpa, "--test", write("fox.txt", "fox.txt\n")).out


def test_a_model_cannot_win_by_knowing_fewer_words():
    models = {"few": smoothgram.train(TRAIN, 2, max_vocab=2), "all": smoothgram.train(TRAIN, 2)}
    result = smoothgram.compare(models, test=TEST)
    best, other = result.models
    assert (best.name, result.ranked_by) == ("all", "bits_per_byte")
    assert other.evaluation.perplexity < best.evaluation.perplexity
    assert other.evaluation.oov_rate > 0.5 and other.p_value < 0.001
    assert "by bits per byte" in notes(result)


def test_padding_makes_the_unknown_word_dear():
    padded = smoothgram.train(["red fox", "red hen"], 2, vocab_size=1000)
    assert padded.log10_prob("owl") == approx(-3.30103)


def test_hits_leave_out_unknown_words(tiny):
    assert smoothgram.compare(tiny, test=["red owl"]).best.hit_shares == approx([1 / 3, 1 / 3])


def test_tokenizers_are_compared_on_the_same_bytes():
    models = [smoothgram.train(TRAIN, 3, tokenizer=name) for name in ("chars", "whitespace")]
    result = smoothgram.compare(models, test=TEST)
    assert {entry.evaluation.bytes for entry in result.models} == {len(" ".join(TEST)) + 1}
    assert [entry.rank for entry in result.models] == [1, 2]


def test_models_that_predict_less_are_ranked_apart():
    models = {"stream": smoothgram.train(TRAIN, 2, boundaries=False)}
    result = smoothgram.compare(models | {"whole": smoothgram.train(TRAIN, 2)}, test=TEST)
    assert [(entry.name, entry.rank) for entry in result.models] == [("whole", 1), ("stream", 1)]
    assert "start again at stream" in notes(result)


def test_no_lead_rests_on_oovs():
    grid = {"train": TRAIN, "test": [f"{line} owl" for line in TEST], "order": 1}
    grid["smoothing"] = "witten-bell,absolute"
    first, second = (entry.evaluation for entry in smoothgram.compare(**grid).models)
    assert first.perplexity_spelled == approx(second.perplexity_spelled, rel=0.01)
    first, second = (entry.evaluation for entry in smoothgram.compare(**grid, oov="unk").models)
    assert first.perplexity_spelled < 0.8 * second.perplexity_spelled


def test_intervals_hold_the_figure_and_narrow_with_more_text():
    model = smoothgram.train(TRAIN, 2)
    widths = []
    for lines in (100, 1600):
        best = smoothgram.compare(model, test=plain.random_lines(3, lines, 80)).best
        low, high = best.interval
        assert low < best.evaluation.perplexity < high
        assert (
            best.spelled_interval[0] < best.evaluation.perplexity_spelled < best.spelled_interval[1]
        )
        widths.append(high - low)
    assert widths[0] / widths[1] == approx(4, rel=0.3)


def test_the_interval_and_the_test_agree_with_the_normal_approximation():
    values = np.random.default_rng(1).normal(size=900)
    values = (values - values.mean()) / values.std()
    interval = significance.ratio_interval(values + 5, np.ones(900))
    assert interval == approx((5 - 1.96 / 30, 5 + 1.96 / 30), abs=0.006)
    assert significance.paired_p_value(values + 1.96 / 30, np.zeros(900)) == approx(0.05, abs=0.015)


def test_the_paired_test_tells_twins_from_rivals():
    model = smoothgram.train(TRAIN, 1)
    result = smoothgram.compare([model, model, smoothgram.train(TRAIN, 3, "laplace")], test=TEST)
    assert [entry.p_value for entry in result.models] == [None, 1, approx(0, abs=0.001)]
    assert "Too close to the best to call on this text: kneser-ney 1-gram (2)." in result.notes


def test_too_few_lines_give_no_interval(tiny):
    result = smoothgram.compare(tiny, test=["red fox"])
    assert result.best.interval is None and "too few" in notes(result)


def test_zeros_and_scores_are_not_ranked(run, files):
    grid = ("compare", *files, "--smoothing", "stupid-backoff,mle,katz", "-n", 3)
    katz, mle, stupid = run(*grid, "--json").json["models"]
    assert (katz["rank"], mle["rank"], stupid["rank"]) == (1, None, None)
    assert mle["perplexity"] is None and mle["zero_probabilities"] > 0
    costs = [name for name in stupid if re.search("perplexity|entropy|bits|p_value", name)]
    assert [stupid[name] for name in costs] == [None] * 9
    assert re.search(r"stupid-backoff +3 +- +- +- +- +- +[\d.]+% +- ", run(*grid).out)


def test_a_saved_stupid_backoff_model_has_no_perplexity(run, files):
    run("train", "train.txt", "--smoothing", "stupid-backoff", "-o", "m.sgram")
    run("eval", "m.sgram", "test.txt", fails="not probabilities")
    assert run("explain", "m.sgram", "w0 w1", "--json").json["perplexity"] is None
    (entry,) = run("compare", "m.sgram", "--test", "test.txt", "--json").json["models"]
    assert entry["perplexity"] is None


def test_notices_are_not_repeated_for_each_order(run, files, corpus):
    err = run("compare", *files, "--smoothing", "jelinek-mercer", "-n", "1,2,3").err
    assert (err.count("were held out"), err.count("tuned to")) == (1, 3)
    small = ("compare", "--train", corpus, "--test", "test.txt", "--closed-vocab")
    err = run(*small, "--smoothing", "kneser-ney,good-turing").err
    assert [err.count(part) for part in ("fixed discounts", "same share", "is closed")] == [1, 1, 1]


@pytest.mark.parametrize("boundaries", [True, False])
def test_learning_curves_end_at_the_tables_figure(boundaries):
    result = smoothgram.compare(
        train=TRAIN, test=TEST, smoothing="absolute", order=2, learning_curves=True,
        boundaries=boundaries,
    )  # fmt: skip
    curve = list(result.learning_curves["absolute"].values())
    assert len(curve) == 5
    assert curve[0] > curve[-1] == approx(result.best.evaluation.perplexity_known)


def test_the_page_is_whole_and_self_contained(run, files, folder):
    pytest.importorskip("matplotlib")
    run("compare", *files, "--smoothing", "mle,katz,stupid-backoff", "--html", "page.html")
    page = (folder / "page.html").read_text("utf-8")
    assert page.count("<svg") == 2 and "<table>" in page and "bits; matched length" in page
    assert not re.search(r'<script|<link|src=|href="[^#]|url\([^#]', page)
    assert "<summary>stupid-backoff" not in page and ">stupid-backoff</text>" not in page


@pytest.mark.parametrize("method", ["mle", "stupid-backoff", "kneser-ney"])
def test_a_page_from_next_to_no_text(run, write, method):
    pytest.importorskip("matplotlib")
    files = "--train", write("a.txt", "red"), "--test", write("b.txt", "owl")
    assert run("compare", *files, "--smoothing", method, "--html", "-").out.endswith("</html>")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([], "nothing to compare"),
        (["--smoothing", "katz"], "only with --train"),
        (["--train", "train.txt", "-n", "two"], "not numbers such as 2,3"),
        (["--train", "train.txt", "-n", ""], "not numbers such as 2,3"),
        (["--train", "train.txt", "--html", "test.txt"], "test.txt"),
        (["--train", "train.txt", "--html", "-", "--json"], "cannot both"),
    ],
)
def test_refusals(run, files, more, message):
    run("compare", "--test", "test.txt", *more, fails=message)
