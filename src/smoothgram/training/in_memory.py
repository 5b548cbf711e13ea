"""Counts in memory, with the methods that training calls on any counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from smoothgram.backoff.table import Table
from smoothgram.counts.counter import count_ngrams
from smoothgram.counts.statistics import Totals, totals_of
from smoothgram.counts.table import Counts
from smoothgram.rows.search import rows_ending_at
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.files import FileName, open_output
from smoothgram.runtime.threads import thread_count
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Smoother
from smoothgram.text.recipe import Recipe
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.training import validation
from smoothgram.training.pruning import keep_by_count

if TYPE_CHECKING:
    from smoothgram.smoothing.held_out import HeldOut
    from smoothgram.smoothing.learned.examples import Examples
    from smoothgram.smoothing.learned.network import Networks
    from smoothgram.training.shards.sharded import ShardedCounts


@dataclass(frozen=True, repr=False)
class InMemoryCounts:
    """The n-grams of some text. `train(counts=...)` takes it."""

    counts: Counts
    recipe: Recipe
    tokens: Array | None  # as in `TrainingText`, if the counts came from text
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def order(self) -> int:
        return self.counts.order

    @property
    def ngrams(self) -> tuple[int, ...]:
        """How many distinct n-grams each order has."""
        return tuple(int(np.count_nonzero(rows.counts)) for rows in self.counts.orders)

    def save(self, path: FileName, *, threads: int | None = None) -> None:
        """Write SRILM's text format."""
        from smoothgram.formats import count_files

        with open_output(path) as stream:
            count_files.write(stream, self.counts, thread_count(threads))

    @property
    def vocabulary(self) -> Vocabulary:
        return self.counts.vocabulary

    @property
    def has_text(self) -> bool:
        return self.tokens is not None

    @property
    def size(self) -> int:
        """In tokens."""
        return int(self.counts.orders[0].counts.sum()) if self.tokens is None else len(self.tokens)

    @property
    def unigrams(self) -> Counts:
        return Counts(self.vocabulary, self.counts.orders[:1])

    def totals(self, threads: int) -> list[Totals]:
        """Of each order. They are kept, so that their counts_of_counts are worked out once."""
        if not self._totals:
            orders = range(1, self.order + 1)
            self._totals.extend([totals_of(self.counts, order, threads) for order in orders])
        return self._totals

    @cached_property
    def _totals(self) -> list[Totals]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        """Without the totals, whose closures cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_totals"}

    def set_aside(self, runs: Array, threads: int) -> tuple["InMemoryCounts", Array] | None:
        """The counts of the text without these runs, and their tokens; None if either is empty."""
        assert self.tokens is not None
        if not (parts := validation.set_aside(self.tokens, self.vocabulary, runs)):
            return None
        rest, held = parts
        return self.recounted(rest, threads), held

    def held_out(self, tokens: Array, thresholds: Sequence[int], threads: int) -> "HeldOut":
        """What tuning on these tokens needs."""
        from smoothgram.smoothing.held_out import HeldOut, reduce_orders

        keep = keep_by_count(self.counts, thresholds)
        parts = reduce_orders(self.counts, keep, tokens)
        return HeldOut(self.unigrams, keep[0], self.totals(threads), tokens, parts)

    def examples(self, tokens: Array, places: Array, threads: int) -> "Examples":
        """What learning from the tokens at `places`, in that order, needs."""
        from smoothgram.smoothing.learned.examples import assemble, pieces_of
        from smoothgram.smoothing.learned.features import traits_by_order

        found = rows_ending_at([rows.keys for rows in self.counts.orders], tokens)
        totals, numbers = self.totals(threads), np.arange(len(places))
        by_order = zip(traits_by_order(self.counts, totals, threads), found, strict=True)
        pieces = (
            piece
            for traits, (contexts, ngrams) in by_order
            for piece in pieces_of(traits, numbers, contexts[places], ngrams[places])
        )
        return assemble(pieces, len(places), self.order, totals[0].words, None)

    def table(
        self,
        smoother: Smoother,
        networks: "Networks | None",
        thresholds: Sequence[int],
        threads: int,
    ) -> Table:
        """The smoothed and pruned model. `networks` are those that `learned` fitted."""
        plans = map(smoother.plan, self.totals(threads))
        if networks:
            from smoothgram.smoothing.learned.features import traits_by_order
            from smoothgram.smoothing.learned.plans import learned_plan

            traits = traits_by_order(self.counts, self.totals(threads), threads)
            plans = map(partial(learned_plan, networks), traits)
        keep = keep_by_count(self.counts, thresholds)
        return driver.estimate(self.counts, smoother, plans, keep, threads)

    def up_to(self, order: int) -> "InMemoryCounts":
        return replace(self, counts=self.counts.up_to(order))

    def recounted(self, tokens: Array, threads: int) -> "InMemoryCounts":
        """Other tokens, over the same vocabulary."""
        document_frequencies = self.counts.orders[0].document_frequencies is not None
        counts = count_ngrams(
            tokens, self.counts.vocabulary, self.counts.order, threads, document_frequencies
        )
        return InMemoryCounts(counts, self.recipe, tokens)


AnyCounts: TypeAlias = "InMemoryCounts | ShardedCounts"
