"""Word classes, and the `cluster` command."""

import json
import math
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import plain
import pytest

import smoothgram
from smoothgram.counts import bigram_graph, classes
from smoothgram.training.count_corpus import TextOptions, count_text

KINDS = [[f"{kind}{number}" for number in range(8)] for kind in ("det", "noun", "verb")]
# Its words often follow themselves, which the algorithm must treat apart.
TEXT = plain.random_lines(3, 300, words=30)


def grammatical(sentences):
    choose = random.Random(0).choice
    return [" ".join(choose(KINDS[kind]) for kind in (0, 1, 2, 0, 1)) for _ in range(sentences)]


def log_likelihood(lines, class_of):
    """Under the class bigram model p(d|c) p(w|d), with maximum likelihood estimates."""
    pairs = Counter(pair for line in lines for pair in pairwise(["<s>", *line.split(), "</s>"]))
    both, first, second, words = Counter(), Counter(), Counter(), Counter()
    for (v, w), count in pairs.items():
        both[class_of[v], class_of[w]] += count
        first[class_of[v]] += count
        second[class_of[w]] += count
        words[w] += count
    return sum(
        count * math.log(both[c, d] / first[c] * words[w] / second[d])
        for (v, w), count in pairs.items()
        for c, d in [(class_of[v], class_of[w])]
    )


def test_it_finds_the_parts_of_speech():
    found = smoothgram.cluster(grammatical(400), 6)
    assert sorted({found[word] for word in kind}.pop() for kind in KINDS) == [3, 4, 5]
    assert all(len({found[word] for word in kind}) == 1 for kind in KINDS)
    assert [found[word] for word in ("<unk>", "<s>", "</s>")] == [0, 1, 2]


def test_no_round_lowers_the_likelihood_and_it_ends_at_a_local_maximum(monkeypatch):
    likelihoods = []
    for rounds in (0, 1, 2, 3, 30):
        monkeypatch.setattr(classes, "ROUNDS", (1,) * rounds)
        found = dict(smoothgram.cluster(TEXT, 9))
        likelihoods.append(log_likelihood(TEXT, found))
    assert likelihoods == sorted(likelihoods) and likelihoods[0] < likelihoods[1] - 20
    words = [word for word, number in found.items() if number > 2]
    moved = (found | {word: number} for word in words for number in range(3, 9))
    # The rough logarithm can overlook a small gain.
    assert max(log_likelihood(TEXT, other) for other in moved) < likelihoods[-1] + 0.5


def test_the_seed_alone_decides_the_classes():
    store = count_text(TEXT, 2, TextOptions(), 1)

    def found(seed, threads, bigrams=store.bigrams):
        return np.array(classes.word_classes(bigrams, store.vocabulary.size, [9, 9], seed, threads))

    def by_first_word_backwards():
        for batch in store.bigrams():
            for word in np.unique(batch[0])[::-1]:
                yield tuple(column[batch[0] == word] for column in batch)

    assert (found(0, 1) == found(0, 3)).all()
    assert (found(0, 1) == found(0, 1, by_first_word_backwards)).all()
    assert (found(0, 1) != found(1, 1)).any() and (found(0, 1)[0] != found(0, 1)[1]).any()


def test_counts_past_32_bits_are_scaled_down():
    store = count_text(grammatical(400), 2, TextOptions(), 1)

    def huge():
        return [(v, w, counts.astype(np.int64) << 30) for v, w, counts in store.bigrams()]

    (found,) = classes.word_classes(huge, store.vocabulary.size, [6], 0, 1)
    by_kind = [set(found[store.vocabulary.ids(kind)].tolist()) for kind in KINDS]
    assert sorted(map(sorted, by_kind)) == [[3], [4], [5]]


def test_a_bounded_graph_keeps_the_most_frequent_words():
    store = count_text(["a a a a b a b c"], 2, TextOptions(), 1)
    graph = bigram_graph.bigram_graph(store.bigrams, store.vocabulary.size, limits=(99, 5))
    assert [store.vocabulary.words[word] for word in graph.words[3:]] == ["a", "b"]
    assert graph.predecessors.ranks.tolist() == [1, 3, 4, 3]  # <s>, a and b before a; a before b
    assert graph.predecessors.counts.tolist() == [1, 3, 1, 2]


def test_the_command_writes_a_word_and_its_class_on_each_line(run, write):
    lines = ["A x", "a Y", "a x", "the x", "the y", "a x rare"]
    rows = write("rows.jsonl", "".join(json.dumps({"body": line}) + "\n" for line in lines))
    options = "--classes 5 --field body --lowercase --min-count 2 -o -"
    written = [line.split("\t") for line in run("cluster", rows, *options.split()).out.splitlines()]
    assert [number for _, number in written] == list("0123344")
    assert " ".join(word for word, _ in written[3:]) in ("a the x y", "x y a the")


def test_few_words_and_no_markers():
    assert set(smoothgram.cluster(["a"], boundaries=False, closed_vocab=True)) == {"a"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--classes 3 -o out", "--classes must be from 4 to 4096"),
        ("--classes 5000 -o out", "--classes must be from 4 to 4096"),
        ("--seed -1 -o out", "--seed cannot be negative"),
        ("-o text", "text"),
    ],
)
def test_bad_options_are_refused(run, write, options, message):
    text = write("text", "a b\n")
    run("cluster", "text", *options.split(), fails=message)
    assert text.read_text() == "a b\n"
