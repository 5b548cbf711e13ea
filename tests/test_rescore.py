"""`rescore` on small lists worked by hand, on the speech fixture, and on bad files."""

import json

import pytest
from pytest import approx

import smoothgram


def utterance(reference, *pairs):
    hypotheses = [{"text": text, "score": score} for text, score in pairs]
    return {"reference": reference, "hypotheses": hypotheses}


# The model prefers "red fox" by 2.1 in log10, or 4.84 nats: alpha must pass 1 / 4.84.
SWAPPED = utterance("red fox", ("fox red", -1), ("red fox", -2))
GOOD = json.dumps(SWAPPED)


@pytest.mark.parametrize(("alpha", "text", "wer"), [(0.2, "fox red", 1), (0.21, "red fox", 0)])
def test_alpha_weighs_natural_logs(tiny, alpha, text, wer):
    result = smoothgram.rescore(tiny, test=[SWAPPED], alpha=alpha)
    assert (result.chosen.texts, result.chosen.wer) == ([text], wer)
    assert (result.before.errors, result.oracle.errors, result.words) == (2, 0, 2)
    assert result.chosen.perplexity == approx(10 ** (0.7 / 3))


def test_dev_tunes_what_is_not_given_and_ties_go_to_the_smaller(tiny):
    chosen = smoothgram.rescore(tiny, test=iter([SWAPPED]), dev=iter([SWAPPED])).chosen
    assert (chosen.alpha, chosen.beta, chosen.dev_wer) == (0.3, 0, 0)
    short = [utterance("red fox", ("red", -1), ("red fox", -2.2), ("", -9))]
    chosen = smoothgram.rescore(tiny, test=short, dev=short, alpha=0).chosen
    assert (chosen.alpha, chosen.beta, chosen.errors) == (0, 1.5, 0)


def test_notices(tiny, caplog):
    far = [utterance("red fox", ("fox red", 0), ("red fox", -9.5))]
    smoothgram.rescore(tiny, test=far, dev=far)
    assert "edge of its range" in caplog.text
    smoothgram.rescore(tiny, test=[utterance("red", ("red", 1), ("fox", 2))])
    assert "no dev=" in caplog.text and "not costs" in caplog.text


def test_a_list_of_impossible_hypotheses_keeps_its_first(caplog):
    model = smoothgram.train(["hen"], 2, "stupid-backoff")
    chosen = smoothgram.rescore(model, test=[SWAPPED], alpha=1).chosen
    assert (chosen.texts, chosen.perplexity) == (["fox red"], None)
    assert "zero to every hypothesis of 1 of" in caplog.text


def test_a_small_gain_is_called_chance_and_a_large_one_is_not(tiny):
    few, many = (smoothgram.rescore(tiny, test=[SWAPPED] * size) for size in (2, 20))
    assert "too few to mean anything" in str(few)
    assert many.chosen.p_value < 0.001 and "too few" not in str(many)


def test_an_empty_reference_counts_insertions(tiny):
    result = smoothgram.rescore(tiny, test=[SWAPPED, utterance("", ("red", 0))])
    assert (result.chosen.errors, result.chosen.wer) == (1, 0.5)


def test_the_chosen_text_needs_no_references(run, tiny_arpa, folder):
    lists = json.dumps({"hypotheses": [{"text": "red\n fox", "score": 0}]})
    command = ("rescore", tiny_arpa, "--test", "-")
    assert run(*command, "-o", "-", stdin=lists).out == "red fox\n"
    done = run(*command, tiny_arpa, "-o", "out.txt", stdin=lists)
    assert (folder / "out.txt").read_text() == "red fox\n"
    assert "no references" in done.out and "WER" not in done.out and "named first" in done.err


def test_windows_files_and_blank_lines(run, tiny_arpa):
    done = run("rescore", tiny_arpa, "--test", "-", "--json", stdin=f"\ufeff{GOOD}\r\n\r\n{GOOD}")
    assert (done.json["utterances"], done.json["models"][0]["errors"]) == (2, 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("red fox", "not JSON Lines"),
        (GOOD[:-1], "not JSON Lines"),
        (f"[{GOOD}]", "expected {"),
        ('{"reference": "red"}', "'hypotheses' is missing"),
        (GOOD.replace('"score"', '"cost"'), "'score' is missing"),
        (GOOD.replace("-1", "null"), "expected {"),
        (GOOD.replace("-1", "NaN"), "needs hypotheses"),
        (GOOD.replace('"fox red"', "null"), "needs hypotheses"),
        (GOOD.replace("fox red", r"\ud800"), "a text holds half a surrogate pair"),
        (json.dumps(utterance("red")), "needs hypotheses"),
        (json.dumps(utterance(7, ("red", 0))), "the reference is not a string"),
        (json.dumps(utterance(None, ("red", 0))), "give every utterance a reference"),
    ],
)
def test_a_bad_line_is_named(run, tiny_arpa, write, line, message):
    write("lists.jsonl", f"{GOOD}\n{line}\n")
    run("rescore", tiny_arpa, "--test", "lists.jsonl", fails=f"lists.jsonl, line 2: {message}")


def test_other_refusals(run, tiny_arpa, write):
    command = ("rescore", tiny_arpa, "--test", write("good.jsonl", GOOD))
    run(*command, "--dev", write("empty.jsonl", ""), fails="empty.jsonl holds no utterance")
    bare = write("bare.jsonl", json.dumps(utterance(None, ("red", 0))))
    run(*command, "--dev", bare, fails="need references")
    run(*command, "--alpha", "nan", fails="--alpha must be")
    run(*command, "-o", "good.jsonl", fails="good.jsonl")
    run(*command, "-o", "-", "--json", fails="cannot both")


def test_the_speech_fixture(shared):
    models = [smoothgram.train(shared("speech/train.txt.xz"), order) for order in (2, 3, 5)]
    lists = {name: shared(f"speech/{name}.jsonl") for name in ("dev", "test")}
    result = smoothgram.rescore(models, **lists)
    assert (result.before.errors, result.oracle.errors, result.words) == (384, 281, 2934)
    assert (result.before.dev_wer, result.oracle.dev_wer) == approx((0.1295, 0.0877), abs=5e-5)
    assert [choice.errors for choice in result.models] == approx([348, 347, 345], abs=3)
    assert [(choice.alpha, choice.beta) for choice in result.models] == [(0.5, 0)] * 3
    found = [figure for c in result.models for figure in (c.perplexity, c.perplexity_known)]
    assert found == approx([161.51, 145.08, 143.28, 128.36, 140.82, 126.11], abs=0.01)
    assert all(choice.p_value < 0.01 for choice in result.models)
    assert sum("too few to mean anything" in note for note in result.notes) == 2
