"""The CTC decoder: beside its peers, with hot words, and at scale."""

import json
import lzma
import re
import shlex
import time
import tracemalloc
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

import smoothgram
from benchmarks.bench import HOME, PEER_PYTHON, SHARED, Missing, amount, heading, once, row
from smoothgram.evaluation.error_rates import word_errors
from smoothgram.runtime.messages import silenced
from smoothgram.runtime.threads import thread_count

SPEECH = SHARED / "speech"
LABELS = SPEECH / "labels.json"
_DECODERS_PYTHON = HOME / "peers/decoders/bin/python"
_PEER_SCRIPT = Path(__file__).with_name("decoder_peers.py")
_FRAMES_AN_HOUR = 50 * 3600


def _recordings(part):
    if not SPEECH.is_dir():
        raise Missing(f"there is no {SPEECH}")
    lines = (SPEECH / f"ctc-{part}.txt").read_text("utf-8").splitlines()
    references = dict(line.split(" ", 1) for line in lines)
    with np.load(SPEECH / f"ctc-{part}.npz") as archive:
        return list(archive.values()), [references[name] for name in archive]


def _sentences(name):
    """Austen's match the speech. Brown's do not, and are cut down to what the labels write."""
    path = SPEECH / "train.txt.xz" if name == "Austen" else SHARED / "corpora/brown/train.txt.xz"
    lines = lzma.decompress(path.read_bytes()).decode().upper().splitlines()
    return [*filter(None, (" ".join(re.findall(r"[A-Z]+(?:'[A-Z]+)*", line)) for line in lines))]


def _least_seconds(work, rounds=3):
    """The result, and the processor's time in the quickest round."""
    times = []
    for _ in range(rounds):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def _texts(decoder, logits):
    return _least_seconds(lambda: [one.text for one in decoder.decode_batch(logits, threads=1)])


def _errors(references, texts):
    return int(word_errors(references, texts).sum())


def _peer(python, name, arpa, weights):
    if not python.exists():
        raise Missing(f"there is no {python}")
    command = [python, _PEER_SCRIPT, name, SPEECH, arpa, json.dumps(weights)]
    return json.loads(once(shlex.join(map(str, command))).out)


def _peers(arpa, dev_references):
    """Each one's name, test texts and seconds, with the weights that are best on dev."""

    def tuned(name, *ranges):
        grid = [*product(*ranges)]
        runs = _peer(_DECODERS_PYTHON, name, arpa, grid)
        return [grid[np.argmin([_errors(dev_references, run["texts"]) for run in runs])]]

    # ctc-beam-decoder is pyctcdecode's search in C++, so it finds the weights for both.
    same_search = tuned("ctc_beam_decoder", (0.1, 0.2, 0.3, 0.5, 0.7), (-1, 0, 1, 2))
    with_lexicon = tuned("flashlight", (0.5, 1, 1.5, 2, 2.5), (-2, -1, 0, 1))
    for python, name, weights in [
        (PEER_PYTHON, "pyctcdecode", same_search),
        (_DECODERS_PYTHON, "ctc_beam_decoder", same_search),
        (_DECODERS_PYTHON, "flashlight", with_lexicon),
    ]:
        (run,) = _peer(python, name, arpa, weights)
        yield name, run["texts"], run["seconds"]


def decoders(peers="yes"):
    """Word errors on ctc-test, under trigram models, with weights tuned on ctc-dev."""
    dev, (logits, references) = _recordings("dev"), _recordings("test")
    heading("Decoding 16 minutes of speech", "Model", "Decoder", "Errors", "Seconds", "Over ours")
    texts, seconds = _texts(smoothgram.Decoder(LABELS), logits)
    row("none", "smoothgram", _errors(references, texts), amount(seconds), "")
    for corpus in ("Austen", "Brown"):
        model = smoothgram.train(_sentences(corpus), 3)
        model.save("model.arpa")
        untuned = smoothgram.Decoder(LABELS, model)
        ours = {
            "smoothgram": untuned.tuned(*dev),
            "smoothgram, untuned": untuned,
            "smoothgram, beam 100": untuned.with_options(beam=100).tuned(*dev),
        }
        results = [(name, *_texts(decoder, logits)) for name, decoder in ours.items()]
        results += _peers("model.arpa", dev[1]) if peers == "yes" else []
        for name, texts, seconds in results:
            ratio = f"{amount(seconds / results[0][2])}x"
            row(corpus, name, _errors(references, texts), amount(seconds), ratio)


