"""Learned smoothing."""

import lzma
import string
from collections import Counter
from functools import partial

import languages
import numpy as np
import plain
import pytest
from at_scale import force_shards
from plain_editing import arpa_text, as_plain, assert_sound, is_learned, passages
from test_published_counts import CUT

import smoothgram
from smoothgram.counts import deriving
from smoothgram.counts.bigram_graph import owners_of
from smoothgram.counts.holding_out import as_padded
from smoothgram.rows.sums import sum_into
from smoothgram.smoothing.learned import class_bigrams, folds, loss, network
from smoothgram.smoothing.learned.features import FEATURES
from smoothgram.smoothing.network import WIDTH, initial_parameters, transposed_weights
from smoothgram.training.count_corpus import TextOptions, count_text

TEXT, HELD_OUT = passages(0), passages(1000, 30)
COUNTED, SCORED = plain.random_lines(1, 60, words=12), plain.random_lines(2, 15, words=14)


@pytest.fixture(scope="module")
def brown(shared):
    """About 100,000 tokens to train on, and the text that follows them."""
    with lzma.open(shared("corpora/brown/train.txt.xz"), "rt", encoding="utf-8") as file:
        lines = [next(file).strip() for _ in range(6000)]
    return lines[:4600], lines[4600:]


@pytest.fixture(scope="module")
def models(brown):
    return [smoothgram.train(brown[0], 3, method) for method in ("learned", "kneser-ney")]


def test_it_beats_kneser_ney_with_and_without_oovs(models, brown):
    learned, usual = (model.evaluate(brown[1]) for model in models)
    assert learned.perplexity < 0.97 * usual.perplexity
    assert learned.perplexity_known < 0.97 * usual.perplexity_known


def test_gibberish_ranks_below_text(models, brown):
    junk = languages.gibberish(string.ascii_lowercase, 20)
    best_junk = min(models[0].evaluate([line]).perplexity_spelled for line in junk)
    assert all(models[0].evaluate([line]).perplexity_spelled < best_junk for line in brown[1][:20])


def test_it_sums_to_one(models):
    assert models[0].check().largest_error < 1e-5
    for context in ("", "of the", "xyzzy", "He said"):
        assert sum(models[0].predict(context).values()) == pytest.approx(1, abs=1e-5)


@pytest.fixture(scope="module")
def untraded(brown):
    return smoothgram.train(brown[0], 3, "learned:unseen_bigrams=false")


def test_unseen_bigrams_replace_sole_successors_and_gain(models, untraded, brown):
    after, before = as_plain(models[0]).probabilities, as_plain(untraded).probabilities
    added, dropped = after.keys() - before.keys(), before.keys() - after.keys()
    successors = Counter(ngram[:-1] for ngram in before)
    assert 1000 < len(added) <= len(dropped)
    assert {len(ngram) for ngram in added} == {2}
    assert {(len(ngram), successors[ngram[:-1]]) for ngram in dropped} == {(3, 1)}
    assert all(after[ngram] == before[ngram] for ngram in after.keys() - added)
    traded, plainer = (model.evaluate(brown[1]) for model in (models[0], untraded))
    assert traded.perplexity_known < 0.99 * plainer.perplexity_known


def test_class_bigrams_match_a_plain_version():
    counts = count_text(COUNTED, 2, TextOptions(), 1)
    graph = class_bigrams.frequent_bigrams(counts.bigrams, counts.vocabulary.size)
    size, models = len(graph.words), class_bigrams.ClassBigrams(graph, [7], 0, 1)
    classes = models._models[0].classes.tolist()
    seen = [*zip(owners_of(graph.successors.starts), graph.successors.ranks, strict=True)]
    words, targets = Counter(w for _, w in seen), Counter(classes[w] for _, w in seen)

    def ratio(events, event, total, lower):
        """Absolute discounting, over the unigram probability `total / len(seen)`."""
        kept = max(events[event] - class_bigrams.DISCOUNT, 0) * len(seen) / total
        return (kept + class_bigrams.DISCOUNT * len(events) * lower) / events.total()

    for v in {v for v, _ in seen}:
        after_class = [w for first, w in seen if classes[first] == classes[v]]
        after_word = Counter(classes[w] for first, w in seen if first == v)
        pairs = class_bigrams.Pairs(int(v), np.array([0, size]), np.arange(size, dtype=np.int32))
        found = models.ratios(pairs)
        for w, d in ((w, classes[w]) for w in words):
            base = ratio(Counter(classes[w] for w in after_class), d, targets[d], 1)
            others = (
                ratio(after_word, d, targets[d], base),
                ratio(Counter(after_class), w, words[w], base),
            )
            assert found[w] == pytest.approx([base, *others], rel=1e-5)


