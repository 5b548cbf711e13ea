"""The one error that users are meant to see."""


class SmoothgramError(ValueError):
    """Bad input or options. The message names the cause, the place and the remedy."""


def quoted(text: str | bytes, limit: int = 60) -> str:
    """Users' text for a message: shortened, and with control characters escaped."""
    if isinstance(text, bytes):
        text = text[: 4 * limit].decode(errors="replace")
    return "'" + printable(text if len(text) <= limit else text[:limit] + "...") + "'"


def printable(text: str) -> str:
    """`text` with an escape for each character that could steer a terminal or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
