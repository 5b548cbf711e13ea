"""`check`: the faults that it finds, and its verdicts against the real decoders."""

import math
import re
import subprocess
import sys
from importlib.util import find_spec

import plain
import pytest
from conftest import DATA, NORMALISED, PEER_PROGRAMS, PEERS
from plain_editing import arpa_text, is_learned, passages
from xopen import xopen

import smoothgram

LINES = [line.replace("w", "") for line in plain.random_lines(1, 40, words=9)]
READERS = {
    "KenLM": ("query",),
    "OpenGrm": ("ngramread", "--ARPA"),
    "Kaldi": ("kaldilm", "arpa2fst"),
    "PocketSphinx": ("pocketsphinx", "NGramModel.readfile"),
}
SHARED_DIALECTS = [
    "kaldi/input.arpa",
    "kaldi/missing_backoffs.arpa",
    "kaldi/unused_backoffs.arpa",
    "opengrm/earnest.arpa.xz",
    "sphinx/100.lm.gz",
    "sphinx/turtle.lm",
    "sphinx/turtle.ug.lm",
]
# Each is a pattern, and what replaces it in a sound trigram file.
EDITS = {
    "mark": (r"\A", "\ufeff"),
    "mark-alone": (r"\A", "\ufeff\n"),
    "comment": (r"\A", "# a comment\n"),
    "padded-data": (r"data\\", r"data\\ "),
    "blank-after-data": (r"data\\", r"data\\\n"),
    "padded-counts": (r"ngram (\d)=", r"ngram  \1=\t "),
    "spaced-equals": (r"=", " = "),
    "no-blank-after-counts": (r"\n(\\1-)", r"\1"),
    "no-blank-after-unigrams": (r"\n(\\2-)", r"\1"),
    "no-blank-before-end": (r"\n(\\end)", r"\1"),
    "blank-in-section": (r"(\\2-grams:\n.*\n)", r"\1\n"),
    "epilogue": (r"\Z", "more\n"),
    "no-end-line": (r"\\end\\\n", ""),
    "htk-markers": (r"<(/?)s>", r"<\1S>"),
    "no-last-newline": (r"\n\Z", ""),
    "tabs-between-words": (r"(?m)^(\S+\t\S+) ", r"\1\t"),
    "space-before-backoff": (r"( \S+)\t", r"\1 "),
    "last-space": (r"(?m)^(-.*)", r"\1 "),
    "last-tab": (r"(?m)^(-.*)", r"\1\t"),
    "no-begin": (r".*<s>.*\n", ""),
    "no-end": (r".*</s>.*\n", ""),
    "top-zeros": (r"(\t\S+ \S+ \S+)\n", r"\1\t0\n"),
    "top-backoffs": (r"(\t\S+ \S+ \S+)\n", r"\1\t-0.2\n"),
    "inner-top-backoffs": (r"(\t\S+ \S+ \d)\n", r"\1\t-0.2\n"),
    "infinity": (r"-99", "-inf"),
    "infinite-backoff": (r"(\t<s>\t).*", r"\1-inf"),
    "end-backoff": (r"(\t</s>\t).*", r"\1-0.3"),
    "no-prefix": (r".*\t<s> 0\t.*\n", ""),
    "no-suffix": (r".*\t0 </s>\t.*\n", ""),
    "positive": (r"(\\3-grams:\n)\S+", r"\g<1>2e-07"),
}


@pytest.fixture(scope="module")
def model():
    return smoothgram.train(LINES, 3)


@pytest.fixture(scope="module")
def edited(model):
    """`edited(pattern, replacement)` is the model's ARPA so changed, with its counts mended."""
    sound = arpa_text(model)

    def edited(pattern, replacement):
        text, changes = re.subn(pattern, replacement, sound)
        assert changes
        for order, lines in re.findall(r"(?s)\\(\d)-grams:\n(.*?)(?=\n\\)", text):
            rows = sum(map(bool, lines.split("\n")))
            text = re.sub(rf"(ngram +{order}\s*=\s*)\d+", rf"\g<1>{rows}", text)
        return text

    return edited


@pytest.fixture(params=READERS)
def reader(request, folder):
    """A decoder's name, and a function that tells whether it loads a file."""
    name, *rest = READERS[request.param]
    if name in PEER_PROGRAMS:
        command = [PEERS / PEER_PROGRAMS[name], *rest]
        if not command[0].exists():
            pytest.skip(f"needs {PEER_PROGRAMS[name]} in $LM_BENCH/peers")
    else:
        if not find_spec(name):
            pytest.skip(f"needs the package {name}")
        command = [sys.executable, "-c", f"import sys, {name}; {name}.{rest[0]}(sys.argv[1])"]

    def loads(path):
        return not subprocess.run([*command, path], input=b"", capture_output=True).returncode

    return request.param, loads


def wrong_verdicts(reader, paths):
    name, loads = reader
    return [p.name for p in paths if loads(p) == bool(smoothgram.load(p).check().decoders[name])]