def test_without_unseen_bigrams_it_keeps_kneser_neys_ngrams_and_its_unk(models, untraded):
    learned, usual = (as_plain(model).probabilities for model in (untraded, models[1]))
    assert learned.keys() == usual.keys()
    assert learned[("<unk>",)] == pytest.approx(usual[("<unk>",)], rel=1e-5)
    assert learned[("the",)] != pytest.approx(usual[("the",)], rel=1e-3)


def test_kenlm_gives_the_same_perplexity(models, brown, peer, folder):
    models[0].save("model.arpa")
    summary = peer("query", "-v", "summary", "model.arpa", stdin="\n".join([*brown[1], ""])).out
    expected = models[0].evaluate(brown[1]).perplexity
    assert float(summary.split()[3]) == pytest.approx(expected, rel=1e-5)


@pytest.fixture(scope="module")
def fitted():
    """For the properties that other files check of the other smoothers, on texts too small."""
    model = smoothgram.train(TEXT, 3, "learned")
    assert is_learned(model)
    return model


@pytest.mark.parametrize("context", ["", "<s>", "w0", "<s> w0", "w0 w2", "owl", "w0 owl"])
def test_a_prediction_is_prob_for_every_word(fitted, context):
    words = [word for word in fitted.vocabulary if word != "<s>"]
    expected = {word: fitted.prob(word, context.split()) for word in words}
    assert dict(fitted.predict(context.split())) == pytest.approx(expected, rel=1e-5)
    assert sum(expected.values()) == pytest.approx(1, abs=1e-5)


def test_its_compact_file_is_lossless(fitted, folder):
    fitted.save("small.sgram", compact=True)
    small = smoothgram.load("small.sgram", verify=True)
    assert small.score_batch(HELD_OUT).tolist() == fitted.score_batch(HELD_OUT).tolist()


def test_it_shrinks_and_gains_no_zeros(fitted):
    small = fitted.prune(size=2000)
    assert sum(small.ngrams) == 2000
    assert_sound(small)
    assert np.isfinite(small.score_batch(HELD_OUT)).all()


def test_the_seed_alone_decides_the_bytes():
    texts = [arpa_text(smoothgram.train(TEXT, 3, "learned", threads=n)) for n in (1, 2, 5)]
    assert len(set(texts)) == 1
    assert len({texts[0], arpa_text(smoothgram.train(TEXT, 3, "learned:seed=1"))}) == 2


@pytest.mark.parametrize("lines", [["a"], ["red fox", "red hen"], plain.random_lines(1, 300)])
def test_a_small_text_gives_kneser_ney_and_says_so(run, write, folder, lines):
    text = write("small.txt", "\n".join(lines))
    said = run("train", text, "-o", "learned.arpa", "--smoothing", "learned").err
    run("train", text, "-o", "usual.arpa")
    assert "this model is Kneser-Ney" in said
    assert (folder / "learned.arpa").read_bytes() == (folder / "usual.arpa").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 8},
        {"boundaries": False},
        {"closed_vocab": True},
        {"min_count": 3, "closed_vocab": True},
        {"vocab_size": 5000},
        {"min_count": 3, "vocab_size": 5000},
        {"prune": "0,0,1"},
        {"prune": "1"},
    ],
    ids=str,
)
def test_options_keep_it_sound_and_no_worse(options):
    options = {"order": 3, **options}
    learned, usual = (
        smoothgram.train(TEXT, smoothing=method, **options) for method in ("learned", "kneser-ney")
    )
    assert is_learned(learned)
    assert sum(learned.ngrams) <= sum(usual.ngrams)
    assert learned.check().faults == []
    assert_sound(learned, learned.stored.table.vocabulary.padding)
    assert learned.evaluate(HELD_OUT).perplexity_known < usual.evaluate(HELD_OUT).perplexity_known


@pytest.mark.parametrize(
    "options", [{}, {"prune": "1", "min_count": 2, "vocab_size": 9000}], ids=str
)
def test_shards_trade_the_same_ngrams(brown, folder, monkeypatch, options):
    train = partial(smoothgram.train, brown[0][:1500], 4, **options)
    expected = train("learned")
    assert expected.ngrams[1] > train("kneser-ney").ngrams[1]
    assert_sound(expected, expected.stored.table.vocabulary.padding)
    force_shards(monkeypatch, 3000)
    assert arpa_text(train("learned", memory="1G", temp=folder)) == arpa_text(expected)


