"""The limits that KenLM's commands take as -S and -T."""

import re
from pathlib import Path

import psutil

from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.limits import Limits

_LEAST_USEFUL_MEMORY = 500 << 20  # KenLM's -S bounds only its sorting, so scripts give less
_SIZE = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?)\s*([%BKMGTPEZY]?)B?", re.ASCII)
_UNITS = "BKMGTPEZY"  # powers of 1024


def limits_of(size: str | None, temp_prefix: str | None) -> Limits:
    folder = None
    if temp_prefix:  # a folder, or the start of a name in one
        prefix = Path(temp_prefix)
        folder = prefix if prefix.is_dir() else prefix.parent
    return Limits(_memory((size or "").strip()), folder)


def _memory(size: str) -> int | None:
    """To KenLM a bare number is kilobytes. A percentage, or too much to exist, is no limit."""
    if not size:
        return None
    if not (found := _SIZE.fullmatch(size.upper())):
        raise SmoothgramError(f"-S {quoted(size)} is not a size such as 500M, 2G or 80%")
    if found[2] == "%":
        return None
    limit = float(found[1]) * 1024 ** _UNITS.index(found[2] or "K")
    return max(int(limit), _LEAST_USEFUL_MEMORY) if limit < psutil.virtual_memory().total else None
