"""The `.sgram` format. docs/formats.md describes it."""

import json
from typing import IO, Any

import numpy as np

from smoothgram.backoff.fallback import FIXED_DISTRIBUTION, FIXED_PENALTY, SHORTER_CONTEXT, Fallback
from smoothgram.backoff.layouts.compact import Compact
from smoothgram.backoff.layouts.packing import Packer
from smoothgram.backoff.layouts.trie import SLOTS, Trie
from smoothgram.backoff.table import Table
from smoothgram.formats import tensor_file
from smoothgram.formats.stored import StoredModel
from smoothgram.formats.tensor_file import FileContent, Tensor, TensorFile
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.text.recipe import Recipe
from smoothgram.text.selection import MAX_PADDED_SIZE
from smoothgram.text.splitting import line_spans
from smoothgram.text.subwords import Subwords
from smoothgram.text.vocabulary import Vocabulary, index_of
from smoothgram.text.word_index import SPECIAL_WORDS, WordIndex

VERSION = "1"
# The same layout, with a recipe of revision 2. Releases without those rules ask for an upgrade.
REVISED_RECIPE_VERSION = "1.1"
LABELS_VERSION = "1.2"  # likewise, for a recipe with a recogniser's labels


def write(
    stream: IO[bytes],
    model: StoredModel,
    threads: int,
    compact: bool = False,
    quantize: int | None = None,
) -> None:
    table, vocabulary = model.table, model.table.vocabulary
    vocabulary.require_words()
    table.verify()
    recipe = model.recipe
    tokenizer_data = recipe.subwords.data if recipe.subwords else b""
    description = {
        "rows": table.rows,
        "listed": vocabulary.listed,
        "padded_size": vocabulary.padded_size,
        "fallback": table.fallback.rule,
        "log10_penalty": table.fallback.log10_penalty,
        "recipe": {
            "tokenizer": recipe.stored_tokenizer,
            "lowercase": recipe.lowercase,
            "boundaries": recipe.boundaries,
        },
        "tokenizer_file": recipe.subwords and recipe.subwords.label,
        "history": model.metadata | ({"quantized_bits": quantize} if quantize else {}),
    }
    version = REVISED_RECIPE_VERSION if recipe.revision > 1 else VERSION
    version = LABELS_VERSION if recipe.alphabet else version
    metadata = {"format": "smoothgram", "version": version, "model": json.dumps(description)}
    tensors = {
        **(
            _compact_tensors(model, quantize, threads)
            if compact or quantize
            else _trie_tensors(table, threads)
        ),
        "log10_base": Tensor.of(table.fallback.log10_base),
        "spellings": Tensor.of(vocabulary.spellings),
        "tokenizer": Tensor.of(np.frombuffer(tokenizer_data, np.uint8)),
    }
    tensor_file.write(stream, metadata, tensors, threads)


def _trie_tensors(table: Table, threads: int) -> dict[str, Tensor]:
    content, index = (
        table.content,
        {"word_index": Tensor.of(table.vocabulary.require_words().slots)},
    )
    if isinstance(content, Trie):
        return index | {
            name: Tensor.of(getattr(content, name)) for name in ("orders", "cells", "wraps")
        }
    packer = Packer(table.listed(threads), threads)
    return index | {
        "orders": Tensor.of(packer.orders),
        "cells": Tensor(np.uint32, (packer.cell_count,), packer.pieces()),
        "wraps": Tensor.of(packer.wraps),
    }


def _compact_tensors(model: StoredModel, bits: int | None, threads: int) -> dict[str, Tensor]:
    """The word index is left out, since it is large and quick to build."""
    from smoothgram.backoff.layouts.compacting import Compactor

    compactor = Compactor(model.table.listed(threads), bits, threads, model.temp)
    return {
        "widths": Tensor.of(np.array(compactor.widths, np.int64)),
        "bits": Tensor(np.uint8, (compactor.size,), compactor.pieces()),
    }


def read(content: FileContent, name: str, mapped: bool) -> StoredModel:
    """`content` is the file's bytes, or a map of them."""
    file = TensorFile(content, name)
    if file.metadata.get("version") not in (VERSION, REVISED_RECIPE_VERSION, LABELS_VERSION):
        raise SmoothgramError(
            f"{name} has format version {quoted(str(file.metadata.get('version')))}, and this "
            f"smoothgram reads versions up to {LABELS_VERSION}; upgrade smoothgram"
        )
    try:
        description = json.loads(file.metadata["model"])
        table = _table(file, description)
        subwords = None
        if label := description["tokenizer_file"]:
            subwords = Subwords.named(str(label), file.tensors["tokenizer"].tobytes())
        recipe = Recipe.from_stored(**description["recipe"], subwords=subwords)
        metadata = dict(description["history"])
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, RecursionError):
        raise file.damaged("its parts do not fit together") from None
    return StoredModel(table, recipe, metadata, "sgram", file.fingerprint if mapped else None)


def _table(file: TensorFile, description: dict[str, Any]) -> Table:
    """Raises ValueError unless kernels can rely on every type and size."""

    def tensor(name: str, dtype: type, dimensions: int = 1) -> Array:
        _require(file.tensors[name].dtype == dtype and file.tensors[name].ndim == dimensions)
        return file.tensors[name]

    rows = [int(size) for size in description["rows"]]
    _require(1 <= len(rows) <= MAX_ORDER and rows[0] >= SPECIAL_WORDS)
    layout: Compact | Trie
    if "widths" in file.tensors:
        layout = Compact.of(tensor("bits", np.uint8), tensor("widths", np.int64, 2))
        words = line_spans(tensor("spellings", np.uint8))
        _require(layout.orders[:, 0].tolist() == rows and len(words.starts) == rows[0])
        index = index_of(words)
    else:
        layout = Trie(
            tensor("cells", np.uint32), tensor("orders", np.int64, 2), tensor("wraps", np.int64)
        )
        _require(layout.is_sound(rows[0]) and len(layout.orders) == len(rows))
        _require(
            all(0 <= a <= b for a, b in zip(rows, layout.orders[:, SLOTS].tolist(), strict=True))
        )
        index = WordIndex(tensor("word_index", np.int64))
        _require(len(index.slots) > 0 and len(index.slots) % 2 == 0)
    has_unknown, has_begin, has_end = map(bool, description["listed"])
    _require(0 <= description["padded_size"] <= MAX_PADDED_SIZE)
    vocabulary = Vocabulary(
        tensor("spellings", np.uint8),
        index,
        rows[0],
        (has_unknown, has_begin, has_end),
        int(description["padded_size"]),
    )
    rule, base = int(description["fallback"]), tensor("log10_base", np.float32)
    _require(rule in (SHORTER_CONTEXT, FIXED_DISTRIBUTION, FIXED_PENALTY))
    _require(len(base) == (rows[0] if rule == FIXED_DISTRIBUTION else 0))
    fallback = Fallback(rule, base, float(description["log10_penalty"]))
    return Table(vocabulary, layout, fallback, rows, file.verify)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
