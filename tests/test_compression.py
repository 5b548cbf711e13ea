"""Any bytes come back, at the cost that `eval` gives them, and only under the same model."""

import math
import random
from pathlib import Path

import plain
import pytest
from conftest import DATA, NORMALISED
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError, compress, decompress
from smoothgram.tasks.compression import container

TRAIN, TEST = plain.random_lines(1, 3000, 2000), plain.random_lines(2, 4000, 2500)
PROSE = (DATA / "golden.txt").read_text("utf-8")
AWKWARD = (
    "\ufeff<s> The  WHALE\u2019s caf\u00e9, cafe\u0301 \u0130\u00df (20) \u9be8\U0001f40b</s>\r\n"
    "\n\n\t<unk> </s> <s> \u2581 \ufffd ##a McDonald \0 \x0b\u2028 "
).encode() + b"\xff\xc3 \xed\xa0\x80 end"
RECIPES = [
    {},
    {"lowercase": True, "tokenizer": "words"},
    {"tokenizer": "words", "boundaries": False},
    {"tokenizer": "chars", "lowercase": True},
    {"labels": ["", " ", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]},
    {"closed_vocab": True, "smoothing": "mle"},
    {"smoothing": "stupid-backoff"},
]


def as_file(lines, end="\n"):
    return "".join(line + end for line in lines if line.strip()).encode()


def assert_costs_what_eval_says(model, lines, end="\n", rel=0.02):
    data = as_file(lines, end)
    packed = compress(model, data)
    assert decompress(model, packed) == data
    expected = model.evaluate(data.decode().splitlines()).bits_per_byte
    assert 8 * len(packed) / len(data) == approx(expected, rel=rel)


@pytest.fixture(scope="module")
def model():
    return smoothgram.train(TRAIN, 3)


@pytest.fixture(scope="module", params=RECIPES, ids=str)
def prose_model(request):
    return smoothgram.train(PROSE.splitlines(), 3, **request.param)


@pytest.mark.parametrize("method", [name for name in NORMALISED if name != "mle"])
def test_the_size_is_the_cross_entropy(method):
    assert_costs_what_eval_says(smoothgram.train(TRAIN, 3, method), TEST, rel=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 5, "prune": [0, 0, 1]},
        {"min_count": 2},
        {"min_count": 2, "vocab_size": 100_000},
        {"tokenizer": "chars", "order": 6},
        {"boundaries": False},
        {"boundaries": False, "smoothing": "laplace"},
    ],
    ids=str,
)
def test_the_size_under_other_options(options):
    model = smoothgram.train(TRAIN, **{"order": 3} | options)
    assert_costs_what_eval_says(model, TEST, "\n" if model.recipe.boundaries else " ", rel=0.01)


def test_a_model_that_is_no_table():
    lines = plain.random_lines(1, 4000, 60)
    parts = [smoothgram.train(lines, 2), smoothgram.train(lines[:50], 3)]
    model = smoothgram.mix(parts, dynamic=True)
    assert type(model.stored.lm).__name__ != "Table"
    data = as_file(plain.random_lines(2, 60, 70))
    packed = compress(model, data)
    assert decompress(model, packed) == data
    expected = model.evaluate(data.decode().splitlines()).bits_per_byte * len(data) / 8
    assert 0 < len(packed) - expected < 40


@pytest.mark.parametrize("name", ["bytes.sgram", "pieces.sgram"])
def test_subwords(name):
    pytest.importorskip("tokenizers")
    pytest.importorskip("sentencepiece")
    model = smoothgram.load(DATA / "version1" / name)
    words = (DATA / "version1" / "text.txt").read_text("utf-8").split()
    lines = [" ".join(random.Random(seed).choices(words, k=8)) for seed in range(500)]
    assert_costs_what_eval_says(model, lines)
    data = as_file(lines) + AWKWARD
    assert decompress(model, compress(model, data)) == data


