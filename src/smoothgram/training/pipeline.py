"""Training: read, count, smooth."""

from collections.abc import Iterable, Sequence

from smoothgram.backoff.encoder import Encoder
from smoothgram.formats.stored import StoredModel
from smoothgram.model import Model
from smoothgram.rows.keys import check_order
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import thread_count
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Smoother
from smoothgram.smoothing.registry import smoother_from
from smoothgram.text.sources import Block, Corpus
from smoothgram.training.counted import Counted, TextOptions, count_text
from smoothgram.training.pruning import keep_by_count, thresholds_for
from smoothgram.training.validation import hold_out, read_valid, valid_text


def train(
    corpus: Corpus,
    order: int = 5,
    smoothing: str | Smoother = "kneser-ney",
    *,
    valid: Corpus | None = None,
    prune: str | int | Sequence[int] | None = None,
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
    """
    check_order(order)
    smoother, thresholds = smoother_from(smoothing), thresholds_for(prune, order)
    threads = thread_count(threads)
    options = TextOptions(
        vocab, min_count, max_vocab, closed_vocab, vocab_size, unk,
        tokenizer, lowercase, boundaries, encoding, bad_lines,
    )  # fmt: skip
    valid_blocks = None if valid is None else valid_text(valid, encoding)
    counted = count_text(corpus, order, options, threads)
    return smooth(counted, smoother, threads, valid_blocks, thresholds)


def smooth(
    counted: Counted,
    smoother: Smoother,
    threads: int,
    valid: list[Block] | None = None,
    thresholds: Sequence[int] = (),
) -> Model:
    """The second half of training. `thresholds` prune by count."""
    counts = counted.counts
    if valid is not None or smoother.needs_held_out:
        smoother = _tuned(counted, smoother, valid, thresholds, threads)
    plans = driver.plans_for(counts, smoother, threads)
    history = {
        "smoothing": str(smoother),
        **counted.history,
        "parameters": [plan.parameters for plan in plans],
        "warnings": driver.report_warnings(plans),
    }
    table = driver.estimate(counts, smoother, plans, keep_by_count(counts, thresholds), threads)
    return Model(StoredModel(table, counted.recipe, history))


def _tuned(
    counted: Counted,
    smoother: Smoother,
    valid: list[Block] | None,
    thresholds: Sequence[int],
    threads: int,
) -> Smoother:
    from smoothgram.smoothing.tuning import tune

    vocabulary = counted.counts.vocabulary
    if valid is not None:
        tokens = read_valid(Encoder(vocabulary, counted.recipe, counted.counts.order), valid)
    elif counted.tokens is None:
        raise SmoothgramError(f"{smoother} needs held-out text, and counts have none; pass --valid")
    elif parts := hold_out(counted.tokens, vocabulary):
        counted, tokens = counted.recounted(parts[0], threads), parts[1]
        notice(
            f"{smoother} needs held-out text, so {len(tokens):,} training tokens were held out to "
            "tune it, and then counted too; --valid TEXT supplies other text"
        )
    else:
        notice(f"{smoother} is not tuned: the text is too short to hold any out; pass --valid")
        return smoother
    keep = keep_by_count(counted.counts, thresholds)
    tuned = tune(counted.counts, smoother, keep, tokens, threads)
    notice(
        f"tuned to {tuned}" if tuned else f"{smoother} has no free parameter for --valid to tune"
    )
    return tuned or smoother
