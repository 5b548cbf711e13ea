"""The headline: training, converting and scoring beside KenLM, and the size of each file."""

import json
import statistics
import sys
from pathlib import Path

from benchmarks import bench
from benchmarks.bench import OURS, PEER_PYTHON, calls, compare, once, peer, timed


def _lmplz(text: bench.Corpus, order: int, memory: str) -> str:
    flags = f"-o {order} -S {memory} -T . --discount_fallback"
    return f"{peer('lmplz')} {flags} < {text.train} > kenlm.arpa"


def kenlm_training(
    text: bench.Corpus, order: int, memory: str = "1G"
) -> tuple[bench.Measurement, bench.Measurement]:
    """Leaves kenlm.arpa and kenlm.bin."""
    lmplz = timed(_lmplz(text, order, memory), "kenlm.arpa")
    return lmplz, timed(f"{peer('build_binary')} kenlm.arpa kenlm.bin", "kenlm.bin")


def headline(name: str = "prose", order: str = "5", more: str = "") -> None:
    """With `more`, also the compact files, KenLM's module, and our reading of its binary."""
    text = bench.corpus(name)
    lmplz, build = kenlm_training(text, int(order))
    bench.comparison_heading(f"A {order}-gram on {text.name}")
    train = timed(f"{OURS} train {text.train} -n {order} -o ours.sgram", "ours.sgram")
    both = lmplz.seconds + build.seconds
    compare("Text to a binary model", "lmplz, build_binary", both, train.seconds)
    arpa = timed(f"{OURS} train {text.train} -n {order} -o ours.arpa", "ours.arpa")
    compare("Text to ARPA", "lmplz", lmplz.seconds, arpa.seconds)
    bench.remove("ours.arpa")
    convert = timed(f"{OURS} convert kenlm.arpa -o theirs.sgram", "theirs.sgram")
    compare("ARPA to a binary model", "build_binary", build.seconds, convert.seconds)
    bench.remove("theirs.sgram")
    loop = calls(PEER_PYTHON, "module", "kenlm", "kenlm.bin", text.test, "score")["score"]
    scoring = calls(sys.executable, "ours", "ours.sgram", text.test)
    compare("`score_batch`", "`score` loop", loop, scoring["batch"], "ns")
    compare("`score_batch`, one thread", "`score` loop", loop, scoring["one thread"], "ns")
    compare("`score`, one sentence per call", "`score` loop", loop, scoring["score"], "ns")
    query = timed(f"{peer('query')} -v summary kenlm.bin < {text.test}")
    evaluate = timed(f"{OURS} eval ours.sgram {text.test} --json")
    compare("`eval`", "query", query.seconds, evaluate.seconds)
    if more:
        _drop_in(text, build, loop)
    ngrams = _ngrams("ours.sgram")
    sizes = [("default", "ours.sgram", "kenlm.bin"), *(_small_files(text) if more else [])]
    bench.heading("Files", "Ours", "Bytes per n-gram", "KenLM's", "Perplexity", "KenLM's")
    for kind, ours, theirs in sizes:
        found = json.loads(once(f"{OURS} eval {ours} {text.test} --json").out)["perplexity"]
        rival = bench.perplexities(once(f"{peer('query')} -v summary {theirs} < {text.test}").out)[
            0
        ]
        each = (f"{Path(name).stat().st_size / ngrams:.2f}" for name in (ours, theirs))
        bench.row(kind, *each, f"{found:.4f}", f"{rival:.4f}")
    print(f"\n{ngrams:,} n-grams. Peak memory in training: {train.memory / ngrams:.1f} bytes each.")


def variety(*cases: str) -> None:
    """Each command's ratio, as its median and range over rounds, and each call's ratio.

    A case is CORPUS, CORPUS:ORDER or CORPUS:ORDER:ROUNDS.
    """
    commands = "Text to a binary model", "Under `--memory 500M`", "Text to ARPA", "ARPA to a model"
    single_calls = "`score_batch`", "`score`", "`BaseScore`", "`score_tokens`"
    sizes = "N-grams", "KenLM, s", "Ours, s", "Ours, MB"
    bench.heading("KenLM's time over ours", "Text", "Order", *sizes, *commands, *single_calls)
    for case in cases:
        name, order, rounds, *_ = *case.split(":"), "", ""
        text, order = bench.corpus(name), int(order or 5)
        kenlm, ours, ratios = zip(
            *(_round(text, order) for _ in range(int(rounds or 3))), strict=True
        )
        bench.row(
            text.name,
            order,
            f"{_ngrams('ours.sgram') / 1e6:.1f}M",
            bench.amount(statistics.median(kenlm)),
            bench.amount(statistics.median(run.seconds for run in ours)),
            f"{max(run.memory for run in ours) / 1e6:,.0f}",
            *map(_median_and_range, zip(*ratios, strict=True)),
            *(f"{ratio:.1f}x" for ratio in _call_ratios(text)),
        )


