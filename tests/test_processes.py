"""Forks, threads, signals and open files."""

import os
import subprocess
import sys

import numpy as np
import pytest

from smoothgram.runtime.memory import parse_size
from smoothgram.runtime.threads import thread_count
from smoothgram.runtime.workers import task_folder


@pytest.mark.skipif(os.name != "posix", reason="needs /dev")
def test_standard_output_by_name_is_appended_to(run_process, corpus, write):
    log = write("log", "before\n")
    with log.open("ab") as stream:
        run_process("count", corpus, "-o", "/dev/stdout", stdout=stream)
    assert log.read_bytes() == b"before\n" + run_process("count", corpus, "-o", "-").raw


def test_standard_input_is_not_replaced(corpus):
    command = [sys.executable, "-m", "smoothgram", "count", "-", "-o", corpus]
    with corpus.open("rb") as stream:
        done = subprocess.run(command, stdin=stream, capture_output=True)
    assert b"also an input" in done.stderr
    assert corpus.read_text() == "red fox\nred hen\n"


def test_threads_work_after_the_main_one_ends():
    script = """
import threading
from smoothgram.runtime.threads import run_all
def late():
    threading.main_thread().join()
    print(run_all(abs, [-1, -2], 2))
threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"[1, 2]"


def test_a_live_run_keeps_its_folder(tmp_path):
    with task_folder(tmp_path, "run-") as first, task_folder(tmp_path, "run-"):
        assert first.is_dir()
    assert not list(tmp_path.iterdir())


def test_numbers_of_other_types():
    assert parse_size(2e9) == parse_size(np.int64(2e9)) == 2_000_000_000
    assert type(thread_count(np.int64(2))) is int
