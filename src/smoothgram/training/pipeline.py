"""Training: read, count, smooth."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Unpack, cast

import xxhash

from smoothgram.formats.model_files import format_for
from smoothgram.formats.stored import StoredModel
from smoothgram.lm.encoder import Encoder
from smoothgram.model import Model
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.files import FileName, check_output
from smoothgram.runtime.limits import Limits
from smoothgram.runtime.numbers import optional_whole_number
from smoothgram.runtime.threads import thread_count
from smoothgram.smoothing.base import CountStore, Fitted, Smoother
from smoothgram.smoothing.registry import DEFAULT_METHOD, smoother_from
from smoothgram.text.file_parts import files_of
from smoothgram.text.sources import Block, Corpus
from smoothgram.training.budget import counted_within
from smoothgram.training.count_corpus import (
    DEFAULT_ORDER,
    CountSources,
    TextOptions,
    count_all,
    listed,
)
from smoothgram.training.in_memory import InMemoryCounts
from smoothgram.training.keywords import TextKeywords, TrainKeywords, spelled_out
from smoothgram.training.pruning import thresholds_for
from smoothgram.training.validation import read_valid, valid_text


@spelled_out(TextOptions)
def train(
    corpus: Corpus | None = None,
    order: int | None = None,
    smoothing: str | Smoother = DEFAULT_METHOD,
    *,
    counts: CountSources = (),
    valid: Corpus | None = None,
    prune: str | int | Sequence[int] | None = None,
    size: int | None = None,
    threads: int | None = None,
    output: FileName | Callable[[Model], object] | None = None,
    **options: Unpack[TrainKeywords],
) -> Model:
    """Train a model. The options are those of `smoothgram train`.

    The corpus is a file, a folder, a table, or an iterable of `Path`s, strings, token lists or
    rows. `field` names the text's column, there and in `valid`.
    `counts` are count files, or results of `count`, to add. The order is theirs, or else 5.
    `cluster` is a Dask scheduler's address, "local", or a `distributed.Client`.
    `output` is a file to save the model in, or a function that saves it. Unlike a later `save`,
    that is part of the run: a cluster's workers write it, and a killed run resumes at it.
    """
    smoother, threads = smoother_from(smoothing), thread_count(threads)
    order, size = optional_whole_number(order, "order"), optional_whole_number(size, "size")
    thresholds_for(prune, order or MAX_ORDER)  # refuse a bad one before the work
    if size is not None and prune is not None:
        raise SmoothgramError(
            f"{option('size')} and {option('prune')} both choose n-grams; pass one of them"
        )
    limits, text = _grouped(options)
    save = _saver(output, corpus, threads)
    valid_blocks = None if valid is None else valid_text(valid, text.encoding, text.field)
    sources, needs = listed(counts), smoother.needs(has_valid=valid is not None)
    in_memory_only = {
        option("size"): size is not None,
        option("counts"): bool(sources),
        f"{option('valid')} with " * needs.tuning + smoother.name: needs.in_memory,
    }
    needs_memory = next((name for name, is_given in in_memory_only.items() if is_given), None)
    if needs_memory and limits.are_given:
        raise SmoothgramError(
            f"{needs_memory} works in memory only; drop it, or {option('memory')} and "
            f"{option('cluster')}"
        )
    counting: AbstractContextManager[CountStore]
    if needs_memory or corpus is None:
        with_frequencies = needs.document_frequencies or size is not None
        counted = count_all(corpus, sources, order, text, threads, with_frequencies)
        if size is not None:
            return save(_smooth_to_size(counted, smoother, size, valid_blocks, threads))
        counting = nullcontext(counted)
    else:
        order = DEFAULT_ORDER if order is None else order
        purpose = _purpose(smoother, thresholds_for(prune, order), valid_blocks)
        counting = counted_within(limits, corpus, order, text, needs, threads, purpose)
    with counting as store:
        model = smooth(store, smoother, threads, valid_blocks, thresholds_for(prune, store.order))
        return save(Model(replace(model.stored, temp=limits.spill_folder())))


def _saver(
    output: FileName | Callable[[Model], object] | None, corpus: Corpus | None, threads: int
) -> Callable[[Model], Model]:
    """A function that saves the model and returns it. A bad file name is refused now."""
    if output is not None and not callable(output):
        format_for(output, None)
        files = None if corpus is None else files_of(corpus)
        check_output(output, *(file.path for file in files or ()))
        output = partial(Model.save, path=output, threads=threads)

    def save(model: Model) -> Model:
        if output is not None:
            output(model)
        return model

    return save


def _purpose(smoother: Smoother, thresholds: Sequence[int], valid: list[Block] | None) -> object:
    """As `counted_within` takes it. A user's own smoother may change unnoticed, so it has none."""
    if not type(smoother).__module__.startswith("smoothgram."):
        return None
    held_out = xxhash.xxh3_128()
    for block in valid or ():
        held_out.update(pickle.dumps((block.data, block.document_starts, block.tokenized)))
    return smoother, thresholds, held_out.hexdigest()


def _grouped(options: TrainKeywords) -> tuple[Limits, TextOptions]:
    limits = Limits.parse(
        options.pop("memory", None), options.pop("temp", None), options.pop("cluster", None)
    )
    return limits, TextOptions(**cast(TextKeywords, options))


def smooth(
    counts: CountStore,
    smoother: Smoother,
    threads: int,
    valid: list[Block] | None = None,
    thresholds: Sequence[int] = (),
) -> Model:
    """The second half of training. `thresholds` prune by count."""
    fitted = _fit(counts, smoother, threads, valid, thresholds)
    return Model(StoredModel(fitted.lm, counts.recipe, fitted.metadata))


def _smooth_to_size(
    counted: InMemoryCounts, smoother: Smoother, size: int, valid: list[Block] | None, threads: int
) -> Model:
    from smoothgram.editing.pruning import room_above_unigrams
    from smoothgram.training.sizing import shrink

    room_above_unigrams(size, counted.vocabulary)  # refuse a size too small before the work
    if sum(counted.ngrams) > size:
        counted = replace(counted, counts=smoother.counts_to_shrink(counted.counts))
    fitted = _fit(counted, smoother, threads, valid, ())
    whole = Model(StoredModel(fitted.lm, counted.recipe, fitted.metadata))
    return shrink(whole, counted.counts, size, fitted.singleton_trust, threads)


def _fit(
    counts: CountStore,
    smoother: Smoother,
    threads: int,
    valid: list[Block] | None,
    thresholds: Sequence[int],
) -> Fitted:
    tokens = None
    if valid is not None:
        tokens = read_valid(Encoder(counts.vocabulary, counts.recipe, counts.order), valid)
    if smoother.needs(has_valid=valid is not None).tuning:
        from smoothgram.training.tuning import tuned

        smoother = tuned(smoother, counts, tokens, thresholds, threads)
    fitted = smoother.fit(counts, tokens, thresholds, threads)
    metadata = {"smoothing": str(smoother), **counts.metadata, **fitted.metadata}
    return fitted._replace(metadata=metadata)
