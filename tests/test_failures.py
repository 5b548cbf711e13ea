"""Each failure gives a clear message and a non-zero status, and leaves the files as they were."""

import errno
import gc
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import plain
import pytest
from conftest import COMMAND, NO_SUCH_FILE, needs_signals
from xopen import xopen

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.cli.main import commands
from smoothgram.formats import native, tensor_file
from smoothgram.text import collector, sources, training_text

TEXT = "\n".join(plain.random_lines(1, 2000, words=500))
ARCHIVES = ["gz", "bz2", "xz", "zst"]

needs_full_device = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")


@contextmanager
def unchanged(folder):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    yield
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


@pytest.fixture
def text(write):
    return write("text.txt", TEXT)


@pytest.fixture
def refuses(run, write, folder):
    """Run a command that must fail in one line. `old.sgram` is there to be spared."""
    write("old.sgram", "an earlier model")

    def refuses(message, *arguments):
        with unchanged(folder):
            outcome = run(*arguments, "--quiet", fails=message)
        assert (outcome.out, outcome.err.count("\n")) == ("", 1)

    return refuses


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


@pytest.mark.parametrize("empty", ["", "\n \n", "\ufeff", "<s> </s>\n"], ids=ascii)
def test_empty_text(refuses, write, tiny_arpa, empty):
    refuses("no text", "train", write("t.txt", empty), "-o", "old.sgram")
    refuses("no text", "eval", tiny_arpa, "t.txt")


def test_missing_files(refuses, text, tiny_arpa):
    missing = f"absent: {NO_SUCH_FILE}"
    refuses(missing, "train", text, "absent", "-o", "old.sgram")
    refuses(missing, "train", text, "--vocab", "absent", "-o", "old.sgram")
    refuses(missing, "convert", "absent", "-o", "old.sgram")
    refuses(missing, "score", tiny_arpa, text, "absent")
    refuses("there is no folder", "train", text, "-o", "absent/m.sgram")


def test_a_folder_in_place_of_a_file(refuses, folder, text):
    refuses("is a directory", "info", folder)
    refuses("is a folder", "train", text, "-o", folder, "--format", "arpa")


def test_an_empty_folder(refuses, tmp_path_factory):
    refuses("no files in the folder", "train", tmp_path_factory.mktemp("empty"), "-o", "old.sgram")


