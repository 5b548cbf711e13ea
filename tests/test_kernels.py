"""The cache of compiled kernels, and the threads that run them."""

import os
import pwd
import subprocess
import threading

import numpy as np
import pytest
from conftest import COMMAND

from smoothgram.jit import machine_code
from smoothgram.runtime.threads import ordered_map, run_all
from smoothgram.text.splitting import count_lines

SOURCE = """
from smoothgram.jit.kernel import inline, kernel

STEP = 1

@inline
def inner(value):
    return value + STEP

@kernel
def outer(value):
    return 10 * inner(value)
"""


@pytest.fixture
def call(write, monkeypatch, caplog):
    """`outer(1)` of some source, as a new process would run it, and whether it was compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")

    def call(source=SOURCE):
        monkeypatch.setattr(machine_code, "_addresses", {})
        machine_code._announce_compiling.cache_clear()
        caplog.clear()
        scope = {"__name__": "edited"}
        exec(source, scope)
        return scope["outer"](1), "compiling" in caplog.text

    return call


def test_a_kernel_is_compiled_once(call):
    assert [call(), call()] == [(20, True), (20, False)]


def test_an_edit_to_what_a_kernel_calls_is_seen(call):
    assert call() == (20, True)
    assert call(SOURCE.replace("value + STEP", "value - STEP")) == (0, True)
    assert call(SOURCE.replace("STEP = 1", "STEP = 2")) == (30, True)
    assert call("# a comment moves every line\n" + SOURCE) == (20, False)


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-40] + b"\xff" * 40])
def test_a_damaged_entry_is_compiled_again(call, folder, damage):
    call()
    (entry,) = (folder / "cache" / "smoothgram").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [call(), call()] == [(20, True), (20, False)]


def test_kernels_run_where_the_cache_cannot_be_written(call, write, caplog):
    write("cache", "a file in the folder's place, which stops even root")
    assert [call(), call()] == [(20, True), (20, True)]
    assert "set NUMBA_CACHE_DIR" in caplog.text


def test_kernels_run_for_a_user_with_no_home(call, monkeypatch):
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert call() == (20, True)


def test_a_warm_run_does_not_import_numba(run, corpus):
    train = ["train", str(corpus), "-o", "m.sgram"]
    run(*train)
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*COMMAND, *train], capture_output=True, text=True, env=environment)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "numpy" in imported and "numba" not in imported


def test_a_kernel_refuses_an_array_with_gaps():
    with pytest.raises(TypeError, match="contiguous"):
        count_lines(np.zeros(10, np.uint8)[::2])


@pytest.mark.parametrize("mapper", [ordered_map, run_all])
@pytest.mark.parametrize("threads", [1, 3])
def test_threads_keep_order_pass_on_errors_and_end_with_the_call(mapper, threads):
    before = threading.active_count()
    assert list(mapper(str, range(50), threads)) == list(map(str, range(50)))
    with pytest.raises(ZeroDivisionError):
        list(mapper(lambda number: 1 / number, range(-20, 20), threads))
    assert threading.active_count() == before
