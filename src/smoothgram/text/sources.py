"""Turn files and iterables into blocks of whole lines."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from operator import length_hint
from pathlib import Path
from typing import IO, Any, NamedTuple

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.files import FileName, display_name, open_input, plain_size
from smoothgram.runtime.messages import progress
from smoothgram.text.splitting import count_lines

Sentence = str | Sequence[str]
Corpus = FileName | Iterable[os.PathLike[str] | Sentence]

BLOCK_BYTES = 1 << 20
_MOST_ITEMS_A_BLOCK = 1 << 15
_SAMPLE_ITEMS = 64
_BYTES_A_UNIT = 4  # a guess, for a character or a token
MAX_LINE_BYTES = 1 << 30

# A native file starts with eight bytes, which another encoding may have made longer.
_BINARY_MODEL = re.compile(rb'(?s:.{8,24})\{"__metadata__":\{"format"|mmap lm http')
_ARPA_MODEL = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|\n)\\data\\\s+ngram\s")
_SEPARATOR = re.compile(r"[\0\t-\r ]")

# An undecodable byte becomes invalid UTF-8, so one later check finds its line in any encoding.
codecs.register_error("smoothgram-mark", lambda error: ("\udcff", error.end))


@dataclass(frozen=True)
class Block:
    """Whole lines, each ending in LF. They are UTF-8 once `checked` has passed them."""

    data: bytes
    source: str = "the input"
    first_line: int = 1
    tokenized: bool = False  # given as token lists, so no tokenizer applies
    encoding: str = "utf-8"  # of the file that they came from
    is_checked: bool = False
    # The first line of each document, ascending from 0. None where each line is a document.
    document_starts: Array | None = None

    @property
    def starts_source(self) -> bool:
        return self.first_line == 1

    def place(self, line: int) -> str:
        """Where the block's `line`, counted from 0, is."""
        return f"{self.source}, line {self.first_line + line}"


def read_blocks(corpus: Corpus, encoding: str = "utf-8", doing: str = "Reading") -> Iterator[Block]:
    """The corpus in one pass. A `str` or a path is a file; other iterables hold any `Corpus`."""
    if isinstance(corpus, str | os.PathLike):
        corpus = [Path(corpus)]
    _refuse_mistaken(corpus)
    with progress(doing, _size(corpus)) as advance:
        for block in item_blocks(corpus, encoding):
            yield block
            advance(len(block.data))


def _refuse_mistaken(corpus: object) -> None:
    if isinstance(corpus, bytes) or not isinstance(corpus, Iterable):
        raise TypeError(f"a corpus is a file name or an iterable, not {type(corpus).__name__}")
    # os.path.isfile, unlike Path.is_file, accepts sentences that are too long for a name.
    listed = corpus if isinstance(corpus, list | tuple) else ()
    if listed and all(isinstance(item, str) and os.path.isfile(item) for item in listed):  # noqa: PTH113
        raise SmoothgramError(
            f"strings in a list are sentences, but these name files, such as {quoted(listed[0])}; "
            "wrap each in pathlib.Path"
        )


def _size(corpus: Iterable[object]) -> int | None:
    """The size of a list of plain files. A missing one fails here, before any work."""
    if not isinstance(corpus, list | tuple):
        return None
    total: int | None = 0
    for item in corpus:
        if not isinstance(item, os.PathLike) or os.fspath(item) == "-":
            return None
        Path(item).stat()
        size = plain_size(item)
        total = None if total is None or size is None else total + size
    return total


def text_blocks(path: FileName, encoding: str) -> Iterator[Block]:
    """`file_blocks` for a file that must not be a model."""
    for block in file_blocks(path, encoding):
        start = block.data[: 1 << 13] if block.starts_source else b""
        if _BINARY_MODEL.match(start) or _ARPA_MODEL.search(start):
            raise SmoothgramError(
                f"{block.source} is a model, where text is expected; check the order of the "
                "arguments, or combine models with `smoothgram mix`"
            )
        yield block


