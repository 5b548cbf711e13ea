"""Logits for any sentence, from a recogniser that now and then mishears a letter."""

import json
import string

import numpy as np

VOCAB = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]


def logits_for(text, chance=None):
    """Each character has a frame, and a blank one after it. With no `chance`, none is misheard."""
    logits = np.zeros((2 * len(text), len(VOCAB)), np.float32)
    logits[1::2, 0] = 14
    for at, character in enumerate(text.upper().replace(" ", "|")):
        logits[2 * at, VOCAB.index(character)] = 14
        if chance and character != "|" and chance.random() < 0.06:
            logits[2 * at, 6 + int(26 * chance.random())] = 13 + 5 * chance.random()
    return logits


def write_recordings(folder, name, sentences, chance=None):
    """NAME.npz, NAME.ref and vocab.json."""
    texts = {f"{name}-{at}": text.upper() for at, text in enumerate(sentences, 1)}
    np.savez(folder / name, **{key: logits_for(text, chance) for key, text in texts.items()})
    (folder / f"{name}.ref").write_text("".join(f"{key} {text}\n" for key, text in texts.items()))
    (folder / "vocab.json").write_text(json.dumps({label: at for at, label in enumerate(VOCAB)}))
