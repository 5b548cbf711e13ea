"""How other toolkits spell the sentence markers, in models, counts and word lists."""

from collections.abc import Container

from smoothgram.runtime.messages import notice

# For <s> and </s>, from the most usual to the least.
MARKER_SPELLINGS = (
    ("<s>", "</s>"),
    ("<S>", "</S>"),  # Web 1T, and any file that was put in upper case
    ("!ENTER", "!EXIT"),  # HTK's HLStats
    ("!SENT_START", "!SENT_END"),  # HTK's recipes
    ("SENT-START", "SENT-END"),  # the HTK Book's tutorial
    ("_START_", "_END_"),  # Google Books
    ("<BOS>", "<EOS>"),
    ("<bos>", "<eos>"),
    ("<sos>", "<eos>"),
)


def markers_among(words: Container[str]) -> tuple[str, str]:
    """The spellings of `<s>` and `</s>` in a file that has these words.

    Another toolkit's pair counts only if the file has both of its halves, and neither `<s>` nor
    `</s>`. Otherwise they are words: `<S>` is also an HTML tag.
    """
    usual, *others = MARKER_SPELLINGS
    if usual[0] in words or usual[1] in words:
        return usual
    return next((pair for pair in others if pair[0] in words and pair[1] in words), usual)


def announce_markers(name: str, markers: tuple[str, str]) -> None:
    notice(f"{name}: {markers[0]} and {markers[1]} are read as <s> and </s>")
