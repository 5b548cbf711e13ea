"""KenLM as an oracle, in both directions.

data/golden.arpa is `lmplz -o 3 < data/golden.txt`, so the first tests need no peer.
"""

import json
import re

import plain
import pytest
from conftest import DATA
from pytest import approx
from xopen import xopen

import smoothgram

AGREEMENT = 1e-5


def text_of(path):
    with xopen(path, "rb", threads=0) as file:
        return file.read()


def query(peer, model, text):
    """The perplexity with and without OOVs, the OOVs and the tokens."""
    summary = peer("query", "-v", "summary", model, stdin=text_of(text)).out
    return [float(value) for value in re.findall(r"(?m)^[\w ]+:\t(\S+)$", summary)[:4]]


def figures(model, text):
    result = model.evaluate(text)
    return [result.perplexity, result.perplexity_known, result.oovs, result.tokens]


def test_we_write_the_numbers_that_lmplz_wrote(folder):
    smoothgram.train(DATA / "golden.txt", 3).save("ours.arpa")
    ours = plain.read_arpa((folder / "ours.arpa").read_text())
    theirs = plain.read_arpa((DATA / "golden.arpa").read_text())
    theirs.probabilities["<s>",] = 0  # lmplz gives it 1, which nothing reads
    assert ours.probabilities == approx(theirs.probabilities, rel=AGREEMENT)
    assert ours.backoffs == approx(theirs.backoffs, rel=AGREEMENT)


def test_we_give_the_figures_that_query_gave():
    text = ["the keeper mends the ferry at night", "a seal sleeps on the wall"]
    model = smoothgram.load(DATA / "golden.arpa")
    assert figures(model, text) == approx([10.737699, 8.515751, 1, 15], rel=AGREEMENT)


@pytest.mark.parametrize(("order", "prune"), [(5, "0"), (3, "0 1 2")])
def test_both_directions_on_brown(folder, shared, peer, order, prune):
    train, test = shared("corpora/brown/valid.txt.xz"), shared("corpora/brown/test.txt.xz")
    options = ["-o", order, "-S", "100M", "-T", folder, "--prune", *prune.split()]
    peer("lmplz", *options, "--arpa", "theirs.arpa", stdin=text_of(train))
    ours, theirs = smoothgram.train(train, order, prune=prune), smoothgram.load("theirs.arpa")
    ours.save("ours.arpa")
    assert ours.ngrams == theirs.ngrams
    assert figures(ours, test) == approx(query(peer, "ours.arpa", test), rel=AGREEMENT)
    assert figures(theirs, test) == approx(query(peer, "theirs.arpa", test), rel=AGREEMENT)
    # lmplz tallies one n-gram an order by its raw count, which moves its discounts a little.
    assert figures(ours, test) == approx(figures(theirs, test), rel=1e-3)


@pytest.mark.parametrize("layout", ["probing", "trie"])
@pytest.mark.parametrize("options", [{}, {"prune": "0,1"}, {"lowercase": True}], ids=str)
def test_kenlms_module_scores_our_model_as_we_do(folder, peer, layout, options):
    model = smoothgram.train(plain.random_lines(1), 4, **options)
    model.save("m.arpa")
    peer("build_binary", "-S", "50M", layout, "m.arpa", "m.bin")
    lines = plain.random_lines(2, words=35)
    script = "import kenlm, sys; print(list(map(kenlm.Model('m.bin').score, sys.stdin)))"
    scores = json.loads(peer("python", "-c", script, stdin="\n".join(lines)).out)
    assert model.score_batch(lines).tolist() == approx(scores, rel=AGREEMENT)


def test_opengrm_reads_our_arpa(folder, peer):
    smoothgram.train(DATA / "golden.txt", 3).save("m.arpa")
    assert peer("ngramread", "--ARPA", "m.arpa", "m.fst").err == ""
