"""Decode the speech fixture with one peer, in that peer's Python. `decoding.py` runs this.

    python decoder_peers.py PEER FOLDER ARPA WEIGHTS

WEIGHTS is a JSON list of [model weight, word bonus]. With several, it prints the dev texts under
each. With one, it prints the test texts and the processor's seconds.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np


def pyctcdecode(labels, arpa, module="pyctcdecode"):
    build = __import__(module).build_ctcdecoder
    words = [*unigrams(arpa)]
    return lambda alpha, beta: build(labels, arpa, words, alpha, beta).decode


def flashlight(labels, arpa):
    from flashlight.lib.text import decoder as search
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    words, space = Dictionary([*unigrams(arpa), "<unk>"]), labels.index(" ")
    model, trie = KenLM(arpa, words), search.Trie(len(labels), space)
    start = model.start(False)
    for word in unigrams(arpa):
        index = words.get_index(word)
        trie.insert([*map(labels.index, word), space], index, model.score(start, index)[1])
    trie.smear(search.SmearingMode.MAX)

    def under(weight, bonus):
        options = search.LexiconDecoderOptions(
            32, 6, 15, weight, bonus, -np.inf, 0, False, search.CriterionType.CTC
        )
        unknown = words.get_index("<unk>")
        decoder = search.LexiconDecoder(options, trie, model, space, 0, unknown, [], False)

        def decode(logits):
            best = decoder.decode(logits.ctypes.data, *logits.shape)[0]
            return " ".join(words.get_entry(word) for word in best.words if word >= 0)

        return decode

    return under


def unigrams(arpa):
    section = Path(arpa).read_text("utf-8").partition("\\1-grams:")[2].partition("\\2-grams:")[0]
    words = (line.split()[1] for line in section.strip().splitlines())
    return (word for word in words if not word.startswith("<"))


def main(peer, folder, arpa, weights):
    labels, weights = json.loads(Path(folder, "labels.json").read_text()), json.loads(weights)
    under = flashlight(labels, arpa) if peer == "flashlight" else pyctcdecode(labels, arpa, peer)
    with np.load(Path(folder, "ctc-dev.npz" if len(weights) > 1 else "ctc-test.npz")) as archive:
        recordings = [logits.astype(np.float32) for logits in archive.values()]
    runs = []
    for pair in weights:
        decode, start = under(*pair), time.process_time()
        texts = [decode(logits) for logits in recordings]
        runs.append({"texts": texts, "seconds": time.process_time() - start})
    print(json.dumps(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
