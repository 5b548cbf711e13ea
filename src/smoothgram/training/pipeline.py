"""Training: read, count, smooth."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from smoothgram.backoff.encoder import Encoder
from smoothgram.formats.stored import StoredModel
from smoothgram.model import Model
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import thread_count
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Plan, Smoother
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.smoothing.learned.method import Learned
from smoothgram.smoothing.registry import smoother_from
from smoothgram.text.sources import Block, Corpus
from smoothgram.training.counted import Counted, CountSources, TextOptions, count_all
from smoothgram.training.pruning import keep_by_count, thresholds_for
from smoothgram.training.validation import hold_out, read_valid, valid_text


def train(
    corpus: Corpus | None = None,
    order: int | None = None,
    smoothing: str | Smoother = "kneser-ney",
    *,
    counts: CountSources = (),
    valid: Corpus | None = None,
    prune: str | int | Sequence[int] | None = None,
    size: int | None = None,
    tokenizer: FileName = "whitespace",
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
    threads: int | None = None,
) -> Model:
    """Train a model. The options are those of `smoothgram train`.

    A `str` or a `Path` is a file. Any other iterable holds `Path`s, sentences or token lists.
    `counts` are count files, or results of `count`, to add. The order is theirs, or else 5.
    """
    smoother = smoother_from(smoothing)
    thresholds_for(prune, order or MAX_ORDER)  # refuse a bad one before the work
    if size is not None and prune is not None:
        raise SmoothgramError("--size and --prune both choose n-grams; pass one of them")
    threads = thread_count(threads)
    options = TextOptions(
        vocab, min_count, max_vocab, closed_vocab, vocab_size, unk,
        tokenizer, lowercase, boundaries, encoding, bad_lines,
    )  # fmt: skip
    valid_blocks = None if valid is None else valid_text(valid, encoding)
    bursts = isinstance(smoother, Learned) or size is not None
    counted = count_all(corpus, counts, order, options, threads, bursts)
    if size is None:
        return smooth(
            counted, smoother, threads, valid_blocks, thresholds_for(prune, counted.order)
        )
    from smoothgram.training.sizing import check_size, shrink, without_echoes

    check_size(size, counted.counts.vocabulary)
    if isinstance(smoother, KneserNey) and sum(counted.ngrams) > size:
        counted = replace(counted, counts=without_echoes(counted.counts))
    return shrink(smooth(counted, smoother, threads, valid_blocks), counted.counts, size, threads)


def smooth(
    counted: Counted,
    smoother: Smoother,
    threads: int,
    valid: list[Block] | None = None,
    thresholds: Sequence[int] = (),
) -> Model:
    """The second half of training. `thresholds` prune by count."""
    counts, tokens = counted.counts, None
    if valid is not None:
        tokens = read_valid(Encoder(counts.vocabulary, counted.recipe, counts.order), valid)
    if not isinstance(smoother, Learned) and (valid is not None or smoother.needs_held_out):
        smoother = _tuned(counted, smoother, tokens, thresholds, threads)
    first_plans = driver.plans_for(counts, smoother, threads)
    history = {
        "smoothing": str(smoother),
        **counted.history,
        "parameters": [plan.parameters for plan in first_plans],
        "warnings": driver.report_warnings(first_plans),
    }
    plans: Iterable[Plan] = first_plans
    if isinstance(smoother, Learned):
        from smoothgram.training.learning import learn

        plans, outcome = learn(counted, smoother, tokens, threads)
        history |= outcome
    table = driver.estimate(counts, smoother, plans, keep_by_count(counts, thresholds), threads)
    return Model(StoredModel(table, counted.recipe, history))


def _tuned(
    counted: Counted,
    smoother: Smoother,
    tokens: Array | None,
    thresholds: Sequence[int],
    threads: int,
) -> Smoother:
    from smoothgram.smoothing.tuning import tune

    if tokens is None:
        if counted.tokens is None:
            raise SmoothgramError(
                f"{smoother} needs held-out text, which counts lack; pass --valid"
            )
        parts = hold_out(counted.tokens, counted.counts.vocabulary)
        if parts is None:
            notice(f"{smoother} is not tuned: the text is too short to hold any out; pass --valid")
            return smoother
        counted, tokens = counted.recounted(parts[0], threads), parts[1]
        notice(
            f"{smoother} needs held-out text, so {len(tokens):,} training tokens were held out to "
            "tune it, and then counted too; --valid TEXT supplies other text"
        )
    keep = keep_by_count(counted.counts, thresholds)
    tuned = tune(counted.counts, smoother, keep, tokens, threads)
    notice(
        f"tuned to {tuned}" if tuned else f"{smoother} has no free parameter for --valid to tune"
    )
    return tuned or smoother
