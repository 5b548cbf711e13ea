"""Training: read, count, smooth."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from smoothgram.formats.stored import StoredModel
from smoothgram.lm.encoder import Encoder
from smoothgram.model import Model
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName
from smoothgram.runtime.memory import parse_size
from smoothgram.runtime.messages import notice
from smoothgram.runtime.numbers import optional_whole_number
from smoothgram.runtime.threads import thread_count
from smoothgram.runtime.workers import Cluster
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Smoother
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.smoothing.learned.method import Learned
from smoothgram.smoothing.registry import smoother_from
from smoothgram.text.recipe import Tokenizer
from smoothgram.text.sources import Block, Corpus
from smoothgram.training.budget import Limits, counted_within, memory_cost_of
from smoothgram.training.count_corpus import (
    DEFAULT_ORDER,
    CountSources,
    TextOptions,
    count_all,
    listed,
)
from smoothgram.training.in_memory import AnyCounts, InMemoryCounts
from smoothgram.training.pruning import thresholds_for
from smoothgram.training.validation import read_valid, tenth_of, valid_text


def train(
    corpus: Corpus | None = None,
    order: int | None = None,
    smoothing: str | Smoother = "kneser-ney",
    *,
    field: str | None = None,
    counts: CountSources = (),
    valid: Corpus | None = None,
    prune: str | int | Sequence[int] | None = None,
    size: int | None = None,
    tokenizer: Tokenizer = "whitespace",
    lowercase: bool = False,
    boundaries: bool = True,
    vocab: FileName | Iterable[str] | None = None,
    min_count: int = 1,
    max_vocab: int | None = None,
    closed_vocab: bool = False,
    vocab_size: int | None = None,
    unk: str = "<unk>",
    encoding: str = "utf-8",
    bad_lines: str = "error",
    memory: str | int | None = None,
    temp: FileName | None = None,
    cluster: Cluster | None = None,
    threads: int | None = None,
) -> Model:
    """Train a model. The options are those of `smoothgram train`.

    The corpus is a file, a folder, a table, or an iterable of `Path`s, strings, token lists or
    rows. `field` names the text's column, there and in `valid`.
    `counts` are count files, or results of `count`, to add. The order is theirs, or else 5.
    `cluster` is a Dask scheduler's address, "local", or a `distributed.Client`.
    """
    smoother = smoother_from(smoothing)
    order, size = optional_whole_number(order, "order"), optional_whole_number(size, "size")
    thresholds_for(prune, order or MAX_ORDER)  # refuse a bad one before the work
    if size is not None and prune is not None:
        raise SmoothgramError("--size and --prune both choose n-grams; pass one of them")
    threads = thread_count(threads)
    options = TextOptions(
        vocab=vocab,
        min_count=min_count,
        max_vocab=max_vocab,
        closed_vocab=closed_vocab,
        vocab_size=vocab_size,
        unk=unk,
        tokenizer=tokenizer,
        lowercase=lowercase,
        boundaries=boundaries,
        encoding=encoding,
        bad_lines=bad_lines,
        field=field,
    )
    valid_blocks = None if valid is None else valid_text(valid, encoding, field)
    limits = Limits(None if memory is None else parse_size(memory), temp, cluster)
    sources = listed(counts)
    is_tuned = valid is not None or smoother.needs_held_out
    in_memory_only = {
        "--size": size is not None,
        "--counts": bool(sources),
        f"--valid with {smoother.name}": is_tuned and bool(smoother.candidates()),
    }
    needs_memory = next((name for name, is_given in in_memory_only.items() if is_given), None)
    if needs_memory and limits.are_given:
        raise SmoothgramError(
            f"{needs_memory} works in memory only; drop it, or --memory and --cluster"
        )
    counting: AbstractContextManager[AnyCounts]
    if needs_memory or corpus is None:
        document_frequencies = isinstance(smoother, Learned) or size is not None
        counting = nullcontext(
            count_all(corpus, sources, order, options, threads, document_frequencies)
        )
    else:
        order = DEFAULT_ORDER if order is None else order
        memory_cost = memory_cost_of(smoother, is_tuned)
        counting = counted_within(limits, corpus, order, options, memory_cost, threads)
    with counting as counted:
        if size is not None and isinstance(counted, InMemoryCounts):
            return _smooth_to_size(counted, smoother, size, valid_blocks, threads)
        thresholds = thresholds_for(prune, counted.order)
        return smooth(counted, smoother, threads, valid_blocks, thresholds)


def _smooth_to_size(
    counted: InMemoryCounts, smoother: Smoother, size: int, valid: list[Block] | None, threads: int
) -> Model:
    from smoothgram.editing.pruning import room_above_unigrams
    from smoothgram.training.sizing import shrink, without_echoes

    room_above_unigrams(size, counted.vocabulary)  # refuse a size too small before the work
    if isinstance(smoother, KneserNey) and sum(counted.ngrams) > size:
        counted = replace(counted, counts=without_echoes(counted.counts))
    return shrink(smooth(counted, smoother, threads, valid), counted.counts, size, threads)


def smooth(
    counted: AnyCounts,
    smoother: Smoother,
    threads: int,
    valid: list[Block] | None = None,
    thresholds: Sequence[int] = (),
) -> Model:
    """The second half of training. `thresholds` prune by count."""
    tokens, networks = None, None
    if valid is not None:
        tokens = read_valid(Encoder(counted.vocabulary, counted.recipe, counted.order), valid)
    if not isinstance(smoother, Learned) and (valid is not None or smoother.needs_held_out):
        smoother = _tuned(counted, smoother, tokens, thresholds, threads)
    plans = [smoother.plan(totals) for totals in counted.totals(threads)]
    metadata = {
        "smoothing": str(smoother),
        **counted.metadata,
        "parameters": [plan.parameters for plan in plans],
        "warnings": driver.report_warnings(plans),
    }
    if isinstance(smoother, Learned):
        from smoothgram.training.learning import learn, outcome

        fit = learn(counted, smoother, tokens, threads)
        metadata |= outcome(fit)
        networks = fit.networks if fit else None
    table = counted.table(smoother, networks, thresholds, threads)
    return Model(StoredModel(table, counted.recipe, metadata))


def _tuned(
    counted: AnyCounts,
    smoother: Smoother,
    tokens: Array | None,
    thresholds: Sequence[int],
    threads: int,
) -> Smoother:
    from smoothgram.training.tuning import tune

    if tokens is None:
        if not counted.has_text:
            raise SmoothgramError(
                f"{smoother} needs held-out text, which counts lack; pass --valid"
            )
        parts = counted.set_aside(tenth_of(counted.size), threads)
        if parts is None:
            notice(f"{smoother} is not tuned: the text is too short to hold any out; pass --valid")
            return smoother
        counted, tokens = parts
        notice(
            f"{smoother} needs held-out text, so {len(tokens):,} training tokens were held out to "
            "tune it, and then counted too; --valid TEXT supplies other text"
        )
    tuned = tune(counted, smoother, thresholds, tokens, threads)
    notice(
        f"tuned to {tuned}" if tuned else f"{smoother} has no free parameter for --valid to tune"
    )
    return tuned or smoother
