"""How far more cores would help: each command's serial share, as `serial.py` measures it."""

from benchmarks import bench
from benchmarks.scale import _write_documents
from benchmarks.serial import measure


def cores(name: str = "prose", order: str = "5", threads: str = "16") -> None:
    """`eval` and `filter` score the training text, since a test text is over in a moment."""
    text = bench.corpus(name)
    _write_documents(text.train, 20)
    jobs = {
        "`train` to .sgram": ("train", text.train, "-n", order, "-o", "ours.sgram"),
        "`train` to ARPA": ("train", text.train, "-n", order, "-o", "ours.arpa"),
        "`convert` from ARPA": ("convert", "ours.arpa", "-o", "out.sgram"),
        "`convert` to ARPA": ("convert", "ours.sgram", "-o", "out.arpa"),
        "`eval`": ("eval", "ours.sgram", text.train),
        "`filter`, one file": ("filter", "ours.sgram", "docs/0.jsonl", "-o", "out"),
    }
    columns = ("Start-up", "Other CPU time", "Serial share", "With start-up", "System share")
    bench.heading(f"A {order}-gram on {text.name}, split for {threads} threads", "Job", *columns)
    for job, arguments in jobs.items():
        found = measure(*arguments, "--threads", threads, "--quiet")
        bench.remove("out", "out.sgram", "out.arpa")
        total = found.cpu + found.start_up
        shares = found.serial / found.cpu, (found.serial + found.start_up) / total
        bench.row(
            job,
            *(f"{seconds:.2f} s" for seconds in (found.start_up, found.cpu)),
            *(f"{share:.1%}" for share in (*shares, found.system / total)),
        )
