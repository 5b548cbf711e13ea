"""Move the cuts between a file's blocks to where sentences end, as hard-wrapped prose needs."""

import re
from collections.abc import Iterator
from dataclasses import replace

from smoothgram.text.sources import Block
from smoothgram.text.splitting import count_lines

_TAIL_BYTES = 1 << 14
# Up to the last blank line, or the last mark after a word that is too long for an abbreviation.
_TO_LINE_END = re.compile(rb"""(?s).*(?:\n|[a-z]{6}[.!?]["']?)\r?\n(?=\s*[^\sa-z])""")
_TO_MID_LINE = re.compile(rb"(?s).*[a-z]{6}[.!?] (?=[A-Z])")  # in a very long line


def running_text(blocks: Iterator[Block]) -> Iterator[Block]:
    """One plain file's blocks. The last sentences of each move on to the next."""
    block = next(blocks, None)
    while block is not None:
        following = next(blocks, None)
        data = block.data[: len(block.data) - block.joins_next]
        sentences = _TO_MID_LINE if block.joins_next else _TO_LINE_END
        # Enough lines move on for even the last block to show whether they are wrapped.
        end = len(data) - min(_TAIL_BYTES, len(data) // 4)
        if following and (whole := sentences.match(data, max(end - _TAIL_BYTES, 0), end)):
            tail = data[whole.end() :]
            following = replace(
                following,
                data=tail + following.data,
                first_line=following.first_line - count_lines(tail),
                joins_previous=False,
            )
            block = replace(block, data=data[: whole.end() - 1] + b"\n", joins_next=False)
        yield replace(block, is_running_text=True)
        block = following