def file_blocks(path: FileName, encoding: str = "utf-8") -> Iterator[Block]:
    with open_input(path) as stream:
        yield from stream_blocks(stream, display_name(path), encoding)


def stream_blocks(
    stream: IO[bytes], name: str, encoding: str = "utf-8", head: bytes = b""
) -> Iterator[Block]:
    """The blocks of an open file. `head` is what has been read from it already."""
    line = 1
    for data in _utf8_runs(stream, encoding, head):
        if line == 1:
            _check_start(data, name)
        if len(data) > MAX_LINE_BYTES:
            raise SmoothgramError(
                f"{name}: a line at or after {line} is past the limit of 1 GiB; split it"
            )
        if not data.endswith(b"\n"):
            data += b"\n"
        yield Block(data, name, line, encoding=encoding)
        line += count_lines(data)


def _utf8_runs(stream: IO[bytes], encoding: str, head: bytes) -> Iterator[bytes]:
    try:
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        "a".encode(encoding)  # fails for codecs that are not text encodings
    except (LookupError, UnicodeError):
        raise SmoothgramError(f"--encoding {quoted(encoding)} is not a known encoding") from None
    if is_utf8:
        while data := head + stream.read(BLOCK_BYTES):
            head = b""
            yield b"".join([data, stream.readline(MAX_LINE_BYTES)])  # unlike +, it frees the GIL
        return
    decoder = codecs.getincrementaldecoder(encoding)("smoothgram-mark")
    unfinished: list[bytes] = []
    try:
        while data := head + stream.read(BLOCK_BYTES):
            text, head = decoder.decode(data).encode(errors="surrogatepass"), b""
            lines, line_end, rest = text.rpartition(b"\n")
            if line_end or len(unfinished) * BLOCK_BYTES > 4 * MAX_LINE_BYTES:
                yield b"".join([*unfinished, lines, line_end])
                unfinished.clear()
            unfinished.append(rest)
        unfinished.append(decoder.decode(b"", final=True).encode(errors="surrogatepass"))
        if any(unfinished):
            yield b"".join(unfinished)
    except UnicodeError as error:
        raise SmoothgramError(f"cannot read as {encoding}: {error}; check --encoding") from None


def _check_start(data: bytes, name: str) -> None:
    """Refuse what would otherwise be misread without any invalid byte."""
    if _BINARY_MODEL.match(data):  # its NULs are no sign of UTF-16
        return
    sample = data[: 1 << 12]
    line_ends = sample.count(b"\n")
    beside_nul = max(sample.count(b"\n\0"), sample.count(b"\0\n"))
    every_other_nul = len(sample) >= 8 and not (any(sample[::2]) and any(sample[1::2]))
    if (
        sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        or 0 < line_ends == beside_nul < sample.count(b"\0")
        or (every_other_nul and any(sample))
    ):
        raise SmoothgramError(
            f"{name}, line 1: this looks like UTF-16, not UTF-8; save it as UTF-8, or for text "
            "pass --encoding utf-16 (utf-16-le or utf-16-be if it has no byte-order mark)"
        )
    if b"\n" not in data and b"\r" in data.rstrip():
        raise SmoothgramError(
            f"{name}: its lines end in CR alone, so it would be one sentence; "
            "convert them to LF, as with `tr '\\r' '\\n'`"
        )


def item_blocks(items: Iterable[Any], encoding: str = "utf-8") -> Iterator[Block]:
    """One line for each string or token list, and the lines of each path."""
    items = iter(items)
    first = list(islice(items, _SAMPLE_ITEMS))
    line, items = 1, chain(first, items)
    size = _next_batch(len(first), _BYTES_A_UNIT * sum(map(length_hint, first)))
    while batch := list(islice(items, size)):
        size = 0
        for run in _runs(batch):
            if isinstance(run, _Lines):
                for data in _cut_evenly(run.data):
                    yield Block(data, "the input", line, run.tokenized, is_checked=run.is_checked)
                    line += count_lines(data)
                size += len(run.data)
            else:
                yield from text_blocks(run, encoding)
                line = 1
        size = _next_batch(len(batch), size)


