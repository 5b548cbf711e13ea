"""Features of a bigram: how plausible the class models find it, were it not for its own count."""

from collections.abc import Iterator

import numpy as np

from smoothgram.counts.bigram_graph import BigramGraph, owners_of
from smoothgram.counts.subtree import Bigrams
from smoothgram.rows.keys import make_keys
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing.learned.class_bigrams import ClassBigrams, frequent_bigrams
from smoothgram.smoothing.learned.feature_bytes import FLAG, at_least_one, log, store_features

_SIZES = (50, 200)  # of the clusterings; few and small, since every fold needs its own


def class_features(bigrams: Bigrams, words: int, seed: int) -> tuple[Array, Array]:
    """The sorted keys of the bigrams whose words have classes, and a group of features for each.

    Classes fitted on held-out text would give it away, so these come from `bigrams` alone.
    """
    graph = frequent_bigrams(bigrams, words)
    groups = np.zeros(len(graph.successors.ranks), np.int64)
    store_features(groups, _features(graph, seed))
    ids, (starts, seconds, _) = graph.words.astype(np.uint32), graph.successors
    keys = make_keys(ids[owners_of(starts)], ids[seconds])
    del graph, seconds
    groups = groups[keys.argsort(kind="stable")]  # which is quick on sorted runs
    keys.sort(kind="stable")
    return keys, groups


def _features(graph: BigramGraph, seed: int) -> Iterator[Array]:
    """One at a time, and in float32, to save memory."""
    ratios = ClassBigrams(graph, _SIZES, seed, 1).seen_ratios(left_out=1)
    yield from map(log, ratios.T)
    ratios = (ratios[:, 1] + ratios[:, 2]) / 2
    starts, seconds, _ = graph.successors
    firsts, successors = owners_of(starts), at_least_one(np.diff(starts))
    shares = np.diff(graph.predecessors.starts) / max(len(seconds), 1)
    probabilities = ratios * shares.astype(np.float32)[seconds]
    yield log(probabilities * 2**12) >> 1
    yield log(probabilities * successors[firsts])
    # Of the context: how much of the class models' mass was seen, and how plausible that was.
    yield log(np.bincount(firsts, probabilities, len(successors)))[firsts]
    typical = np.bincount(firsts, log(ratios), len(successors)) / successors
    yield (2 * typical).astype(np.int32)[firsts]
    yield np.full(len(seconds), FLAG)
