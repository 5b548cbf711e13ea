"""No file, however damaged, crashes the library or takes a kernel outside its arrays."""

import json
import os
import subprocess
import sys

import fuzz
import pytest

ROUNDS = 400


def checking_bounds(*arguments):
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("format", fuzz.FORMATS)
def test_damaged_files_give_a_result_or_a_message(folder, format):
    done = checking_bounds(fuzz.__file__, format, ROUNDS)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert min(outcomes["results"], outcomes["refusals"]) > ROUNDS / 20


@pytest.mark.parametrize("read", ["data[4]", "load64(data, 0)"])
def test_a_read_outside_an_array_would_be_caught(read):
    script = (
        "from smoothgram.runtime.intrinsics import load64\n"
        "from smoothgram.runtime.jit import kernel\n"
        f"kernel(lambda data: {read})(b'four')"
    )
    assert "went outside an array" in checking_bounds("-c", script).stderr