def _round(text: bench.Corpus, order: int) -> tuple[float, bench.Measurement, list[float]]:
    """One run of each command: KenLM's seconds for a binary model, our run, and the ratios."""
    train = f"{OURS} train {text.train} -n {order} -o"
    lmplz = once(_lmplz(text, order, "1G"), "kenlm.arpa").seconds
    arpa = once(f"{train} ours.arpa", "ours.arpa").seconds
    bench.remove("ours.arpa")
    bounded = once(f"{train} ours.sgram --memory 500M", "ours.sgram").seconds
    model = once(f"{train} ours.sgram", "ours.sgram")
    build = once(f"{peer('build_binary')} kenlm.arpa kenlm.bin", "kenlm.bin").seconds
    convert = once(f"{OURS} convert kenlm.arpa -o theirs.sgram", "theirs.sgram").seconds
    bench.remove("theirs.sgram", "kenlm.arpa")
    both = lmplz + build
    return both, model, [both / model.seconds, both / bounded, lmplz / arpa, build / convert]


def _call_ratios(text: bench.Corpus) -> list[float]:
    theirs = calls(
        PEER_PYTHON, "module", "kenlm", "kenlm.bin", text.test, "score", "BaseScore", "full_scores"
    )
    ours = calls(sys.executable, "ours", "ours.sgram", text.test, "batch", "score", "score_tokens")
    ours |= calls(
        sys.executable, "module", "smoothgram.kenlm", "ours.sgram", text.test, "BaseScore"
    )
    return [
        theirs["score"] / ours["batch"],
        theirs["score"] / ours["score"],
        theirs["BaseScore"] / ours["BaseScore"],
        theirs["full_scores"] / ours["score_tokens"],
    ]


def _median_and_range(ratios: tuple[float, ...]) -> str:
    spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" if len(ratios) > 1 else ""
    return f"{statistics.median(ratios):.1f}x{spread}"


def _ngrams(model: str) -> int:
    return json.loads(once(f"{OURS} info {model} --json").out)["total_ngrams"]


def _drop_in(text: bench.Corpus, build: bench.Measurement, loop: float) -> None:
    jobs = ("score", "full_scores", "BaseScore")
    theirs = calls(PEER_PYTHON, "module", "kenlm", "kenlm.bin", text.test, *jobs)
    for name in ("kenlm.bin", "ours.sgram"):
        ours = calls(sys.executable, "module", "smoothgram.kenlm", name, text.test, *jobs)
        for job in jobs:
            compare(
                f"`kenlm.Model.{job}` on {Path(name).suffix}",
                "KenLM's",
                theirs[job],
                ours[job],
                "ns",
            )
    batch = calls(sys.executable, "ours", "kenlm.bin", text.test)["batch"]
    compare("`score_batch` on KenLM's probing file", "`score` loop", loop, batch, "ns")
    ours_built = timed(f"{OURS} build_binary kenlm.arpa ours.bin", "ours.bin")
    compare("`build_binary`", "build_binary", build.seconds, ours_built.seconds)
    bench.remove("ours.bin")
    queries = [
        timed(f"{program} kenlm.bin < {text.test} > /dev/null")
        for program in (peer("query"), f"{OURS} query")
    ]
    compare("`query`, word by word", "query", queries[0].seconds, queries[1].seconds)


def _small_files(text: bench.Corpus) -> list[tuple[str, str, str]]:
    files = []
    for at, (flags, their_flags) in enumerate(
        [("--compact", ""), ("--quantize 8", "-q 8 -b 8 -a 22")]
    ):
        ours, theirs = f"small{at}.sgram", f"small{at}.bin"
        build = timed(
            f"{peer('build_binary')} -T . -S 4G {their_flags} trie kenlm.arpa {theirs}", theirs
        )
        convert = timed(f"{OURS} convert kenlm.arpa -o {ours} {flags}", ours)
        compare(
            f"ARPA to `{flags}`", f"build_binary {their_flags} trie", build.seconds, convert.seconds
        )
        loop = calls(PEER_PYTHON, "module", "kenlm", theirs, text.test, "score")["score"]
        scoring = calls(sys.executable, "ours", ours, text.test)
        compare(f"`score` on `{flags}`", "`score` loop on that trie", loop, scoring["score"], "ns")
        files.append((f"`{flags}`", ours, theirs))
    return files
