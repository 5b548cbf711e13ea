"""Plain text, with a document on each line."""

from dataclasses import replace

from smoothgram.text.records.base import DEFAULT_FIELD, BrokenRecord, Columns, Parsed, Records
from smoothgram.text.sources import Block, checked, encoding_fault, undecodable_lines


class PlainText(Records):
    """A chunk's `records` are the bytes of its valid lines."""

    def parse(self, chunk: Block) -> Parsed:
        broken = []
        if bad := undecodable_lines(chunk.data):
            lines, cause = chunk.data.split(b"\n"), encoding_fault(chunk.encoding)
            broken = [BrokenRecord(chunk.place(at), cause, lines[at]) for at in sorted(bad)]
            valid = [line for at, line in enumerate(lines) if at not in bad]
            chunk = replace(chunk, data=b"\n".join(valid))
        block = replace(checked(chunk)[0], is_checked=True)
        return Parsed(block, block.data, broken)

    def columns(self, parsed: Parsed) -> Columns:
        return {DEFAULT_FIELD: [line.removesuffix("\r") for line in parsed.block.texts()]}
