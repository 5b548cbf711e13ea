"""Calls whose result is a table: their speed, and how often `classify` is right."""

import json
import random
import time
from collections.abc import Callable
from itertools import cycle, islice

import numpy as np

import smoothgram
from benchmarks import bench
from benchmarks.bench import amount

TEN_LANGUAGES = "cs da de es fi fr it nl pl sv"
_TRAINING_LINES, _SHORT_LINE = 300, 40


def _median_seconds(*jobs: Callable[[], object]) -> list[float]:
    """The jobs take turns, so that a busy spell slows them alike."""
    times = np.empty((5, len(jobs)))
    for turn, at in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[at]()
        times[turn, at] = time.perf_counter() - start
    return np.median(times, axis=0).tolist()


def tables(name: str = "ptb") -> None:
    import pandas

    text = bench.corpus(name)
    model, lines = smoothgram.train(text.train), text.test.read_text("utf-8").splitlines()
    million = list(islice(cycle(lines), 1_000_000))
    frame = pandas.DataFrame({"id": range(len(million)), "text": million})
    bench.heading(f"A million rows of {text.name}, under a 5-gram", "Call", "Seconds", "Ratio")
    jobs = {
        "`score_batch` on a list": lambda: model.score_batch(million),
        "`score_batch` on a DataFrame": lambda: model.score_batch(frame),
        "`score_documents` on a DataFrame": lambda: model.score_documents(frame),
    }
    times = _median_seconds(*jobs.values())
    for job, seconds in zip(jobs, times, strict=True):
        bench.row(job, amount(seconds), amount(seconds / times[0]))

    lines = lines[:10_000]
    words = model.surprisal(lines, entropy=False).num_rows
    bench.heading(f"`surprisal` of {words:,} words, on one thread", "Columns", "µs a word")
    times = _median_seconds(
        lambda: model.surprisal(lines, threads=1),
        lambda: model.surprisal(lines, entropy=False, threads=1),
    )
    for job, seconds in zip(("All", "Without `entropy`"), times, strict=True):
        bench.row(job, amount(1e6 * seconds / words))


def languages(names: str = TEN_LANGUAGES) -> None:
    """Each language's model gets a random 300 of its training lines."""
    text = bench.corpus("languages")
    if not (listing := text.train.with_name("lines.json")).exists():
        raise bench.Missing(f"there is no {listing}; run benchmarks.translations again")
    ranges = json.loads(listing.read_text())
    train, test = (path.read_text("utf-8").split("\n") for path in (text.train, text.test))
    chance, samples, lines, truth = random.Random(0), {}, [], []
    for name in names.split():
        samples[name] = chance.sample(train[slice(*ranges[name]["train"])], _TRAINING_LINES)
        long = [line for line in test[slice(*ranges[name]["test"])] if len(line) > _SHORT_LINE]
        lines, truth = lines + long, truth + [name] * len(long)
    title = f"`classify` on {len(lines):,} lines of over {_SHORT_LINE} characters: {names}"
    bench.heading(title, "Tokenizer", "Order", "Right", "With `--oov unk`", "µs a line")
    for tokenizer, order in (("chars", 3), ("chars", 5), ("words", 2), ("whitespace", 5)):
        models = {
            name: smoothgram.train(sample, order, tokenizer=tokenizer)
            for name, sample in samples.items()
        }
        right = [
            np.mean(smoothgram.classify(models, lines, oov=oov)["model"] == np.array(truth))
            for oov in ("spelled", "unk")
        ]
        start = time.perf_counter()
        smoothgram.classify(models, lines)
        each = 1e6 * (time.perf_counter() - start) / len(lines)
        bench.row(f"`{tokenizer}`", order, *(f"{share:.2%}" for share in right), amount(each))
