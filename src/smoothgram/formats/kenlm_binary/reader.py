"""Read any kind of KenLM binary, in place."""

from dataclasses import replace

import numpy as np
import xxhash

from smoothgram.backoff.table import Table
from smoothgram.formats.kenlm_binary.header import TRIE, Cursor, read_header
from smoothgram.formats.kenlm_binary.probing import read_probing
from smoothgram.formats.kenlm_binary.settings import with_unknown
from smoothgram.formats.kenlm_binary.trie import read_trie
from smoothgram.formats.stored import StoredModel
from smoothgram.formats.tensor_file import FileContent

_SAMPLES, _SAMPLE_BYTES = 64, 1 << 12


def read(content: FileContent, name: str, mapped: bool) -> StoredModel:
    file = Cursor(np.frombuffer(content, np.uint8), name)
    header = read_header(file)
    is_trie = header.kind >= TRIE
    # Other data may follow a model without words: DeepSpeech's .scorer has its lexicon there.
    vocabulary, layout = (read_trie if is_trie else read_probing)(file, header)
    vocabulary = with_unknown(vocabulary, header.unknown)
    table = Table(vocabulary, layout, rows=[vocabulary.size, *header.counts[1:]])
    recipe = replace(header.recipe, boundaries=header.recipe.boundaries and vocabulary.has_markers)
    kind = "kenlm-trie" if is_trie else "kenlm-probing"
    return StoredModel(table, recipe, {}, kind, fingerprint(content) if mapped else None)


def fingerprint(data: FileContent) -> str:
    """The file has no checksum, so this hashes samples from all over it."""
    digest = xxhash.xxh3_128(str(len(data)).encode())
    for start in range(0, len(data), max(len(data) // _SAMPLES, _SAMPLE_BYTES)):
        digest.update(data[start : start + _SAMPLE_BYTES])
    return digest.hexdigest()
