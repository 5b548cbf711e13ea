"""A run in shards that was killed resumes, but only if nothing has changed."""

import os
import stat
import sys
from pathlib import Path

import pytest
from at_scale import as_text, force_shards, killed_run, sentences, watching_stages

import smoothgram
from smoothgram.training.shards import node_counts, reading

TEXT = sentences(300)
TRAIN = ["train", "text", "-n", "3", "--memory", "1G", "--temp", "temp", "-o", "model.sgram"]


@pytest.fixture(autouse=True)
def text(write, folder, monkeypatch):
    (folder / "temp").mkdir()
    force_shards(monkeypatch, 150)
    return write("text", as_text(TEXT))


@pytest.fixture
def calls(monkeypatch):
    """The names of the steps that this process really does: reading, and each shard's count."""
    made = []
    for module, name in ((reading, "write_tokens"), (node_counts, "count_shard")):
        work = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *given, name=name, work=work: made.append(name) or work(*given)
        )
    return made


@pytest.fixture
def rerun(run):
    """Whether the run resumed. It must give the bytes of training in memory, and leave nothing."""

    def rerun(*options):
        errors = run(*TRAIN, *options).err
        run("train", "text", "-n", 3, "-o", "expected.sgram", *options)
        assert Path("model.sgram").read_bytes() == Path("expected.sgram").read_bytes()
        assert not [*Path("temp").iterdir(), *Path().glob(".*.part")]
        return "resuming the killed run" in errors

    return rerun


@pytest.mark.parametrize("stage", ["Partitioning", "Counting", "Smoothing", "Merging", "Writing"])
def test_a_kill_in_each_stage(rerun, calls, stage):
    killed_run(stage, *TRAIN)
    assert rerun()
    assert "write_tokens" not in calls
    assert ("count_shard" in calls) == (stage in ("Partitioning", "Counting"))


def test_finished_shards_are_not_counted_again(rerun, calls):
    assert not rerun("--threads", 1)
    shards = calls.count("count_shard")
    calls.clear()
    killed_run("Counting", *TRAIN, "--threads", 1)
    assert rerun("--threads", 1)
    assert calls.count("count_shard") == shards - 1


def test_a_tuned_run_that_is_killed_twice(rerun):
    options = ["--smoothing", "jelinek-mercer", "--prune", "1,1,2"]
    killed_run("Counting", *TRAIN, *options)
    killed_run("Smoothing", *TRAIN, *options)
    assert rerun(*options)


@pytest.mark.parametrize("options", ["--smoothing witten-bell", "--prune 0,1", "--min-count 9"])
def test_other_options_start_afresh(rerun, options):
    killed_run("Merging", *TRAIN)
    assert not rerun(*options.split())


@pytest.mark.parametrize("option", [None, "--vocab", "--valid"])
def test_a_changed_file_starts_afresh(rerun, write, text, option):
    """Even with the same size; and where the system can tell, the same time of modification."""
    file = write("other", as_text(TEXT[:40])) if option else text
    options, before = [option, file] * bool(option), file.stat()
    killed_run("Smoothing", *TRAIN, *options)
    file.write_bytes(file.read_bytes().replace(b"w1", b"w2"))
    if sys.platform != "win32":
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not rerun(*options)


def test_another_version_starts_afresh(rerun, monkeypatch):
    killed_run("Smoothing", *TRAIN)
    monkeypatch.setattr("smoothgram.version.__version__", "0.0.0")
    assert not rerun()


def test_a_pipe_starts_afresh(run):
    piped = [word.replace("text", "-") for word in TRAIN]
    killed_run("Smoothing", *piped, stdin=as_text(TEXT[:200]))
    assert "resuming" not in run(*piped, stdin=as_text(TEXT)).err
    assert smoothgram.load("model.sgram").ngrams == smoothgram.train(TEXT, 3).ngrams


@pytest.mark.skipif(sys.platform == "win32", reason="has no such permissions")
def test_the_folder_is_private_and_no_other_is_trusted(run):
    killed_run("Smoothing", *TRAIN)
    (left,) = Path("temp").iterdir()
    assert stat.S_IMODE(left.stat().st_mode) == 0o700
    left.chmod(0o777)
    assert "resuming" not in run(*TRAIN).err


def test_two_runs_at_once_do_not_share_a_killed_run(caplog):
    def train(output):
        smoothgram.train("text", 3, memory="1G", temp="temp", output=output)

    killed_run("Counting", *TRAIN)
    with watching_stages({"Smoothing": lambda: train("second.sgram")}):
        train("first.sgram")
    assert caplog.text.count("resuming") == 1
    smoothgram.train("text", 3, output="expected.sgram")
    assert len({path.read_bytes() for path in Path().glob("*.sgram")}) == 1
    assert not list(Path("temp").iterdir())


def test_an_output_that_is_the_input_is_refused(write):
    with pytest.raises(smoothgram.SmoothgramError, match="also an input"):
        smoothgram.train(write("text.arpa", "a b\n"), output="text.arpa")
