"""The ensemble's perplexity, size and speed, beside Kneser-Ney's and KenLM's."""

import json
import sys
from pathlib import Path

from benchmarks import bench
from benchmarks.bench import OURS, PEER_PYTHON, amount, once, peer


def ensemble(*names: str) -> None:
    columns = (
        "Kneser-Ney",
        "`ensemble`",
        "Change",
        "Seconds",
        "Peak memory",
        "File",
        "Kneser-Ney's",
    )
    bench.heading("Perplexity of 5-grams, excluding OOVs", "Text", *columns)
    for name in names or ("ptb", "brown"):
        text, found, sizes = bench.corpus(name), [], []
        for method in ("kneser-ney", "ensemble"):
            run = once(f"{OURS} train {text.train} --smoothing {method} -o m.sgram", "m.sgram")
            report = json.loads(once(f"{OURS} eval m.sgram {text.test} --json").out)
            found.append(report["perplexity_known"])
            sizes.append(Path("m.sgram").stat().st_size)
        figures = (f"{found[0]:.2f}", f"{found[1]:.2f}", f"{found[1] / found[0] - 1:+.1%}")
        megabytes = (f"{amount(size / 1e6)} MB" for size in (run.memory, sizes[1], sizes[0]))
        bench.row(text.name, *figures, amount(run.seconds), *megabytes)


def ensemble_speed(name: str = "ptb") -> None:
    text = bench.corpus(name)
    lmplz = f"{peer('lmplz')} -o 5 -S 4G -T . < {text.train} > m.arpa"
    theirs = once(f"{lmplz} && {peer('build_binary')} m.arpa m.bin", "m.arpa", "m.bin")
    ours = once(f"{OURS} train {text.train} --smoothing ensemble -o m.sgram", "m.sgram")
    bench.comparison_heading(f"An ensemble of order 5 on {text.name}")
    bench.compare("Text to a model", "`lmplz`, `build_binary`", theirs.seconds, ours.seconds)
    loop = bench.calls(PEER_PYTHON, "module", "kenlm", "m.bin", text.test, "score")["score"]
    jobs = {"batch": "`score_batch`", "one thread": "The same, on one thread", "score": "`score`"}
    found = bench.calls(sys.executable, "ours", "m.sgram", text.test, *jobs)
    for job, title in jobs.items():
        bench.compare(title, "`kenlm.Model.score` in a loop", loop, found[job], "ns a token")
