"""Small guarantees that belong to no larger group."""

import math
import pickle

import smoothgram


def test_prob_does_not_overflow_on_a_huge_backoff(tiny_arpa, write):
    text = tiny_arpa.read_text().replace("red\t-0.3", "red\t400")
    model = smoothgram.load(write("huge.arpa", text))
    assert 1e300 < model.prob("red", ["red"]) < math.inf


def test_score_hints_at_lower_case(run, tiny_arpa):
    assert "known in lower case, such as 'RED'" in run("score", tiny_arpa, "-", stdin="RED\n").err


def test_an_unpickled_trie_is_read_only():
    model = smoothgram.train(["red fox"], 2)
    score = model.score("red fox")  # which lays the trie out
    copy = pickle.loads(pickle.dumps(model))
    assert not any(array.flags.writeable for array in copy.stored.table.content)
    assert copy.score("red fox") == score
