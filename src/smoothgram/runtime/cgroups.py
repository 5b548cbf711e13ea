"""The limits of this process's control groups, as Slurm, systemd and Docker set them on Linux.

A group's ancestors limit it too, so the tightest of them counts. Versions 1 and 2 may both be
mounted, each with its own controllers.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
# A limit, the usage that counts against it, and the prefix of totals in `memory.stat`.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),  # past this one, Linux stalls the process
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def cpu_limit() -> int | None:
    """How many cores the CPU quota keeps busy, rounded up."""
    limits = []
    for folder in _folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no quota is "max" in version 2, and -1 in 1
                quota, period = map(int, " ".join(_read(folder / name) for name in names).split())
                if quota > 0 and period > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits, default=None)


def memory_left(resident: int) -> int | None:
    """Bytes until the nearest limit. `resident` stands in for a usage that cannot be read."""
    left = []
    for folder in _folders("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, used = int(_read(folder / limit_file)), resident
                with suppress(OSError, ValueError, KeyError):
                    used = int(_read(folder / usage_file)) - _file_cache(folder, prefix)
                left.append(max(limit - used, 0))
    return min(left, default=None)


def _file_cache(folder: Path, prefix: str) -> int:
    """Cached files count as usage, but Linux drops them to make room."""
    sizes = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
    return int(sizes[f"{prefix}active_file"]) + int(sizes[f"{prefix}inactive_file"])


def _folders(controller: str) -> Iterator[Path]:
    """Of our group and its ancestors, as far up as they are mounted."""
    with suppress(OSError, ValueError):
        groups: dict[str, PurePosixPath] = {}  # by controller; version 2 has the empty name
        for line in _read(_PROCESS / "cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
        name = controller if controller in groups else ""
        for root, mount_point in _mounts(name) if name in groups else ():
            # A container mounts only its own part of the tree.
            if groups[name].is_relative_to(root) and ".." not in groups[name].parts:
                inner = groups[name].relative_to(root)
                yield from (Path(mount_point, group) for group in (inner, *inner.parents))


def _mounts(controller: str) -> Iterator[tuple[str, str]]:
    """Each mount of the controller's tree: the group at its top, and where it is mounted."""
    for line in _read(_PROCESS / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, options = source.split(" ")[0], source.split(" ")[-1].split(",")
        if (kind == "cgroup" and controller in options) if controller else kind == "cgroup2":
            root, mount_point = map(_unescaped, mount.split(" ")[3:5])
            yield root, mount_point


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _read(path: Path) -> str:
    return path.read_text("utf-8", "surrogateescape")
