"""The key under which a killed run's work is found again: a digest of all that decides it."""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import psutil
import xxhash

from smoothgram import version
from smoothgram.text.file_parts import FileStamp
from smoothgram.text.training_text import TextReader


def run_key(files: list[FileStamp] | None, reader: TextReader, *settings: object) -> str | None:
    """None if the run cannot be recognised again, as when it reads a pipe or a setting is None."""
    words = reader.options.vocab
    if isinstance(words, str | os.PathLike):
        listed: object = Path(words).is_file() and FileStamp.of(Path(words))
    else:
        listed = words is None or (isinstance(words, Collection) and sorted(words))
    if not (files and listed) or None in settings:
        return None
    options = reader.options
    text = (
        (options.min_count, options.max_vocab, options.closed_vocab, options.vocab_size),
        (options.unk, listed, type(reader), reader.recipe),
        (reader.encoding, reader.field, reader.skip_bad_lines),
        getattr(reader, "skip_symbols", None),
    )
    # A checkout changes under one version number.
    code = [*map(FileStamp.of, sorted(Path(version.__file__).parent.rglob("*.py")))]
    # Files are not flushed to the disk, so none can be trusted after the machine has crashed.
    boot = psutil.boot_time() // 30  # coarsely, since Windows works it out from two clocks
    program = version.__version__, np.__version__, code, boot
    return xxhash.xxh3_128_hexdigest(ascii([files, text, settings, program]).encode())