def hotwords(part="test"):
    """The hot words are the references' words that Brown has under three times: names, mostly."""
    dev, (logits, references) = _recordings("dev"), _recordings(part)
    sentences = _sentences("Brown")
    counts, spoken = Counter(" ".join(sentences).split()), {*" ".join(references).split()}
    rare = sorted(word for word in spoken if counts[word] < 3)
    unspoken = [word for word, count in counts.items() if count < 3 and word not in spoken][:1000]
    decoder = smoothgram.Decoder(LABELS, smoothgram.train(sentences, 3)).tuned(*dev)
    columns = "Weight", "Found", "False alarms", "Other words lost", "Errors", "Seconds"
    heading("Hot words, under the Brown model", "List", *columns)
    lists = [("none", [], None)]
    lists += [(f"{len(rare)} rare words", rare, weight) for weight in (3, 6, None, 12)]
    lists += [("and 1,000 unspoken", rare + unspoken, weight) for weight in (3, None, 9)]
    for name, words, weight in lists:
        boosted = decoder.with_options(hotwords=words, hotword_weight=weight)
        texts, seconds = _texts(boosted, logits)
        shown = f"{boosted.hotword_weight:g}" + " (default)" * (weight is None)
        missed, extra, is_hot = Counter(), Counter(), {*rare, *words}.__contains__
        for reference, text in zip(references, texts, strict=True):
            missed += Counter(reference.split()) - Counter(text.split())
            extra += Counter(text.split()) - Counter(reference.split())
        said = sum(map(is_hot, " ".join(references).split()))
        lost, alarms = (sum(map(is_hot, counter.elements())) for counter in (missed, extra))
        cells = f"{said - lost} of {said}", alarms, missed.total() - lost
        row(name, shown * bool(words), *cells, _errors(references, texts), amount(seconds))


def _piece_logits(pieces, references):
    """Made up: a peak for each piece and three blank frames, over noise that may be higher."""
    random, blank = np.random.default_rng(0), len(pieces)
    for ids in pieces.encode(references):
        peaks = np.full(4 * len(ids), blank)
        peaks[::4] = ids
        logits = 2 * random.standard_normal((len(peaks), blank + 1), np.float32)
        logits[np.arange(len(peaks)), peaks] = np.where(
            peaks == blank, 22, random.normal(14, 4, len(peaks))
        )
        yield logits


def _pieces(sentences, references):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_prefix="pieces", vocab_size=5000, minloglevel=2
    )
    logits = [*_piece_logits(sentencepiece.SentencePieceProcessor("pieces.model"), references)]
    frames = sum(map(len, logits))
    heading(
        f"5,000 pieces, {frames:,} made-up frames", "Model of", "Errors", "Seconds", "µs a frame"
    )
    for name, model in {
        "nothing": None,
        "words": smoothgram.train(sentences, 3),
        "pieces": smoothgram.train(sentences, 4, tokenizer="pieces.model"),
        "characters": smoothgram.train(sentences, 6, tokenizer="chars"),
    }.items():
        texts, seconds = _texts(smoothgram.Decoder("pieces.model", model), logits)
        row(name, _errors(references, texts), amount(seconds), amount(1e6 * seconds / frames))


def _long_recordings(sentences, logits):
    decoder = smoothgram.Decoder(LABELS, smoothgram.train(sentences, 3))
    columns = "Seconds, whole", "In chunks of 1 s", "The stream's peak MB", "Same text"
    heading("One long recording", "Minutes", *columns)
    for minutes in (15, 60, 240):
        recording = np.resize(np.concatenate(logits), (_FRAMES_AN_HOUR * minutes // 60, 32))

        def streamed(recording=recording):
            stream = decoder.stream()
            for start in range(0, len(recording), 50):
                stream.feed(recording[start : start + 50])
            return stream.finish().text

        whole, seconds = _least_seconds(lambda r=recording: decoder.decode(r).text, 1)
        chunked, stream_seconds = _least_seconds(streamed, 1)
        tracemalloc.start()
        streamed()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        row(minutes, amount(seconds), amount(stream_seconds), amount(peak), whole == chunked)


def _every_core(sentences, logits):
    decoder = smoothgram.Decoder(LABELS, smoothgram.train(sentences, 3))
    heading(f"A batch of {10 * len(logits):,} sentences", "Threads", "Seconds by the clock")
    for threads in sorted({1, thread_count(None)}):
        start = time.perf_counter()
        decoder.decode_batch(10 * logits, threads=threads)
        row(threads, amount(time.perf_counter() - start))


def _large_vocabulary(sentences):
    words, random = sorted({*" ".join(sentences).split()}), np.random.default_rng(0)
    pairs = random.integers(len(words), size=(1_000_000, 2)).tolist()
    model = smoothgram.train([words[first][:5] + words[second] for first, second in pairs], 2)
    model.score("")
    _, seconds = _least_seconds(lambda: smoothgram.Decoder(LABELS, model), 2)
    heading("Making a decoder", "Words", "Seconds")
    row(f"{len(model.vocabulary):,}", amount(seconds))


def decoding_at_scale():
    """Many labels, long recordings, every core and a large vocabulary."""
    (logits, references), sentences = _recordings("test"), _sentences("Austen")
    with silenced():
        _pieces(sentences, references)
        _long_recordings(sentences, logits)
        _every_core(sentences, logits)
        _large_vocabulary(sentences)
