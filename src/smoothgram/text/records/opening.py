"""Tell a file's format: by its name, or where that says nothing, by its first bytes."""

import codecs
import re
from pathlib import Path

from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import plain_suffix
from smoothgram.text.records.base import Records, Source, matching_fields
from smoothgram.text.records.delimited import (
    DELIMITERS,
    Delimited,
    likeliest_layout,
    named_layout,
)
from smoothgram.text.records.json_lines import JsonLines, first_keys
from smoothgram.text.records.parquet import MAGIC, Parquet
from smoothgram.text.records.plain import PlainText
from smoothgram.text.sources import refuse_model

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_DELIMITERS = {".csv": DELIMITERS, ".tsv": "\t,;|", ".tab": "\t,;|"}  # the usual one first
RECORD_SUFFIXES = (*_JSON_SUFFIXES, *_PARQUET_SUFFIXES, *_DELIMITERS)

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_USUAL_COLUMNS = ("id", "label", "sentence", "content", "body")
_TOKEN_IDS = "decode token ids with their tokenizer, and pass the text"
_OTHER_KINDS = {
    rb"\x93NUMPY": f"a NumPy array; {_TOKEN_IDS}",
    rb"PK\x03\x04": "a ZIP archive, as Excel, Word, .npz and PyTorch files are; unpack it, or "
    "save its text as CSV or plain text",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file; save it as CSV or plain text",
    rb"%PDF-\d": "a PDF file; extract its text",
    rb"ARROW1\0|\xff{4}..\0\0": "an Arrow file; save it as Parquet, or pass the table in Python",
    rb"SQLite format 3\0": "an SQLite database; export it as CSV",
    rb"\x80[\x02-\x05][\x95\]}(c]": "a Python pickle; load it, and pass its text",
    rb".{257}ustar(\0|  \0)": "a tar archive; unpack it, and name the folder",
}
_CONTROLS = bytes([*range(1, 9), *range(14, 27), *range(28, 32)])


def records_in(path: Path, field: str | None = None, encoding: str = "utf-8") -> Records:
    """The documents of a file, or of standard input if `path` is `-`."""
    source, suffix = Source(path, encoding), plain_suffix(path)
    if suffix in _PARQUET_SUFFIXES or source.head.startswith(MAGIC + b"\x15"):
        return Parquet(source, field)
    refuse_model(source.head, source.name)
    _refuse_binary(source, suffix)
    refuse_model(source.sample.encode(), source.name)
    if suffix in _DELIMITERS:
        return Delimited(source, field, _DELIMITERS[suffix])
    if suffix in _JSON_SUFFIXES or _is_json(source.sample, field, suffix):
        return JsonLines(source, field)
    return (Delimited if _is_table(source.sample, field) else PlainText)(source, field)


def _is_json(sample: str, field: str | None, suffix: str) -> bool:
    if not _JSON_START.match(sample):
        return False
    return suffix != ".txt" or bool(matching_fields(first_keys(sample), field))


def _is_table(sample: str, field: str | None) -> bool:
    """Prose has commas too, so a header must have a telling name, and regular rows below it."""
    start = sample[:1000].casefold()
    if field is not None and start.partition("\n")[0].strip() == str(field).casefold():
        return True
    if str(field).isdecimal():
        return len(likeliest_layout(sample, DELIMITERS).header) > 1
    for name in (field or "text", *_USUAL_COLUMNS):
        cell = rf'"?{re.escape(str(name).casefold())}"?'
        in_header = rf"(?m)^{cell}[,;\t|]\S|\S[,;\t|]{cell}(?:[,;\t|]\S|\r?$)|^\t{cell}\r?$"
        if str(name).casefold() in start and re.search(in_header, start):
            layout = named_layout(sample, name, DELIMITERS)
            if layout and layout.is_regular and len(layout.header) > 1:
                return True
    return False


def _refuse_binary(source: Source, suffix: str) -> None:
    head = source.head[: 1 << 12]
    for start, kind in _OTHER_KINDS.items():
        if re.match(start, head, re.DOTALL):
            raise SmoothgramError(f"{source.name} is not text, but {kind}")
    if b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return
    is_wide = re.search("16|32", source.encoding)
    has_controls = 50 * len(head.translate(None, _CONTROLS)) < 49 * len(head)
    if suffix in (".bin", ".idx", ".ids") or (has_controls and not is_wide):
        raise SmoothgramError(
            f"{source.name} is not text, but binary data such as token ids; {_TOKEN_IDS}"
        )
