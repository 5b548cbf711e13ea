"""Every command and every public call, on inputs of three sizes, to show what is slow."""

import json
import logging
import tempfile
import timeit
from itertools import islice
from pathlib import Path

from benchmarks import bench
from benchmarks.bench import OURS, once

_SIZES = (100, 30_000, 300_000)  # lines of training text; the test text has a tenth as many
_COMMANDS = [
    "--help",
    "train train.txt -o m.sgram",
    "train train.txt -o m.arpa",
    "train train.txt -o m.bin",
    "train train.txt -o x.arpa.gz",
    "train train.txt -o x.sgram --tokenizer words --lowercase",
    "train train.txt -o x.sgram --tokenizer chars -n 10",
    "train train.txt -o x.sgram --valid test.txt",
    "train train.txt -o x.sgram --prune 0,0,1",
    "train train.txt -o x.sgram --size {size}",
    "train train.txt -o x.sgram --memory 300M",
    "train train.txt -o x.sgram --smoothing learned",
    "count train.txt -o m.counts",
    "train --counts m.counts -o x.sgram",
    "convert m.arpa -o x.sgram",
    "convert m.sgram -o x.arpa",
    "convert m.sgram -o x.sgram --quantize 8",
    "info m.sgram",
    "check m.sgram",
    "eval m.sgram test.txt",
    "eval m.bin test.txt",
    "score m.sgram test.txt",
    "score m.sgram test.txt --tokens",
    "explain m.sgram one of the words",
    "predict m.sgram one of the",
    "generate m.sgram -n 10 --seed 1",
    "prune m.sgram -o x.sgram --threshold 1e-7",
    "mix m.sgram x.sgram -o y.sgram --valid test.txt",
    "good-turing train.txt -n 2",
    "compare --train train.txt --test test.txt",
    "rescore m.sgram --test nbest.jsonl --dev nbest.jsonl",
    "filter m.sgram test.txt -o kept --keep 0.1:0.5",
    "demo train.txt",
    "lmplz -o 5 --text train.txt --arpa x.arpa",
    "build_binary m.arpa x.bin",
    "query m.bin < test.txt",
]
_CALLS = [
    "smoothgram.load('m.sgram')",
    "model.score(line)",
    "model.score(words)",
    "model.score_batch(lines[:100])",
    "model.score_tokens(line)",
    "model.prob(words[-1], words[:-1])",
    "model.evaluate(lines[:100])",
    "model.explain(line)",
    "model.predict(line)",
    "model.predict(line, 10)",
    "model.generate(seed=1, max_words=10)",
    "words[0] in model.vocabulary",
    "pickle.loads(pickle.dumps(model))",
    "smoothgram.train(lines[:10], 3)",
]


def survey(name: str = "prose") -> None:
    text, seconds = bench.corpus(name), {job: [] for job in (*_COMMANDS, *_CALLS)}
    for size in _SIZES:
        words = _write_inputs(text, size)
        for command in _COMMANDS:
            line = f"{OURS} {command.format(size=words // 2 + 500)}"
            run = once(line, "kept")
            if run.seconds < 1 or "compiling" in Path("err.log").read_text():
                run = once(line, "kept")
            seconds[command].append(run.seconds)
        _time_calls(seconds)
    columns = [f"{size:,} lines" for size in _SIZES]
    for title, jobs, scale in (
        ("Commands, in seconds", _COMMANDS, 1),
        ("Calls, in microseconds", _CALLS, 1e6),
    ):
        bench.heading(title, "", *columns)
        for job in jobs:
            bench.row(
                f"`{job.replace('{size}', 'N')}`",
                *(bench.amount(elapsed * scale) for elapsed in seconds[job]),
            )


def first_run() -> None:
    text = bench.corpus("ptb")
    with tempfile.TemporaryDirectory() as cache:
        both = f"{OURS} train {text.train} -o m.sgram && {OURS} eval m.sgram {text.test}"
        run = once(f"export NUMBA_CACHE_DIR={cache} && {both}")
    print(f"\nThe very first `train` and `eval`, which compile: {run.seconds:.1f} s.")


def _write_inputs(text: bench.Corpus, size: int) -> int:
    for source, name, count in (
        (text.train, "train.txt", size),
        (text.test, "test.txt", size // 10),
    ):
        with source.open("rb") as lines:
            Path(name).write_bytes(b"".join(islice(lines, count)))
    lines = [line.split()[:20] for line in Path("test.txt").read_text("utf-8").splitlines()[::10]]
    with Path("nbest.jsonl").open("w") as lists:
        for words in lines:
            guesses = [{"text": " ".join(words[at:]), "score": -at} for at in range(10)]
            print(json.dumps({"reference": " ".join(words), "hypotheses": guesses}), file=lists)
    return len(Path("train.txt").read_bytes().split())


def _time_calls(seconds: dict[str, list[float]]) -> None:
    import pickle

    import smoothgram

    logging.disable()
    lines = Path("test.txt").read_text("utf-8").splitlines()
    line = "one of the words that a model of this text may or may not have seen before"
    names = {"smoothgram": smoothgram, "pickle": pickle, "model": smoothgram.load("m.sgram")}
    names |= {"lines": lines, "line": line, "words": line.split()}
    for call in _CALLS:
        timer = timeit.Timer(call, globals=names)
        timer.timeit(1)
        count, total = timer.autorange()
        seconds[call].append(total / count)
