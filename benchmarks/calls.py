"""Time calls within one Python, and print the figures as JSON. It runs in the peers' Python too."""

import json
import math
import multiprocessing
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path

_FIRST_LINES, _CONTEXTS = 200_000, 2000


def seconds(work):
    work()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def test_lines(path):
    lines = Path(path).read_text("utf-8").split("\n")[:-1][:_FIRST_LINES]
    return lines, 1e9 / sum(len(line.split()) + 1 for line in lines)


def module(name, path, test, *wanted):
    """KenLM's interface, in nanoseconds per token."""
    kenlm = import_module(name)
    model, (lines, scale) = kenlm.Model(path), test_lines(test)
    sentences = [[*line.split(), "</s>"] for line in lines]

    def step_through():
        state, after = kenlm.State(), kenlm.State()
        for words in sentences:
            model.BeginSentenceWrite(state)
            for word in words:
                model.BaseScore(state, word, after)
                state, after = after, state

    def every_token():
        for line in lines:
            list(model.full_scores(line))

    jobs = {
        "score": lambda: [model.score(line) for line in lines],
        "full_scores": every_token,
        "BaseScore": step_through,
    }
    return {job: seconds(jobs[job]) * scale for job in wanted}


def ours(path, test, *wanted):
    """smoothgram's calls, in nanoseconds per token; predictions in nanoseconds per call."""
    import smoothgram

    model, (lines, scale) = smoothgram.load(path), test_lines(test)
    contexts = [" ".join(line.split()[: 1 + at % 7]) for at, line in enumerate(lines[:_CONTEXTS])]

    def every_token():
        for line in lines:
            model.score_tokens(line)

    def predict(contexts, k):
        return lambda: [len(model.predict(context, k)) for context in contexts], 1e9 / len(contexts)

    jobs = {
        "batch": (lambda: model.score_batch(lines), scale),
        "one thread": (lambda: model.score_batch(lines, threads=1), scale),
        "score": (lambda: [model.score(line) for line in lines], scale),
        "score_tokens": (every_token, scale),
        "predict 10": predict(contexts, 10),
        "predict": predict(contexts[:20], None),
    }
    wanted = wanted or ("batch", "one thread", "score")
    return {job: seconds(jobs[job][0]) * jobs[job][1] for job in wanted}


def nltk(train, test, sentences):
    """NLTK's seconds to train, and to score the test text (extrapolated from a sample)."""
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import pad_both_ends, padded_everygram_pipeline
    from nltk.util import ngrams

    start, model = time.perf_counter(), KneserNeyInterpolated(3)
    model.fit(*padded_everygram_pipeline(3, [line.split() for line in test_lines(train)[0]]))
    trained, (lines, scale) = time.perf_counter(), test_lines(test)
    sample = lines[:: len(lines) // int(sentences)]
    grams = [gram for line in sample for gram in ngrams(pad_both_ends(line.split(), 3), 3)]
    model.perplexity(grams)
    scoring = (time.perf_counter() - trained) / len(grams) * 1e9 / scale
    return {"train": trained - start, "score": scoring, "sample": len(grams)}


def _filter_file(job):
    import kenlm

    model, source, output = kenlm.Model(job[0]), Path(job[1]), Path(job[2])
    with source.open() as records, (output / source.name).open("w") as out:
        for line in records:
            record = json.loads(line)
            sentences = [part for part in record["text"].split("\n") if part.strip()]
            tokens = sum(len(sentence.split()) + 1 for sentence in sentences)
            record["perplexity"] = math.pow(10, -sum(map(model.score, sentences)) / tokens)
            out.write(json.dumps(record) + "\n")


def filter_loop(model, folder, output, processes):
    """Add a perplexity to each JSON record with KenLM, as a data pipeline would."""
    Path(output).mkdir()
    with multiprocessing.Pool(int(processes)) as pool:
        pool.map(_filter_file, [(model, path, output) for path in Path(folder).iterdir()], 1)
    return {}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
