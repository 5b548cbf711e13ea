"""Smooth the unigrams, which everything else backs off to."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import OrderColumns
from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.listing import shared_with_padding
from smoothgram.counts.table import Counts
from smoothgram.lm.logarithm import store_log10
from smoothgram.rows.keys import new_positions
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.threads import slices
from smoothgram.smoothing import driver
from smoothgram.smoothing.learned.features import OrderFeatures, unigram_traits
from smoothgram.smoothing.learned.plans import learned_plan
from smoothgram.smoothing.learned.word_features import word_packs
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import END
from smoothgram.training.pruning import keep_by_count
from smoothgram.training.shards import workspace
from smoothgram.training.shards.estimating import Below, Method, write_column, write_traits
from smoothgram.training.shards.tree import NOBODY, Job


class Root(NamedTuple):
    method: Method  # with the files that the other nodes need
    below: Below
    columns: OrderColumns  # the words and their log10s
    owners: Spool  # of each word as a context
    new_ids: Array | None  # where words were pruned
    vocabulary: Vocabulary
    fallback: Fallback


def root_traits(
    job: Job, method: Method, unigrams: Counts, bigrams: list[Path]
) -> tuple[Method, OrderFeatures, Below]:
    packs = word_packs(unigrams, lambda: map(workspace.load, bigrams))
    traits, state = unigram_traits(unigrams, method.totals[0], packs)
    method = replace(method, word_packs=write_column(job, packs))
    return method, traits, Below(traits=write_traits(job, state))


def estimate_root(
    job: Job, method: Method, unigrams: Counts, bigrams: list[Path], folder: Path
) -> Root:
    smoother, rows = method.smoother, unigrams.orders[0]
    keep = keep_by_count(unigrams, method.thresholds)[0]
    plan, below = smoother.plan(method.totals[0]), Below()
    if networks := method.networks:
        method, traits, below = root_traits(job, method, unigrams, bigrams)
        plan = learned_plan(networks, traits)
    base = driver.base_distribution(smoother, unigrams.vocabulary, rows.counts, keep)
    probabilities = driver.estimate_unigrams(rows, smoother, plan, base, keep)
    below = below._replace(probabilities=write_column(job, probabilities))
    vocabulary, fallback = driver.final_words(smoother, unigrams.vocabulary, base, keep)
    base_path = write_column(job, base) if smoother.fixed_fallback else None
    method = replace(method, base=base_path, padding=vocabulary.padding)

    columns, owners = OrderColumns.empty(folder), Spool(np.int32, folder)
    for run in slices(job.words):
        words = rows.keys[run] if keep is None else rows.keys[run][keep[run]]
        log10s = shared_with_padding(store_log10(probabilities[words]), words, vocabulary.padding)
        columns.words.append(len(columns.words) + np.arange(len(words)))
        columns.log10s.append(log10s)
        # <unk> and <s> are kept however rare, but the nodes drop them as contexts.
        is_context = (rows.counts[words] > max(method.thresholds[:1], default=0)) & (words != END)
        owners.append(np.where(is_context, method.router.of_words(words), NOBODY))
    new_ids = None if keep is None else new_positions(keep)
    return Root(method, below, columns, owners, new_ids, vocabulary, fallback)
