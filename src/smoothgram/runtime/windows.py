"""Replace a file that is memory-mapped, on Windows.

Windows refuses to rename another file over a mapped one. It does let the mapped file itself be
renamed, if every handle to it was opened with FILE_SHARE_DELETE, which Python's `open` never sets.
"""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _GENERIC_READ = 0x80000000
    _SHARE_READ_AND_DELETE = 0x1 | 0x4
    _OPEN_EXISTING = 3
    _INVALID_HANDLE = HANDLE(-1).value

    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.argtypes = [LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE]
    _create_file.restype = HANDLE

    def open_renamable(name: str, flags: int) -> int:
        """An `opener` for `open(name, "rb")`, under which the file can still be renamed."""
        handle = _create_file(
            name, _GENERIC_READ, _SHARE_READ_AND_DELETE, None, _OPEN_EXISTING, 0, None
        )
        if handle == _INVALID_HANDLE:
            error = ctypes.WinError(ctypes.get_last_error())
            error.filename = name
            raise error
        return msvcrt.open_osfhandle(handle, flags)

    def replace_in_use(source: Path, target: Path) -> None:
        """Move `target` aside and `source` to its name. The old file goes when last closed."""
        old = source.with_suffix(".old")
        try:
            target.rename(old)
            source.rename(target)
        finally:
            if not target.exists():
                old.rename(target)
        with suppress(OSError):  # the new file is in place, whatever becomes of the old one
            old.chmod(stat.S_IWRITE)  # a read-only file cannot be deleted
            os.close(os.open(old, os.O_RDONLY | os.O_TEMPORARY))