def _next_batch(items: int, their_bytes: int) -> int:
    """An item may be a word or a whole book. Aim at half a block, so that threads share evenly."""
    return max(1, min(_MOST_ITEMS_A_BLOCK, items * BLOCK_BYTES // 2 // (their_bytes + 1)))


def _cut_evenly(data: bytes) -> Iterator[bytes]:
    """Where items grow longer a batch overshoots, and one thread would hold up the others."""
    start = 0
    while len(data) - start > BLOCK_BYTES:
        end = data.index(b"\n", start + BLOCK_BYTES // 2) + 1
        yield data[start:end]
        start = end
    if start < len(data):
        yield data[start:]


class _Lines(NamedTuple):
    data: bytes
    tokenized: bool
    is_checked: bool


def _runs(batch: list[Any]) -> Iterator[_Lines | os.PathLike[str]]:
    with suppress(TypeError):  # joining is the quickest test that all are strings
        yield _as_lines(batch, tokenized=False)
        return
    kinds = {kind: _kind_of(kind) for kind in set(map(type, batch))}
    for kind, items in groupby(batch, lambda item: kinds[type(item)]):
        run = list(items)
        if kind is os.PathLike:
            yield from run
        else:
            yield _as_lines(run if kind is str else [*map(join_tokens, run)], kind is not str)


def _kind_of(kind: type) -> type:
    return next((own for own in (str, os.PathLike) if issubclass(kind, own)), list)


def _as_lines(lines: list[str], tokenized: bool) -> _Lines:
    text = "\n".join(lines)
    try:
        data = text.encode() + b"\n"
        is_checked = text.isascii() or not _has_byte_order_mark(data)
    except UnicodeEncodeError:
        data, is_checked = text.encode(errors="surrogatepass") + b"\n", False
    if len(data) > MAX_LINE_BYTES:
        raise SmoothgramError("a sentence is past the limit of 1 GiB; split it")
    if count_lines(data) != len(lines):
        return _as_lines([line.replace("\n", " ") for line in lines], tokenized)
    return _Lines(data, tokenized, is_checked)


def _has_byte_order_mark(data: bytes) -> bool:
    return codecs.BOM_UTF8[:1] in data and codecs.BOM_UTF8 in data  # one byte is found faster


def join_tokens(tokens: Sequence[str]) -> str:
    try:
        tokens = list(tokens)
        together = "".join(tokens)
    except TypeError:
        raise TypeError(
            f"a sentence is a str or a list of str, not {quoted(repr(tokens))}"
        ) from None
    if _SEPARATOR.search(together) or not all(tokens):
        bad = next(token for token in tokens if not token or _SEPARATOR.search(token))
        raise SmoothgramError(
            f"the token {quoted(bad)} is empty or holds white space, which no model file can "
            "store; replace or remove it"
        )
    return " ".join(tokens)


def checked(block: Block, skip_bad_lines: bool = False) -> tuple[Block, int]:
    """The block as valid UTF-8 with no byte-order marks, and how many bad lines were blanked."""
    if block.is_checked or block.data.isascii():
        return block, 0
    try:
        text = block.data.decode()
    except UnicodeDecodeError as error:
        if not skip_bad_lines:
            place = block.place(block.data.count(b"\n", 0, error.start))
            raise SmoothgramError(
                f"{place}: not valid {block.encoding}; name the file's encoding, "
                "as in --encoding latin-1, or in training pass --bad-lines skip"
            ) from None
        text = block.data.decode(errors="surrogateescape")
        text, skipped = re.subn(r"(?m)^.*[\udc80-\udcff].*", "", text)
        return checked(replace(block, data=text.encode()))[0], skipped
    if "\ufeff" in text:  # at the start of any line, since files get concatenated
        block = replace(block, data=re.sub("(?m)^\ufeff+", "", text).encode())
    return block, 0