@pytest.fixture(scope="module")
def our_files(model, tmp_path_factory):
    folder, learned = tmp_path_factory.mktemp("ours"), smoothgram.train(passages(0), 5, "learned")
    assert is_learned(learned)
    models = {
        "plain": model,
        "pruned": model.prune(size=50),
        "bare": model.prune(size=model.ngrams[0]),
        "sized": smoothgram.train(LINES, 5, size=80),
        "mixed": smoothgram.mix([model, smoothgram.train(["a b 0"], 2)]),
        "learned": learned,
    }
    for name, own in models.items():
        own.save(folder / f"{name}.arpa")
    return sorted(folder.iterdir())


def test_decoders_load_every_kind_of_file_that_we_write(reader, our_files):
    name, loads = reader
    for path in our_files:
        findings = smoothgram.load(path).check()
        assert (findings.faults, findings.decoders[name], loads(path)) == ([], [], True), path.name


def test_verdicts_on_dialects(reader, edited, write):
    paths = [path for path in sorted(DATA.rglob("*.arpa")) if "wrong" not in path.name]
    paths += [write(f"{name}.arpa", edited(*edit)) for name, edit in EDITS.items()]
    for order in (1, 5, 6, 7):
        paths.append(write(f"{order}.arpa", arpa_text(smoothgram.train(LINES, order))))
    assert wrong_verdicts(reader, paths) == []


def test_verdicts_on_other_toolkits_files(reader, shared, write):
    paths = []
    for name in SHARED_DIALECTS:
        with xopen(shared(f"arpa/{name}"), "rb", threads=0) as file:
            paths.append(write(f"{name.partition('/')[2]}.txt", file.read()))
    assert wrong_verdicts(reader, paths) == []


def test_quirks_far_into_a_file_are_found(write):
    text = arpa_text(smoothgram.train(passages(0), 4))
    text = re.sub(r"(\t\S+ \S+ \S+ \S+)\n", r"\1\t0\n", text) + "more\n"
    decoders = smoothgram.load(write("long.arpa", text)).check().decoders
    assert text.index("\\4-grams") > 1 << 16
    assert decoders["KenLM"] == ["text stands after \\end\\"]
    assert decoders["Kaldi"] == ["the top order has a back-off column"]


def test_nemo_takes_single_characters_from_line_one(model):
    def reasons(model):
        return " ".join(model.check().decoders["NeMo NGPU-LM"])

    assert reasons(model) == reasons(smoothgram.train(["\u0100 \xa0 \U0001f600"], 2)) == ""
    assert "one character" in reasons(smoothgram.train(["ab c"], 2))
    assert "one character" in reasons(smoothgram.train(LINES, 2, unk="<UNK>"))
    assert "line 1" in reasons(smoothgram.train(LINES, 2, lowercase=True))


@pytest.mark.parametrize("method", NORMALISED)
@pytest.mark.parametrize("options", [{}, {"boundaries": False}, {"max_vocab": 5, "vocab_size": 99}])
def test_trained_models_have_no_faults(method, options):
    model = smoothgram.train(LINES, 3, method, **options)
    assert model.check().faults == []
    assert model.check().largest_error < 1e-5


def test_sums_by_hand(tiny):
    unigrams = 0.1 + 10**-0.7 + 10**-0.5 + 10**-0.6
    after_red = 10**-0.4 + 10**-0.3 * (unigrams - 10**-0.6)
    faults = tiny.check().faults
    assert faults[0] == f"the unigrams sum to {unigrams:.6g}"
    assert re.fullmatch(r"4 of the 1-word .* 'red', sums to 0\.70\d+", faults[1])
    assert math.isclose(float(faults[1].split()[-1]), after_red, rel_tol=1e-5)


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (EDITS["no-prefix"], "lack their prefix"),
        (EDITS["no-suffix"], "lack their suffix"),
        (EDITS["positive"], "above 0"),
        ((r"\S+(\t</s>\t)", r"0\1"), "the unigrams sum to 1."),
        ((r"(\t0 1\t).*", r"\g<1>0.5"), "1 of the 2-word contexts"),
        ((r"(\t0 1\t).*", r"\g<1>400"), "the worst, '0 1', sums to"),
    ],
)
def test_each_fault_is_named(write, edited, edit, fault):
    findings = smoothgram.load(write("model.arpa", edited(*edit))).check()
    assert not findings.ok
    assert fault in str(findings)


def test_stupid_backoff_is_a_fault_that_no_decoder_takes():
    findings = smoothgram.train(LINES, 3, "stupid-backoff").check()
    assert "not probabilities" in findings.faults[0]
    assert all(findings.decoders.values())


def test_the_exit_status_tells_of_faults(run, model, tiny_arpa):
    model.save("model.sgram")
    assert run("check", "model.sgram", "--json").json["ok"] is True
    done = subprocess.run(
        [sys.executable, "-m", "smoothgram", "check", "-q", tiny_arpa],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout[:6], done.stderr) == (1, "Fault:", "")


def test_damage_to_a_native_file_is_found(run, model, folder):
    model.save("model.sgram")
    data = bytearray((folder / "model.sgram").read_bytes())
    data[len(data) * 2 // 3] ^= 1
    (folder / "model.sgram").write_bytes(data)
    run("check", "model.sgram", fails="damaged")
