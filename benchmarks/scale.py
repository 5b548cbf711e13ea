"""Training under a memory limit or on a cluster, and filtering documents."""

import json
import os
import resource
import shlex
import time
from itertools import islice
from pathlib import Path

import numpy as np

import smoothgram
from benchmarks import bench
from benchmarks.bench import OURS, PEER_PYTHON, compare, once, timed
from benchmarks.speed import kenlm_training

_GIGABYTE = 1e9
_FILES = 4


def _bounded(train: Path, memory: str) -> bench.Measurement:
    return timed(f"{OURS} train {train} --memory {memory} --temp . -o ours.sgram", "ours.sgram")


def bounded(name: str = "code", memory: str = "1G") -> None:
    text = bench.corpus(name)
    ours = _bounded(text.train, memory)
    lmplz, build = kenlm_training(text, 5, memory)
    bench.remove("kenlm.arpa")
    bench.comparison_heading(f"A 5-gram on {name} in {memory}")
    compare(
        "Text to a binary model",
        f"lmplz -S {memory}, build_binary",
        lmplz.seconds + build.seconds,
        ours.seconds,
    )
    compare("Peak memory", "lmplz", lmplz.memory / 2**20, ours.memory / 2**20, "MiB")
    compare("Peak memory", "build_binary", build.memory / 2**20, ours.memory / 2**20, "MiB")
    compare(
        "Peak disk, with the output", "lmplz", lmplz.disk / _GIGABYTE, ours.disk / _GIGABYTE, "GB"
    )
    query = timed(f"{bench.peer('query')} -v summary kenlm.bin < {text.test}")
    compare(
        "`eval`",
        "query",
        query.seconds,
        timed(f"{OURS} eval ours.sgram {text.test}").seconds,
    )


def growth(name: str = "code", memory: str = "1G") -> None:
    text = bench.corpus(name)
    columns = (
        "Share",
        "Tokens",
        "N-grams",
        "Seconds",
        "ns per token",
        "Disk, GB",
        "Bytes per token",
        "Memory, MiB",
    )
    bench.heading(f"Growth on {name} in {memory}", *columns)
    for tenths in (1, 3, 10):
        run = _bounded(_sample(text.train, tenths), memory)
        tokens, ngrams = _tokens_and_ngrams()
        costs = (
            run.seconds,
            run.seconds / tokens * 1e9,
            run.disk / _GIGABYTE,
            run.disk / tokens,
            run.memory / 2**20,
        )
        bench.row(f"{tenths}/10", f"{tokens:,}", f"{ngrams:,}", *map(bench.amount, costs))


def _sample(train: Path, tenths: int) -> Path:
    if tenths == 10:
        return train
    with train.open("rb") as whole, Path("part.txt").open("wb") as part:
        part.writelines(line for at, line in enumerate(whole) if at // 2000 % 10 < tenths)
    return Path("part.txt")


def _tokens_and_ngrams() -> tuple[int, int]:
    facts = json.loads(once(f"{OURS} info ours.sgram --json").out)
    return facts["words"] + facts["sentences"], facts["total_ngrams"]


def cluster(name: str = "code", *tenths: str) -> None:
    """Where the CPU time goes, on a Dask cluster of a worker for each core, started here."""
    from distributed import Client, LocalCluster

    text = bench.corpus(name)
    columns = ("Share", "Tokens", "N-grams", "Seconds", "Workers", "Scheduler", "Caller")
    bench.heading(f"CPU seconds on {name}", *columns, "Caller's share")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=os.cpu_count(), threads_per_worker=1, **settings) as local,
        Client(local) as client,
    ):

        def cpu_seconds() -> tuple[float, float, float]:
            """The scheduler runs in this process, and the caller is its only child that ends."""
            ended = resource.getrusage(resource.RUSAGE_CHILDREN)
            workers = sum(client.run(time.process_time).values())
            return workers, time.process_time(), ended.ru_utime + ended.ru_stime

        train = f"{OURS} train --cluster {local.scheduler_address} --temp . -o ours.sgram"
        once(f"{train} {text.test}")  # the workers import and compile
        largest = None
        for share in map(int, tenths or (1, 3, 10)):
            part = _sample(text.train, share)
            bench.remove("ours.sgram")
            before = cpu_seconds()
            run = once(f"{train} {part}")
            spent = [end - start for start, end in zip(before, cpu_seconds(), strict=True)]
            bench.row(
                f"{share}/10",
                *(f"{count:,}" for count in _tokens_and_ngrams()),
                *map(bench.amount, (run.seconds, *spent)),
                f"{spent[-1] / sum(spent):.1%}",
            )
            if largest is None:  # on the first model only, as it must be in memory
                largest = _largest_first_word("ours.sgram")
    print(f"\nThe commonest first word starts {largest:.1%} of the first model's n-grams.")


def _largest_first_word(path: str) -> float:
    """Its share of the n-grams, which one task must merge."""
    levels = smoothgram.load(path).stored.table.listing().levels
    first_words, rows = levels[0].keys, np.ones(len(levels[0].keys), np.int64)
    for level in levels[1:]:
        first_words = first_words[level.keys >> 32]
        rows += np.bincount(first_words, minlength=len(rows))
    return rows.max() / rows.sum()


def filtering(name: str = "prose", *lines_per_document: str) -> None:
    """The documents are the test text, over and over."""
    text = bench.corpus(name)
    for model in ("ours.bin", "ours.sgram"):
        once(f"{OURS} train {text.train} -o {model}")
    bench.comparison_heading(f"Filtering with a 5-gram of {name}")
    for size in map(int, lines_per_document or (20, 1)):
        count = _write_documents(text.test, size)
        ours = {
            model: timed(f"{OURS} filter {model} docs -o ours", "ours")
            for model in ("ours.sgram", "ours.bin")
        }
        for processes, rival in ((1, "a loop"), (os.cpu_count(), "a pool")):
            command = [
                PEER_PYTHON,
                bench.CALLS,
                "filter_loop",
                "ours.bin",
                "docs",
                "theirs",
                processes,
            ]
            theirs = timed(shlex.join(map(str, command)), "theirs")
            for model, run in ours.items():
                job = f"{count:,} documents of {size} line{'s' * (size > 1)}, {Path(model).suffix}"
                compare(job, rival, theirs.seconds, run.seconds)
        once(f"{OURS} filter ours.bin docs -o ours --oov unk", "ours")
        found = [
            [
                json.loads(line)["perplexity"]
                for line in Path(side, "0.jsonl").read_bytes().splitlines()
            ]
            for side in ("ours", "theirs")
        ]
        if (gap := max(abs(a / b - 1) for a, b in zip(*found, strict=True))) > 1e-4:
            raise RuntimeError(f"the perplexities differ by {gap}")


def _write_documents(source: Path, size: int) -> int:
    with source.open(encoding="utf-8") as lines:
        texts = list(iter(lambda: "".join(islice(lines, size)).strip(), ""))
    Path("docs").mkdir(exist_ok=True)
    for file in range(_FILES):
        records = (
            {"id": at, "url": f"page-{file}-{at}", "text": text} for at, text in enumerate(texts)
        )
        Path("docs", f"{file}.jsonl").write_text(
            "".join(json.dumps(record) + "\n" for record in records)
        )
    return _FILES * len(texts)
