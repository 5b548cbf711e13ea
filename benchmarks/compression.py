"""Compressed sizes beside `eval`'s figure, xz and PPMd. PPMd needs `pip install pyppmd`."""

import filecmp
import json
import lzma
import shlex
from importlib.util import find_spec
from pathlib import Path

from benchmarks import bench
from benchmarks.bench import OURS, amount, once

_RECIPES = ("-n 5", "-n 5 --tokenizer words --lowercase", "-n 8 --tokenizer chars")


def _ppmd(data: bytes) -> int:
    import pyppmd

    return len(pyppmd.compress(data, max_order=8, mem_size=1 << 30))


def compression(*names: str) -> None:
    """Only a model has seen the training text, so PPMd is also shown after reading it."""
    if not find_spec("pyppmd"):
        raise bench.Missing("pyppmd is not installed")
    columns = ("Compressor", "Bytes", "Bits per byte", "`eval`", "Compress", "Decompress")
    bench.heading("The test text, compressed", "Text", *columns)
    for text in map(bench.corpus, names or ("ptb", "brown")):
        train, test = text.train.read_bytes(), text.test.read_bytes()
        sizes = {
            "xz -9e": len(lzma.compress(test, preset=9 | lzma.PRESET_EXTREME)),
            "PPMd, order 8": _ppmd(test),
            "PPMd, after the training text": _ppmd(train + test) - _ppmd(train),
        }
        for name, size in sizes.items():
            bench.row(text.name, name, f"{size:,}", f"{8 * size / len(test):.4f}", "", "", "")
        train_name, test_name = shlex.quote(str(text.train)), shlex.quote(str(text.test))
        for recipe in _RECIPES:
            once(f"{OURS} train {train_name} {recipe} -o m.sgram", "m.sgram")
            ideal = json.loads(once(f"{OURS} eval m.sgram {test_name} --json").out)["bits_per_byte"]
            there = once(f"{OURS} compress m.sgram {test_name} -o packed", "packed")
            back = once(f"{OURS} decompress m.sgram packed -o restored", "restored")
            assert filecmp.cmp("restored", text.test, shallow=False)
            size = Path("packed").stat().st_size
            figures = f"{size:,}", f"{8 * size / len(test):.4f}", f"{ideal:.4f}"
            seconds = (f"{amount(run.seconds)} s" for run in (there, back))
            bench.row(text.name, f"`{recipe}`", *figures, *seconds)
