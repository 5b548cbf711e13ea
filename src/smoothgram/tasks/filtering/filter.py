"""The whole job: find the files, check the fit, settle the band, and write."""

import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any

import numpy as np
import xxhash

from smoothgram.evaluation.entropy import require_probabilities
from smoothgram.model import Model, load
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.files import FileName
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.threads import thread_count
from smoothgram.runtime.workers import Cluster, Workers, task_folder, workers_on
from smoothgram.tasks.filtering.documents import Documents, JsonLines, Parsed
from smoothgram.tasks.filtering.files import RECORDS, Band, Pair, Run
from smoothgram.tasks.filtering.quantiles import at_rank
from smoothgram.tasks.filtering.scoring import check_fit
from smoothgram.tasks.filtering.summary import Filtering, Tally
from smoothgram.tasks.named_models import ModelLike, named_models
from smoothgram.version import __version__

MOST_OOVS = 0.4
_SAMPLED_FILES, _SAMPLED_DOCUMENTS = 8, 200


def filter(
    model: ModelLike,
    documents: FileName | Iterable[FileName],
    output: FileName,
    *,
    field: str = "text",
    keep: str | Sequence[float] | None = None,
    min_perplexity: float | None = None,
    max_perplexity: float | None = None,
    against: ModelLike | None = None,
    max_oov_rate: float = MOST_OOVS,
    cluster: Cluster | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    **load_options: Any,
) -> Filtering:
    """Copy files or folders of documents into the folder `output`, with their perplexity added.

    `keep` is two quantiles, of the perplexity or of the cross-entropy difference `against`.
    """
    threads, folder = thread_count(threads), Path(output).resolve()
    if os.fspath(output) == "-" or (folder.exists() and not folder.is_dir()):
        raise SmoothgramError(f"{output} is not a folder; filter writes a file for each input")
    quantiles, limits = _quantiles(keep), _limits(min_perplexity, max_perplexity)
    pairs = _pairs([documents] if isinstance(documents, str | os.PathLike) else documents, folder)
    given = [model] if against is None else [model, against]
    models = tuple(own for _, own in named_models(given, threads=threads, **load_options))
    for own in models:
        require_probabilities(own.scorer, "has no perplexity to filter by")
    if models[-1].recipe != models[0].recipe:
        raise SmoothgramError("--against needs a model with the same recipe, or the tokens differ")
    share = 1 if cluster is not None else max(1, threads // len(pairs))
    run = Run(models, " ".join(map(_identity, models)), folder, field, encoding, share)
    if field in run.added:
        raise SmoothgramError(f"--field cannot be {field}, which is written")
    check_fit(models[0], _sample(run, pairs), max_oov_rate)
    with workers_on(cluster, threads) as workers, _staging(folder, pairs) as staging:
        band, tally, skipped = _filter_files(
            workers, replace(run, staging=staging), pairs, quantiles, limits
        )
    aside = os.fspath(Path(output, RECORDS, "broken"))
    if tally.broken:
        notice(
            f"broken records: {tally.broken:,}, in {aside}; the first is {tally.broken_places[0]}"
        )
    return Filtering(len(pairs), skipped, tally, run.added[-1], band.ranked, aside)


def _filter_files(
    workers: Workers,
    run: Run,
    pairs: list[Pair],
    quantiles: tuple[Fraction, Fraction] | None,
    limits: tuple[float, float] | None,
) -> tuple[Band, Tally, int]:
    """The band, the tally of all the files, and how many an earlier run had finished."""
    if workers.client is not None:  # unmapped on return, or Windows could not delete the copies
        run = replace(run, models=tuple(_mapped(own, run.staging) for own in run.models))
    if quantiles:
        _each(workers, run, run.store_scores, pairs, "Scoring")
    band = Band(limits, quantiles and _values_at(quantiles, run, pairs))
    earlier = [run.finished(band, pair) for pair in pairs]
    waiting = [pair for pair, found in zip(pairs, earlier, strict=True) if found is None]
    written = iter(_each(workers, run, partial(run.write, band), waiting, "Filtering"))
    tally = Tally()
    for found in earlier:
        tally.add(found or next(written))
    return band, tally, len(pairs) - len(waiting)


@contextmanager
def _staging(folder: Path, pairs: list[Pair]) -> Iterator[Path]:
    """Named after the files, so that a rerun clears what a killed run left, and only that."""
    records = folder / RECORDS
    records.mkdir(parents=True, exist_ok=True)
    prefix = f"run-{xxhash.xxh3_64_hexdigest(repr(pairs).encode())}-"
    for left in records.glob(f"{prefix}*"):
        shutil.rmtree(left, ignore_errors=True)
    with task_folder(records, prefix) as staging:
        try:
            yield staging
        except FileNotFoundError as error:
            raise SmoothgramError(
                f"a task cannot find {error.filename}; the documents, the model and the output "
                "folder must stay in place, and every worker must see them under the same paths"
            ) from None


def _each(
    workers: Workers, run: Run, work: Callable[[Pair], Any], pairs: list[Pair], doing: str
) -> list[Any]:
    results, sizes = [None] * len(pairs), [pair.source.stat().st_size for pair in pairs]
    with progress(doing, sum(sizes)) as advance:
        for at, result in workers.map(work, pairs, run.stop):
            results[at] = result
            advance(sizes[at])
    return results


def _quantiles(keep: str | Sequence[float] | None) -> tuple[Fraction, Fraction] | None:
    if keep is None:
        return None
    try:
        low, high = keep.split(":") if isinstance(keep, str) else map(str, keep)
        ends = Fraction(low or 0), Fraction(high or 1)
        if 0 <= ends[0] < ends[1] <= 1:
            return ends
    except (ValueError, ZeroDivisionError):
        pass
    raise SmoothgramError(
        f"--keep {quoted(str(keep))} is not two rising quantiles, such as 0.05:0.4"
    )


def _limits(low: float | None, high: float | None) -> tuple[float, float] | None:
    if low is None and high is None:
        return None
    ends = float(low or 0), math.inf if high is None else float(high)
    if not ends[0] <= ends[1]:
        raise SmoothgramError("--min-perplexity must not be above --max-perplexity")
    return ends


def _pairs(names: Iterable[FileName], folder: Path) -> list[Pair]:
    """Each file, and its path from the folder that all the names share."""
    paths = [Path(os.path.abspath(name)) for name in names]  # noqa: PTH100 (links keep their names)
    files: list[Path] = []
    for path in paths:
        if path.name == "-" or not (S_ISREG(mode := path.stat().st_mode) or S_ISDIR(mode)):
            raise SmoothgramError("filter reads files and folders, since it may read them twice")
        files += [path] if path.is_file() else _files_under(path, folder)
    if not files:
        raise SmoothgramError("there are no files to filter, outside the output folder")
    if len({path.anchor.lower() for path in paths}) > 1:
        raise SmoothgramError("the documents are on several drives; filter each drive's in turn")
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    pairs = [Pair(path, path.relative_to(root)) for path in dict.fromkeys(files)]
    sources = {_inode(pair.source) for pair in pairs}
    for output in (folder / pair.relative for pair in pairs):
        if output.exists() and _inode(output) in sources:
            raise SmoothgramError(f"{output} is also an input; write to another folder")
    return pairs


def _inode(path: Path) -> tuple[int, int]:
    """Unlike a resolved path, it is the same in any letter case, which macOS ignores."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _files_under(top: Path, output: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Names that start with . or _ are not data, as Spark and Arrow have it. Links are followed."""
    if (real := top.resolve()) in above or real.is_relative_to(output):
        return
    for path in sorted(top.iterdir()):
        if path.name.startswith((".", "_")):
            continue
        mode = path.stat().st_mode  # fails for a dangling link, whose documents would be missed
        if S_ISDIR(mode):
            yield from _files_under(path, output, (*above, real))
        elif S_ISREG(mode):
            yield path


def _sample(run: Run, pairs: list[Pair]) -> list[str]:
    texts = []
    for pair in pairs[:: max(1, len(pairs) // _SAMPLED_FILES)]:
        documents = run.documents(pair)
        with closing(documents.chunks()) as chunks:  # type: ignore[type-var]
            for parsed in map(documents.parse, islice(chunks, 1)):
                _refuse_misread(documents, parsed)
                texts += parsed.texts[:_SAMPLED_DOCUMENTS]
    return texts


def _refuse_misread(documents: Documents, start: Parsed) -> None:
    if len(start.broken) <= len(start.texts):
        return
    first = start.broken[0]
    if isinstance(documents, JsonLines) and first.record.lstrip(b"\xef\xbb\xbf ").startswith(b"["):
        raise SmoothgramError(
            f"{first.place}: this is a JSON array, and JSON Lines has an object a line; "
            "convert it, as with `jq -c '.[]'`"
        )
    if len(start.broken) > 10 * len(start.texts):
        raise SmoothgramError(
            f"{first.report}, like most of the file; it must hold a record a line, and --field "
            "and --encoding must fit it"
        )


def _identity(model: Model) -> str:
    """A digest of all that decides a score."""
    table, digest = model.stored.table, xxhash.xxh3_128(f"{__version__} {model.recipe!r}".encode())
    if model.stored.fingerprint:
        digest.update(model.stored.fingerprint.encode())
    else:
        for part in (*table.layout(), *table.fallback, table.vocabulary.spellings):
            digest.update(np.ascontiguousarray(part).reshape(-1).data)
    return digest.hexdigest()


def _mapped(model: Model, staging: Path) -> Model:
    """The model in a file that the workers can map, so that no task has to carry it."""
    if model.stored.fingerprint or model.stored.format == "kenlm-probing":
        return model
    path = staging / f"{_identity(model)}.sgram"
    model.save(path)
    return load(path)


def _values_at(
    quantiles: tuple[Fraction, Fraction], run: Run, pairs: list[Pair]
) -> tuple[float, float]:
    def pieces() -> Iterator[Array]:
        return (scores[-1] for pair in pairs for scores in run.stored_scores(pair))

    count = sum(int((~np.isnan(piece)).sum()) for piece in pieces())
    if not count:
        raise SmoothgramError("no document has any words, so there are no quantiles")
    first, last = math.floor(quantiles[0] * count), math.ceil(quantiles[1] * count) - 1
    return at_rank(pieces, first), at_rank(pieces, last)