def test_it_trains_to_a_size():
    learned, usual = (smoothgram.train(TEXT, 3, m, size=2000) for m in ("learned", "kneser-ney"))
    assert sum(learned.ngrams) == 2000
    assert_sound(learned)
    assert learned.evaluate(HELD_OUT).perplexity_known < usual.evaluate(HELD_OUT).perplexity_known


def test_valid_adapts_it_to_a_domain():
    valid, text = plain.random_lines(500, 1500, words=9), plain.random_lines(501, 300, words=9)
    general, adapted = (smoothgram.train(TEXT, 3, "learned", valid=own) for own in (None, valid))
    assert adapted.vocabulary == general.vocabulary
    assert adapted.evaluate(text).perplexity < 0.97 * general.evaluate(text).perplexity
    assert_sound(adapted)


def test_a_short_valid_text_does_not_undo_the_learning(caplog):
    model = smoothgram.train(TEXT, 3, "learned", valid=HELD_OUT[:100])
    assert is_learned(model)
    assert "so it is not used" in caplog.text


def test_it_learns_from_a_count_file(brown, models, folder):
    smoothgram.count(brown[0], 3).save("counts")
    model = smoothgram.train(counts="counts", smoothing="learned")
    assert is_learned(model) and model.check().ok
    assert model.evaluate(brown[1]).perplexity < models[1].evaluate(brown[1]).perplexity


def test_counts_with_a_cutoff_give_kneser_ney_and_say_so(write, caplog):
    model = smoothgram.train(counts=write("cut", CUT), smoothing="learned")
    assert "needs the rare n-grams that were cut off" in caplog.text
    assert arpa_text(model) == arpa_text(smoothgram.train(counts="cut"))


def test_thinning_stays_in_bounds_when_the_top_order_is_empty(monkeypatch):
    def checked(links, values, size):
        assert (links < size).all()
        return sum_into(links, values, size)

    monkeypatch.setattr(deriving, "sum_into", checked)
    counts = count_text(["a", "b"] * 50, 4, TextOptions(), 1).counts
    rest, taken = deriving.thin(counts, 0.5, np.random.default_rng(0))
    assert rest.orders[0].counts.sum() + sum(map(len, taken)) == counts.orders[0].counts.sum()


@pytest.fixture
def untrained():
    """Networks, examples and scratch. So few words that no context's successors are sampled."""
    counts = count_text(COUNTED, 3, TextOptions(), 1)
    tokens = counts.vocabulary.ids(" ".join(f"<s> {line} </s>" for line in SCORED).split())
    examples = folds.examples_in(counts, as_padded(tokens, counts.vocabulary), None, 0, 1)
    parameters = initial_parameters(3, FEATURES, np.random.default_rng(0))
    centres = np.zeros((3, examples.features.shape[1]), np.float32)
    networks = network.Networks(parameters, centres, centres + np.float32(0.03))
    return networks, examples, loss.Scratch.for_rows(3, len(examples.features))


def nats_of(networks, examples, work):
    losses = np.zeros(1)
    loss.chunk_losses(networks, examples, np.array([0]), work, losses)
    return losses[0]


def test_the_loss_starts_at_kneser_neys(untrained):
    networks, examples, work = untrained
    usual = plain.kneser_ney(COUNTED, 3)
    nats = -np.log(10) * sum(map(usual.score, SCORED))
    assert examples.chunks == 1
    assert nats_of(networks, examples, work) == pytest.approx(nats, rel=1e-5)


def test_the_gradient_matches_finite_differences(untrained):
    (networks, examples, work), random = untrained, np.random.default_rng(1)
    parameters = networks.parameters
    parameters += random.normal(0, 0.05, parameters.shape).astype(np.float32)
    gradient, transposed = np.zeros_like(parameters), transposed_weights(parameters)
    loss.add_gradients(networks, transposed, examples, np.array([0]), work, gradient)
    edges = np.cumsum([0, FEATURES + 1, WIDTH + 1, WIDTH + 1]) * WIDTH
    for order, layer in np.ndindex(3, 3):
        part, step = (order, slice(*edges[layer : layer + 2])), np.zeros_like(parameters)
        # Small, to cross few kinks; with the gradient's signs, to stand above rounding.
        step[part] = 5e-5 * np.sign(gradient[part]) * random.random(len(step[part]))
        up, down = (
            nats_of(networks._replace(parameters=moved), examples, work)
            for moved in (parameters + step, parameters - step)
        )
        assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=0.02)
