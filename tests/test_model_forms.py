"""A model is the same in every form, on any number of threads, and in other processes."""

import json
import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import plain
import pytest
from pytest import approx
from safetensors import safe_open

import smoothgram
from smoothgram import SmoothgramError

LINES, UNSEEN = plain.random_lines(1), plain.random_lines(2, 50, words=35)
KINDS = {
    "default": ("kneser-ney", {}),
    "pruned": ("kneser-ney", {"prune": (12, 12, 13), "vocab_size": 100}),
    "stream": ("kneser-ney", {"boundaries": False}),
    "closed": ("kneser-ney", {"closed_vocab": True}),
    "mle": ("mle", {}),
}


def through(*names, **options):
    def form(model):
        for name in names:
            model.save(name, **options)
            model = smoothgram.load(name)
        return model

    return form


def pickled(model):
    return pickle.loads(pickle.dumps(model))


def scored(model):
    """Scoring replaces a model's listing with its trie."""
    model.score("")
    return model


FORMS = {
    "fresh": lambda model: model,
    "mapped": through("m.sgram"),
    "read into memory": through("m.sgram.gz"),
    "compact": through("m.sgram", compact=True),
    "compact and pickled": lambda model: pickled(through("m.sgram.gz", compact=True)(model)),
    "quantised to enough bits": through("m.sgram", quantize=20),
    "arpa": through("m.arpa"),
    "there and back": through("m.lm.zst", "m.sgram", "m.arpa.bz2", "m.sgram.xz"),
    "saved after scoring": lambda model: through("m.arpa")(scored(model)),
    "pickled": pickled,
    "pickled after scoring": lambda model: pickled(scored(model)),
    "mapped and pickled": lambda model: pickled(through("m.sgram")(model)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_form_is_the_same_model(folder, kind, form):
    method, options = KINDS[kind]
    fresh = smoothgram.train(LINES, 3, method, lowercase=True, **options)
    expected = getattr(plain, method.replace("-", "_"))(LINES, 3, **options)
    signature = pickled(fresh).evaluate(UNSEEN).signature
    model, lines = FORMS[form](fresh), LINES[:10] + UNSEEN
    scores = approx([expected.score(line) for line in lines], abs=1e-4)
    assert (model.order, model.ngrams, model.recipe) == (3, expected.ngrams, fresh.recipe)
    assert set(model.vocabulary) - {"<s>"} == set(expected.words)
    assert [model.score(line.upper()) for line in lines] == scores
    assert model.score_batch(lines).tolist() == scores
    assert model.prob("w1", ["w2", "w0"]) == approx(expected.prob("w1", ["w2", "w0"]), rel=1e-5)
    assert model.evaluate(UNSEEN).signature == signature


@pytest.mark.parametrize("form", ["fresh", "mapped", "compact", "read into memory", "arpa"])
def test_a_models_arrays_are_read_only(folder, form):
    table = FORMS[form](smoothgram.train(LINES, 2)).stored.table
    assert not any(array.flags.writeable for array in [*table.layout(), table.vocabulary.spellings])


@pytest.fixture(scope="module")
def many_lines():
    """Enough for every stage to cut its work into several parts."""
    return plain.random_lines(3, 30_000, words=2000, longest=14)


@pytest.mark.parametrize("name", ["m.sgram", "m.arpa"])
def test_same_bytes_for_any_threads_and_line_order(folder, many_lines, name):
    files = set()
    for threads in (1, 2, 5):
        lines = random.Random(threads).sample(many_lines, len(many_lines))
        smoothgram.train(lines, 4, max_vocab=1500, threads=threads).save(name, threads=threads)
        smoothgram.load(name, threads=threads).save(f"again-{name}", threads=threads)
        files |= {(folder / name).read_bytes(), (folder / f"again-{name}").read_bytes()}
    assert len(files) == 1


def test_compressed_files_hold_no_name_or_time(folder, tiny):
    tiny.save("m.arpa.gz")
    flags_and_time = (folder / "m.arpa.gz").read_bytes()[3:8]
    assert flags_and_time == bytes(5)


def test_threads_share_a_model_from_its_first_score(many_lines):
    model, lines = smoothgram.train(many_lines, 3), many_lines[:500]
    with ThreadPoolExecutor(4) as pool:
        batches = [pool.submit(model.score_batch, lines) for _ in range(4)]
        singles = list(pool.map(model.score, lines))
    assert all(batch.result().tolist() == singles for batch in batches)


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # NumPy's BLAS has threads
def test_worker_processes(folder, tiny, method):
    models = [tiny, through("m.sgram")(tiny), smoothgram.train(["red fox", "red hen"], 2)]
    tiny.score_batch(["red fox"] * 1000, threads=2)  # threads have come and gone before the fork
    with multiprocessing.get_context(method).Pool(2) as pool:
        for model, score in zip(models, [-0.7, -0.7, -0.864867], strict=True):
            assert pool.map_async(model.score, ["red fox"] * 4).get(120) == approx([score] * 4)
            batch = pool.apply_async(model.score_batch, [["red fox"] * 1000], {"threads": 2})
            assert batch.get(120).tolist() == approx([score] * 1000)


def test_a_mapped_model_travels_by_path_while_its_file_is_unchanged(folder, tiny):
    model = through("m.sgram")(smoothgram.train(LINES))
    by_path = pickle.dumps(model)
    assert len(by_path) < 1000
    tiny.save("m.sgram")
    assert pickled(model).score(LINES[0]) == model.score(LINES[0])
    with pytest.raises(SmoothgramError, match="has changed"):
        pickle.loads(by_path)


def test_standard_tools_open_the_native_format(folder, tiny):
    tiny.save("m.sgram")
    with safe_open("m.sgram", "np") as file:
        assert json.loads(file.metadata()["model"])["rows"] == [5, 3]
        assert b"\nred\n" in file.get_tensor("spellings").tobytes()


@pytest.mark.parametrize("format", ["sgram", "arpa"])
def test_a_model_is_recognised_by_its_content(run, tiny_arpa, corpus, format):
    run("convert", tiny_arpa, "-o", "model", fails="--format")
    run("convert", tiny_arpa, "-o", "model", "--format", format)
    assert run("info", "model", "--json").json["format"] == format
    piped = run("convert", "model", "-o", "-", "--format", format).raw
    assert run("score", "-", corpus, stdin=piped).out == "-0.700000\n-2.200000\n"