def test_the_output_may_not_replace_the_text(refuses, text):
    refuses("also an input", "train", text, "-o", text.name, "--format", "arpa")


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_cut_off_and_damaged_archives(refuses, write, folder, text, suffix):
    with xopen(f"t.{suffix}", "wt", threads=0) as file:
        file.write(TEXT)
    model = smoothgram.train(text, 2)
    model.save(f"m.arpa.{suffix}")
    model.save(f"m.sgram.{suffix}")
    for command, stem in [("train", "t"), ("convert", "m.arpa"), ("convert", "m.sgram")]:
        name = f"{stem}.{suffix}"
        whole = (folder / name).read_bytes()
        for length in (0, 3, len(whole) // 2, len(whole) - 1):
            write(name, whole[:length])
            refuses("cut off", command, name, "-o", "old.sgram")
        if stem != "t":
            write(name, flipped(whole, len(whole) // 2))
            refuses("damaged", command, name, "-o", "old.sgram")


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_an_empty_archive_among_others_is_not_passed_over(refuses, write, text, suffix):
    refuses("cut off", "train", text, write(f"t.{suffix}", ""), "-o", "old.sgram")


@pytest.mark.parametrize("name", ["m.sgram", "m.arpa"])
def test_a_model_cut_off_anywhere(write, folder, tiny, name):
    tiny.save(name)
    whole = (folder / name).read_bytes().removesuffix(b"\n")
    every_ngram = whole.removesuffix(b"\n\n\\end\\")  # ARPA loads without its end line
    for length in range(len(whole)):
        if whole[:length].rstrip() == every_ngram:
            continue
        with pytest.raises(SmoothgramError, match=name):
            smoothgram.load(write(name, whole[:length]))


def test_a_native_model_with_any_byte_damaged(refuses, write, folder, tiny, text):
    tiny.save("m.sgram")
    whole = (folder / "m.sgram").read_bytes()
    for at in range(len(whole)):
        with pytest.raises(SmoothgramError, match=r"m\.sgram"):
            smoothgram.load(write("m.sgram", flipped(whole, at)))
    refuses("damaged", "eval", "m.sgram", text)


def test_damage_that_loading_does_not_look_for_is_never_copied(refuses, write, text, monkeypatch):
    monkeypatch.setattr(tensor_file, "_QUICK_CHECK_BYTES", 4096)
    smoothgram.train(text).save(path := write("m.sgram", ""))
    write("m.sgram", flipped(path.read_bytes(), path.stat().st_size // 2))
    refuses("checksum of its cells", "convert", path, "-o", "old.sgram")
    for name in ("copy.sgram", "copy.arpa"):
        model = smoothgram.load(path)
        with pytest.raises(SmoothgramError, match="checksum"):
            model.save(name)


def test_a_model_from_a_later_version(refuses, tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(native, "VERSION", "99")
        tiny.save("m.sgram")
    refuses("upgrade smoothgram", "info", "m.sgram")


@pytest.mark.parametrize("name", ["m.arpa", "m.sgram", "m.arpa.gz"])
def test_a_model_given_as_text_and_text_as_a_model(refuses, text, name):
    smoothgram.train(text, 2, lowercase=True).save(name)
    refuses("is a model", "train", name, "-o", "old.sgram")
    refuses("is a model", "train", name, "--encoding", "latin-1", "-o", "old.sgram")
    refuses("is a model", "train", text, "--vocab", name, "-o", "old.sgram")
    refuses("is a model", "eval", name, name)
    refuses("is not a model", "eval", text, name)


@pytest.mark.parametrize("name", ["m.sgram", "m.arpa", *(f"m.arpa.{kind}" for kind in ARCHIVES)])
def test_a_disk_that_fills_up(refuses, write, text, name):
    resource = pytest.importorskip("resource")
    smoothgram.train(text).save(name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        refuses(f"cannot write {name}: file too large", "train", text, "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@needs_full_device
def test_a_full_device(refuses, tiny_arpa):
    refuses("/dev/full: no space", "convert", tiny_arpa, "-o", "/dev/full", "--format", "arpa")
    assert Path("/dev/full").is_char_device()


@needs_full_device
@pytest.mark.parametrize("command", ["eval", "score"])
def test_standard_output_on_a_full_device(run_process, tiny_arpa, text, command):
    with Path("/dev/full").open("wb") as full:
        outcome = run_process(command, tiny_arpa, text, "-q", stdout=full, fails="no space")
    assert outcome.err.count("\n") == 1


def test_ctrl_c_while_the_command_line_is_imported(folder):
    (folder / "click.py").write_text("raise KeyboardInterrupt")  # found before the real one
    ended = subprocess.run(COMMAND, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "smoothgram: interrupted\n")


@needs_signals
@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "terminated")]
)
def test_a_signal_while_reading(folder, number, message):
    with (
        unchanged(folder),
        subprocess.Popen(
            [*COMMAND, "train", "-", "-o", "m.sgram", "-q"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A background job's children would inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
    ):
        process.stdin.write(b"red fox\n" * 300_000)  # more than a pipe holds, so it has begun
        process.send_signal(number)
        errors = process.communicate(timeout=120)[1].decode()
    assert (process.returncode, errors) == (128 + number, f"smoothgram: {message}\n")


def test_ctrl_c_while_writing(refuses, text, monkeypatch):
    def interrupt(stream, *arguments):
        stream.write(bytes(100_000))
        raise KeyboardInterrupt

    monkeypatch.setattr(tensor_file, "write", interrupt)
    refuses("interrupted", "train", text, "-o", "old.sgram")


@pytest.mark.parametrize("command", ["score", "train"])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_stops_early_ends_the_command_quietly(
    write, tiny_arpa, monkeypatch, command, unbuffered
):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    text = write("t.txt", "\n".join([TEXT] * 20))
    arguments = [tiny_arpa, text] if command == "score" else [text, "-o-", "--format=arpa"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, command, *arguments, "-q"], **pipes) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141  # 128 + SIGPIPE


def test_saving_keeps_links_and_permissions(write, link, folder, tiny):
    write("real.arpa", "").chmod(0o640)
    mode = (folder / "real.arpa").stat().st_mode
    link("link.arpa", "real.arpa")
    tiny.save("link.arpa")
    assert (folder / "link.arpa").is_symlink()
    assert (folder / "real.arpa").stat().st_mode == mode
    assert smoothgram.load("real.arpa").ngrams == tiny.ngrams


def test_an_error_in_saving_names_the_file_that_was_asked_for(folder, tiny):
    with pytest.raises(OSError) as caught:
        tiny.save("absent/m.arpa")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, "absent/m.arpa")


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (collector, "MAX_WORDS", "2^30 words"),
        (collector, "MAX_SPELLING_BYTES", "4 GiB of spelling"),
        (sources, "MAX_LINE_BYTES", "1 GiB"),
    ],
)
def test_limits_in_training(refuses, write, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 1000)
    text = write("t.txt", " ".join(map(str, range(20_000))))
    refuses(message, "train", text, "-o", "old.sgram")


def test_the_limit_of_commands_that_cannot_use_shards(refuses, text, monkeypatch):
    monkeypatch.setattr(training_text, "MAX_TOKENS_IN_MEMORY", 1000)
    refuses("2^31 tokens", "compare", "--train", text, "--test", text)


def test_limits_in_reading_arpa(refuses, write):
    sizes = "".join(f"ngram {order}=1\n" for order in range(1, 66))
    refuses("limit of 64", "info", write("m.arpa", f"\\data\\\n{sizes}"))


def test_a_mistaken_option(refuses, text):
    refuses("train --help", "train", text, "-o", "old.sgram", "--order", "three")


def test_help_lists_each_command_under_its_job(run):
    text = run("--help").out
    assert "\nTrain:\n  train " in text
    assert all(text.count(f"\n  {name} ") == 1 for name in commands.commands)


def test_help_imports_nothing_heavy():
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [*COMMAND, "train", "-h"], capture_output=True, text=True, env=environment
    )
    assert "--order" in done.stdout
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {"numpy", "numba", "rich"}


def test_filter_makes_no_folder_with_the_name_of_a_file(refuses, text, tiny_arpa):
    refuses("-o takes a folder", "filter", tiny_arpa, text, "-o", "kept.jsonl.gz")


@pytest.mark.parametrize("name", ["modèle.sgram", "m.arpa"])
def test_a_loaded_model_s_file_can_be_replaced(run, folder, text, tiny, name):
    """Windows does not let a file be renamed over one that is mapped."""
    smoothgram.train(text, 2).save(name)
    loaded = smoothgram.load(name)
    expected = loaded.score("w1 w2")
    loaded.save(name)
    run("convert", name, "-o", name)
    assert smoothgram.load(name).score("w1 w2") == pytest.approx(expected)
    tiny.save(name)
    assert smoothgram.load(name).ngrams == tiny.ngrams
    assert loaded.score("w1 w2") == expected
    del loaded
    gc.collect()
    assert {path.name for path in folder.iterdir()} == {name, text.name}
