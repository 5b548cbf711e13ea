"""Blocks of whole lines, from the bytes of a file or from strings."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Any

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.files import FileName, display_name, open_input
from smoothgram.text.splitting import count_lines, line_spans

Sentence = str | Sequence[str]
Corpus = FileName | Iterable[Any]  # as `corpus.read_blocks` takes it

BLOCK_BYTES = 1 << 20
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
    unit: str = "line"  # what `first_line` counts in the source: one for each document
    record_numbers: Array | None = None  # of each document, unless they count up from `first_line`
    left_out: int = 0  # broken records

    @property
    def starts_source(self) -> bool:
        return self.first_line == 1

    @property
    def documents(self) -> int:
        starts = self.document_starts
        return count_lines(self.data) if starts is None else len(starts)

    def place(self, line: int) -> str:
        """Where the block's `line`, counted from 0, is in the source."""
        starts, numbers = self.document_starts, self.record_numbers
        document = line if starts is None else int(starts.searchsorted(line, "right")) - 1
        number = self.first_line + document if numbers is None else numbers[document]
        return f"{self.source}, {self.unit} {number}"

    def texts(self) -> list[str]:
        """Each document. The block must be checked."""
        if self.document_starts is None:
            return self.data.decode().split("\n")[:-1]
        return [self.data[start : end - 1].decode() for start, end in pairwise(self._offsets())]

    def a_line_a_document(self) -> "Block":
        """One line for each document: the line ends inside a document become CR."""
        if self.document_starts is None:
            return self
        text = np.frombuffer(self.data.replace(b"\n", b"\r"), np.uint8).copy()
        text[self._offsets()[1:] - 1] = 10
        return replace(self, data=text.tobytes(), document_starts=None)

    def cut_evenly(self) -> Iterator["Block"]:
        """Split a large block between documents, so that threads get even shares of work."""
        if len(self.data) <= BLOCK_BYTES:
            yield self
            return
        offsets, starts, first = self._offsets(), self.document_starts, 0
        while first < len(offsets) - 1:
            end = min(offsets.searchsorted(offsets[first] + BLOCK_BYTES // 2 + 1), len(offsets) - 1)
            yield replace(
                self,
                data=self.data[offsets[first] : offsets[end]],
                document_starts=None if starts is None else starts[first:end] - starts[first],
            )
            first = int(end)

    def _offsets(self) -> Array:
        """The first byte of each document, and then the block's length."""
        offsets = line_spans(np.frombuffer(self.data, np.uint8)).starts.astype(np.int64)
        if self.document_starts is not None:
            offsets = offsets[self.document_starts]
        return np.append(offsets, len(self.data))


def text_blocks(path: FileName, encoding: str) -> Iterator[Block]:
    """`file_blocks` for a file that must not be a model."""
    for block in file_blocks(path, encoding):
        if block.starts_source:
            refuse_model(block.data, block.source)
        yield block


def refuse_model(start: bytes, name: str) -> None:
    if _BINARY_MODEL.match(start) or _ARPA_MODEL.search(start[: 1 << 13]):
        raise SmoothgramError(
            f"{name} is a model, where text is expected; check the order of the "
            "arguments, or combine models with `mix`"
        )


def file_blocks(path: FileName, encoding: str = "utf-8") -> Iterator[Block]:
    with open_input(path) as stream:
        yield from stream_blocks(stream, display_name(path), encoding)


def stream_blocks(
    stream: IO[bytes], name: str, encoding: str = "utf-8", head: bytes = b"", takes_cr: bool = False
) -> Iterator[Block]:
    """The blocks of an open file. `head` is what has been read from it already.

    With `takes_cr`, CR alone ends lines if it ends the first, as in Excel's Macintosh CSV.
    """
    line = 1
    for data in _utf8_runs(stream, encoding, head):
        if takes_cr := takes_cr and (line > 1 or bool(re.match(rb"[^\r\n]*\r[^\n\0]", data))):
            data = re.sub(rb"\r\n?", b"\n", data)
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
        raise SmoothgramError(
            f"{quoted(encoding)} is not a known encoding; check {option('encoding')}"
        ) from None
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
        raise SmoothgramError(
            f"cannot read as {encoding}: {error}; check {option('encoding')}"
        ) from None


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
            f"pass {option('encoding', 'utf-16')} (utf-16-le or utf-16-be if it has no "
            "byte-order mark)"
        )
    if b"\n" not in data and b"\r" in data.rstrip():
        raise SmoothgramError(
            f"{name}: its lines end in CR alone, so it would be one sentence; "
            "convert them to LF, as with `tr '\\r' '\\n'`"
        )


def strings_block(texts: list[str], tokenized: bool = False) -> Block:
    """A document for each string."""
    text = "\n".join([*texts, ""])
    try:
        data, is_checked = without_marks(text.encode()), True
    except UnicodeEncodeError:
        data, is_checked = text.encode(errors="surrogatepass"), False
    check_size(len(data))
    starts = None
    if count_lines(data) != len(texts):
        starts = np.cumsum([0, *(one.count("\n") + 1 for one in texts[:-1])])
    return Block(data, tokenized=tokenized, is_checked=is_checked, document_starts=starts)


def check_size(size: int) -> None:
    if size > MAX_LINE_BYTES:
        raise SmoothgramError("a document is past the limit of 1 GiB; split it")


def without_marks(data: bytes) -> bytes:
    """Drop byte-order marks from the start of every line, since concatenated files have them."""
    if codecs.BOM_UTF8[:1] in data and codecs.BOM_UTF8 in data:  # one byte is found faster
        return re.sub(b"(?m)^(?:%s)+" % codecs.BOM_UTF8, b"", data)
    return data


def undecodable_lines(data: bytes) -> set[int]:
    """The lines that are not valid UTF-8, counted from 0."""
    if _is_utf8(data):
        return set()
    return {at for at, line in enumerate(data.split(b"\n")) if not _is_utf8(line)}


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def encoding_fault(encoding: str) -> str:
    return (
        f"not valid {encoding}; name the file's encoding, such as {option('encoding', 'cp1252')} "
        "for Western text from Excel or Windows"
    )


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
    data, bad = block.data, undecodable_lines(block.data)
    if bad:
        if not skip_bad_lines:
            raise SmoothgramError(
                f"{block.place(min(bad))}: {encoding_fault(block.encoding)}, or in training pass "
                + option("bad_lines", "skip")
            )
        data = b"\n".join(b"" if at in bad else line for at, line in enumerate(data.split(b"\n")))
    return replace(block, data=without_marks(data), is_checked=True), len(bad)
