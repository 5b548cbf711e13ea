"""The peak resident memory of real processes."""

import filecmp
import subprocess
import sys

import numpy as np
import pytest

import smoothgram

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# `getrusage` would count the memory of the test process that forked it.
MEASURED = """
import atexit, re, sys
from smoothgram.cli.main import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def peak_megabytes(*arguments):
    command = [sys.executable, "-c", MEASURED, *map(str, arguments), "--threads", "2"]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stderr.split()[-1]) / 1024


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Text in which most n-grams differ, and its model: `large` has four times `small`'s."""
    folder, chance = tmp_path_factory.mktemp("memory"), np.random.default_rng(0)
    spellings = chance.integers(ord("a"), ord("z") + 1, (20_000, 6), np.uint8)
    spellings[:, -1] = ord(" ")
    text = spellings[(20_000 ** chance.random((150_000, 20))).astype(int) - 1]
    text[:, -1, -1] = ord("\n")
    for name, own in {"small": text[: len(text) // 4], "large": text}.items():
        (folder / name).write_bytes(own.tobytes())
        smoothgram.train(folder / name).save(folder / f"{name}.sgram")
    return folder


def test_training_stays_under_the_limit(files):
    train = ["train", files / "large", "-o", files / "own.sgram"]
    assert peak_megabytes(*train) > 300
    peak_megabytes(*train, "--memory", "200M")  # a first run also holds the compiler
    assert peak_megabytes(*train, "--memory", "200M") < 200
    assert filecmp.cmp(files / "own.sgram", files / "large.sgram", shallow=False)


@pytest.mark.parametrize("command", ["eval", "score", "filter"])
def test_scoring_does_not_grow_with_the_text(files, tmp_path, command):
    text = (files / "large").read_bytes()
    (tmp_path / "longer").write_bytes(text * 5)
    options = ["-o", tmp_path / "out", "--keep", "0.1:0.2"] * (command == "filter")
    peaks = [
        peak_megabytes(command, files / "small.sgram", own, *options)
        for own in (files / "small", files / "large", tmp_path / "longer")  # the first may compile
    ]
    assert peaks[2] - peaks[1] < len(text) / 2**20


def test_converting_does_not_grow_with_the_model(files):
    peaks = [
        peak_megabytes("convert", files / f"{name}.sgram", "-o", "-", "--format", "arpa")
        for name in ("small", "small", "large")  # the first may compile
    ]
    assert peaks[2] - peaks[1] < (files / "large.sgram").stat().st_size / 2**20 / 4
