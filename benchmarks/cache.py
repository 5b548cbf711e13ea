"""The cache: what it gains, what it costs, and the fit of its gate's first coefficients."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import smoothgram
from benchmarks import bench
from benchmarks.bench import OURS, SHARED, once, timed
from smoothgram.lm.protocol import Scores
from smoothgram.models.cache import gate
from smoothgram.models.cache.components import COMPONENTS, FEATURES, Evidence
from smoothgram.text.corpus import read_blocks

_METHODS = ("kneser-ney", "ensemble")
_MEAN_DOCUMENT_LINES = (None, 30)  # a whole file, and short documents
_STEPS = (0.03, 0.02, 0.01, 0.005, 0.002, 0.001)
_BATCHES, _BATCH_TOKENS = 100, 500


def cache(*names: str) -> None:
    """Perplexity of known words, and the time of `eval`."""
    bench.heading("5-grams, without and with --cache", "Text", "Method", "Perplexity", "Seconds")
    for name in names or ("ptb", "brown"):
        text = bench.corpus(name)
        for method in _METHODS:
            once(f"{OURS} train {text.train} --smoothing {method} -o m.sgram", "m.sgram")
            model = smoothgram.load("m.sgram")
            found = [
                its.evaluate(text.test).perplexity_known for its in (model, model.with_cache())
            ]
            runs = [timed(f"{OURS} eval m.sgram {text.test} {flag}") for flag in ("", "--cache")]
            seconds = ", ".join(f"{run.seconds:.2f}" for run in runs)
            bench.row(text.name, method, ", ".join(f"{value:.1f}" for value in found), seconds)


def cache_gate() -> None:
    """Rewrite the package's `gate.txt`, from the validation texts of Penn Treebank and Brown."""
    folders = [SHARED / "corpora" / name for name in ("ptb", "brown")]
    fit_gate(
        [
            (smoothgram.train(folder / "train.txt.xz", smoothing=method), folder / "valid.txt.xz")
            for folder in folders
            for method in _METHODS
        ]
    )


def fit_gate(models: list[tuple[smoothgram.Model, Path]]) -> None:
    """By the gate's own gradient descent, on tokens in random order and with a falling step."""
    random = np.random.default_rng(0)
    coefficients = np.zeros((FEATURES, gate.WIDTH), np.float32)
    coefficients[0, 1:COMPONENTS] = -4
    texts = [text for model, path in models for text in _examples(model, path, random)]
    never, mixed = np.zeros(_BATCH_TOKENS, bool), np.empty((_BATCH_TOKENS, gate.RESULTS))
    for step in np.repeat(_STEPS, _BATCHES):
        for words, evidence, pools_oovs in texts:
            at = random.integers(len(words), size=_BATCH_TOKENS)
            learner = gate.Gate(gate.initial_coefficients(), coefficients.reshape(-1), pools_oovs)
            batch = Evidence(*(part[at] for part in evidence))
            gate.mix_into(learner, words[at], never, batch, step, mixed)
    np.savetxt(gate.COEFFICIENTS_FILE, coefficients[:, :COMPONENTS], "%6.2f")


def _examples(
    model: smoothgram.Model, path: Path, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, Evidence, bool]]:
    for lines in _MEAN_DOCUMENT_LINES:
        reader, words, evidence = model.with_cache().stored.lm.reader(), [], []
        for scored in model.scorer.whole_corpus(lambda scored: scored, read_blocks(path), 1):
            text, scores = scored.text, Scores(scored.log10s, scored.lengths)
            starts = text.document_starts[random.random(len(text.lines)) < 1 / (lines or np.inf)]
            for run in reader.runs(text.tokens, text.oovs, starts, scores):
                words.append(run.words)
                evidence.append(reader.observe(run))
        joined = Evidence(*map(np.concatenate, zip(*evidence, strict=True)))
        yield np.concatenate(words), joined, reader.background.pools_oovs
