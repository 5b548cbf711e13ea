"""Build two corpora of short lines that repeat: the start of `code`, and Debian's package index.

python benchmarks/repetitive.py CODE_FOLDER OUTPUT_FOLDER
"""

import re
import subprocess
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

_LINES_OF_CODE = 5_000_000
_TOKEN = re.compile(r"\w+|[^\w\s]+")


def write(folder: Path, lines: Iterable[str]) -> None:
    """Every tenth run of 200 lines is test text."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "train.txt").open("wb") as train, (folder / "test.txt").open("wb") as test:
        for number, line in enumerate(lines):
            (test if number // 200 % 10 == 9 else train).write(line.encode())


def main(code: Path, output: Path) -> None:
    with (code / "train.txt").open(encoding="utf-8") as lines:
        write(output / "repetitive", islice(lines, _LINES_OF_CODE))
    index = subprocess.check_output(["apt-cache", "dumpavail"], text=True).splitlines()
    write(output / "packages", (" ".join(_TOKEN.findall(line)) + "\n" for line in index if line))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
