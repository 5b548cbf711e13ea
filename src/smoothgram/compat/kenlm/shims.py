"""A folder that stands in for KenLM: its commands, and a module named `kenlm`."""

import shlex
import sys
import tempfile
from pathlib import Path

from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName, replacing

COMMANDS = ("lmplz", "query", "build_binary")
_VERSION = "0.3.0"  # of the KenLM whose interface this is; some programs ask for it
_MODULE = '"""smoothgram, standing in for KenLM."""\n\nfrom smoothgram.kenlm import *\n'
_METADATA = (
    f"Metadata-Version: 2.1\nName: kenlm\nVersion: {_VERSION}\n"
    "Summary: smoothgram, standing in for KenLM\n"
)
_EXE_IMPORT = "from smoothgram.__main__ import run"
_MAX_SCRIPT_BYTES = 1 << 12


def write_shims(folder: FileName) -> None:
    """Put the folder on PYTHONPATH for the module, and on PATH for the commands."""
    files = {
        "kenlm.py": _MODULE.encode(),
        f"kenlm-{_VERSION}.dist-info/METADATA": _METADATA.encode(),
        **dict(map(_launcher, COMMANDS)),
    }
    for path in (Path(folder, name) for name in files):
        if path.exists() and not _is_shim(path):
            raise SmoothgramError(f"{path} exists and is not ours; choose another folder")
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(folder, name)) as partial:
            partial.write_bytes(content)
            if name in COMMANDS:
                partial.chmod(0o755)


if sys.platform == "win32":

    def _launcher(command: str) -> tuple[str, bytes]:
        """An .exe as pip makes them, since `subprocess.run(["query"])` never finds a script."""
        from distlib.scripts import ScriptMaker

        script = f"import sys\n{_EXE_IMPORT}\nsys.argv.insert(1, {command!r})\nrun()\n"
        with tempfile.TemporaryDirectory() as scratch:
            maker = ScriptMaker(None, scratch)
            maker.script_template = script
            maker.variants = {""}  # no second copy named for Python's version
            (launcher,) = map(Path, maker.make(f"{command} = smoothgram.__main__:run"))
            return launcher.name, launcher.read_bytes()

else:

    def _launcher(command: str) -> tuple[str, bytes]:
        """A shell script's name and content."""
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m smoothgram {command} "$@"\n'
        return command, script.encode(errors="surrogateescape")


def _is_shim(path: Path) -> bool:
    """Whether an earlier run wrote this file. KenLM's real programs must never be replaced."""
    if path.suffix == ".exe":  # a launcher ends with its script
        return _EXE_IMPORT.encode() in path.read_bytes()[-_MAX_SCRIPT_BYTES:]
    return path.stat().st_size <= _MAX_SCRIPT_BYTES and b"smoothgram" in path.read_bytes()