def test_what_the_recipe_loses_is_restored(prose_model):
    data = AWKWARD + (PROSE + PROSE.title() + PROSE.upper().replace("\n", " \r\n")).encode()
    packed = compress(prose_model, data + AWKWARD)
    assert len(packed) < 0.9 * len(data)  # so it was not merely stored
    assert decompress(prose_model, packed) == data + AWKWARD


@given(st.lists(st.binary() | st.text().map(str.encode) | st.just(PROSE[:400].encode())))
def test_any_bytes(prose_model, pieces):
    data = b"".join(pieces)
    assert decompress(prose_model, compress(prose_model, data)) == data


def test_noise_is_stored(model):
    data = random.Random(0).randbytes(5000)
    assert len(compress(model, data)) <= len(data) + 30


@pytest.mark.parametrize("end", ["\n", " ", ""])
def test_many_blocks(model, monkeypatch, end):
    monkeypatch.setattr(container, "BLOCK_BYTES", 500)
    data = as_file(TEST[:60], end) + b"x" * 1200
    assert decompress(model, compress(model, data)) == data


def test_a_sentence_takes_its_bits_rounded_up(run, write):
    model = smoothgram.train(TRAIN, 2, "mle")
    model.save("m.sgram")
    for line in [line for line in TRAIN if len(line) > 30][:10]:
        report = run("compress", "m.sgram", write("a", line + "\n"), "-o", "b", "--json").json
        assert 0 < report["token_bits"] <= math.ceil(model.explain(line).bits + 0.1)  # for no OOVs
        assert report["compressed_bytes"] == Path("b").stat().st_size


def test_every_flipped_bit_and_every_cut_is_refused(model):
    packed = compress(model, as_file(TEST[:3]))
    flipped = [
        (int.from_bytes(packed) ^ 1 << bit).to_bytes(len(packed)) for bit in range(8 * len(packed))
    ]
    for bad in [*flipped, *(packed[:end] for end in range(len(packed))), packed + b"\0"]:
        with pytest.raises(SmoothgramError, match=r"damaged|version"):
            decompress(model, bad)


def test_only_the_same_model_restores_a_file(model, folder):
    data = as_file(TEST[:50])
    packed = compress(model, data)
    for name, options in {"m.arpa": {}, "m.sgram": {}, "c.sgram": {"compact": True}}.items():
        model.save(name, **options)
        assert decompress(name, packed) == data
    for other in (smoothgram.train(TRAIN[1:], 3), smoothgram.train(TRAIN, 3, lowercase=True)):
        with pytest.raises(SmoothgramError, match="another model"):
            decompress(other, packed)


def test_the_commands_take_bytes_as_they_are(run, write, model):
    model.save("m.sgram")
    data = b"\x1f\x8b not an archive\n" + as_file(TEST[:50])
    assert "bits per byte" in run("compress", "m.sgram", write("a.gz", data), "-o", "b.xz").out
    run("decompress", "m.sgram", "b.xz", "-o", "c.gz")
    assert Path("c.gz").read_bytes() == data
    packed = run("compress", "m.sgram", "-", "-o", "-", stdin=data).raw
    assert run("decompress", "m.sgram", "-", "-o", "-", stdin=packed).raw == data
    run("decompress", "m.sgram", write("cut", packed[:-1]), "-o", "c.gz", fails="cut off")
    assert Path("c.gz").read_bytes() == data
    with pytest.raises(SmoothgramError, match="must be bytes"):
        compress(model, "text")
    with pytest.raises(SmoothgramError, match="cache"):
        compress(model.with_cache(), data)


def test_version_1_has_the_same_bytes_on_every_machine():
    folder = DATA / "version1"
    data = (folder / "text.txt").read_bytes().title() + AWKWARD
    packed = (folder / "text.sgz").read_bytes()
    assert len(packed) < len(data)
    assert decompress(folder / "words.sgram", packed) == data
    assert compress(folder / "words.sgram", data) == packed
