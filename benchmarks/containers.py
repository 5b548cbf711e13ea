"""Training from records, beside training from the same plain text."""

import csv
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import bench
from benchmarks.bench import OURS, amount, timed


def containers(name: str = "prose", memory: str = "500M") -> None:
    """One record per line of the corpus, the worst case for a format's overhead."""
    plain = bench.corpus(name).train
    # Write them in a separate process, because a command inherits its parent's peak memory.
    with ProcessPoolExecutor(1) as pool:
        paths = [plain, *pool.submit(_write_records, plain).result()]
    columns = (
        "File",
        "Seconds",
        "Relative to plain text",
        f"Seconds in {memory}",
        "Peak memory, MiB",
    )
    bench.heading(f"A 5-gram on {name}, by input format", *columns)
    runs = [timed(f"{OURS} train {path} -o m.sgram", "m.sgram") for path in paths]
    for path, run in zip(paths, runs, strict=True):
        bounded = bench.once(f"{OURS} train {path} --memory {memory} --temp . -o m.sgram")
        ratio = f"{amount(run.seconds / runs[0].seconds)}x"
        peak = amount(bounded.memory / 2**20)
        bench.row(path.suffix, amount(run.seconds), ratio, amount(bounded.seconds), peak)


def _write_records(plain: Path) -> list[Path]:
    from pyarrow import parquet, table

    lines = plain.read_bytes().decode().split("\n")[:-1]
    with Path("train.jsonl").open("w") as file:
        file.writelines(
            json.dumps({"id": at, "text": text}) + "\n" for at, text in enumerate(lines)
        )
    parquet.write_table(table({"id": range(len(lines)), "text": lines}), "train.parquet")
    with Path("train.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(lines)])
    return [Path(f"train.{suffix}") for suffix in ("jsonl", "parquet", "csv")]
