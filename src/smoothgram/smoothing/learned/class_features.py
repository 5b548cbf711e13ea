"""Features of a bigram: how plausible the class models find it, were it not for its own count."""

import numpy as np

from smoothgram.counts.bigram_graph import owners_of
from smoothgram.counts.subtree import Bigrams
from smoothgram.rows.keys import make_keys
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing.learned.class_bigrams import ClassBigrams, frequent_bigrams
from smoothgram.smoothing.learned.feature_bytes import FLAG, log, store_features

_SIZES = (50, 200)  # of the clusterings; few and small, since every fold needs its own


def class_features(bigrams: Bigrams, words: int, seed: int) -> tuple[Array, Array]:
    """The sorted keys of the bigrams whose words have classes, and a group of features for each.

    Classes fitted on held-out text would give it away, so these come from `bigrams` alone.
    """
    graph = frequent_bigrams(bigrams, words)
    starts, seconds, _ = graph.successors
    firsts, successors = owners_of(starts), np.diff(starts)
    ratios = ClassBigrams(graph, _SIZES, seed, 1).seen_ratios(left_out=1)
    mean = (ratios[:, 1] + ratios[:, 2]) / 2
    shares = np.diff(graph.predecessors.starts)[seconds] / max(len(seconds), 1)
    probabilities = mean * shares
    covered = np.bincount(firsts, probabilities, len(successors))
    typical = np.bincount(firsts, log(mean), len(successors)) / np.maximum(successors, 1)
    groups = np.zeros(len(seconds), np.int64)
    store_features(
        groups,
        (
            *map(log, ratios.T),
            log(probabilities * 2**12) >> 1,
            log(probabilities * successors[firsts]),
            log(covered)[firsts],
            2 * typical[firsts],
            np.full(len(seconds), FLAG),
        ),
    )
    keys = make_keys(graph.words[firsts], graph.words[seconds])
    by_key = keys.argsort(kind="stable")  # which is quick on sorted runs
    return keys[by_key], groups[by_key]
