"""A folder that stands in for KenLM: its commands, and a module named `kenlm`."""

import shlex
import sys
from pathlib import Path

from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName, replacing

COMMANDS = ("lmplz", "query", "build_binary")
_VERSION = "0.3.0"  # of the KenLM whose interface this is; some programs ask for it


def write_shims(folder: FileName) -> None:
    """Put the folder on PYTHONPATH for the module, and on PATH for the commands."""
    files = {
        "kenlm.py": '"""smoothgram, standing in for KenLM."""\n\nfrom smoothgram.kenlm import *\n',
        f"kenlm-{_VERSION}.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: kenlm\nVersion: {_VERSION}\n"
            "Summary: smoothgram, standing in for KenLM\n"
        ),
    }
    for name in COMMANDS:
        if sys.platform == "win32":
            files[f"{name}.cmd"] = f'@"{sys.executable}" -P -m smoothgram {name} %*\n'
        else:
            files[name] = (
                f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m smoothgram {name} "$@"\n'
            )
    for path in (Path(folder, name) for name in files):
        if path.exists() and (
            path.stat().st_size > 1 << 12 or b"smoothgram" not in path.read_bytes()
        ):
            raise SmoothgramError(f"{path} exists and is not ours; choose another folder")
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(folder, name)) as partial:
            # cmd.exe reads a script in its own code page, and Python's path may not be ASCII.
            partial.write_text(text, "oem" if name.endswith(".cmd") else "utf-8", "replace")
            if name in COMMANDS:
                partial.chmod(0o755)
