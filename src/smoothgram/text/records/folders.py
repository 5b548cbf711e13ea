"""The files of documents in a folder."""

import re
from collections.abc import Iterator
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from smoothgram.runtime.files import plain_suffix
from smoothgram.runtime.messages import notice
from smoothgram.text.records.opening import RECORD_SUFFIXES

_ABOUT_THE_DATA = re.compile(r"(?i)(readme|licen[cs]e)(\.(md|txt|rst))?|dataset_infos?\.json")


def files_under(top: Path, skip: Path | None = None) -> list[Path]:
    """In order of name, through links, and not within the resolved folder `skip`.

    Names that start with . or _ are not data, as Spark and Arrow have it. Nor are the README and
    the licence that come with a data set of records.
    """
    files = list(_walk(top, skip, ()))
    data = [path for path in files if not _ABOUT_THE_DATA.fullmatch(path.name)]
    if len(data) == len(files) or not any(plain_suffix(path) in RECORD_SUFFIXES for path in data):
        return files
    notes = sorted({path.name for path in files} - {path.name for path in data})
    notice(f"left out of {top}, as notes on its data: {', '.join(notes)}")
    return data


def _walk(top: Path, skip: Path | None, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := top.resolve()) in above or (skip and real.is_relative_to(skip)):
        return
    for path in sorted(top.iterdir()):
        if path.name.startswith((".", "_")):
            continue
        mode = path.stat().st_mode  # fails for a dangling link, whose documents would be missed
        if S_ISDIR(mode):
            yield from _walk(path, skip, (*above, real))
        elif S_ISREG(mode):
            yield path
