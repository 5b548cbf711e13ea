"""The memory that a job may use, and where it puts what does not fit."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.files import FileName
from smoothgram.runtime.memory import available_memory, parse_size

if TYPE_CHECKING:
    from smoothgram.runtime.workers import Cluster

LEAST_MEMORY = 200 << 20
INTERPRETER = 110 << 20  # bytes, with our libraries and buffers
COMPILER = 200 << 20  # more, while kernels compile on a first run

_FREE_SHARE = 0.8  # of the available memory, when no limit is given
_BYTES_A_THREAD = 250 << 20  # each further thread needs so much of the limit
_LARGE_TEMP = Path("/var/tmp")


@dataclass(frozen=True)
class Limits:
    memory: int | None = None
    temp: FileName | None = None
    cluster: "Cluster | None" = None

    def __post_init__(self) -> None:
        if self.memory is not None and self.memory < LEAST_MEMORY:
            raise SmoothgramError(
                f"{option('memory')} must be at least 200M, as Python and NumPy take half that"
            )
        if self.temp is not None and not Path(self.temp).is_dir():
            raise SmoothgramError(f"{option('temp', str(self.temp))} is not a folder")

    @classmethod
    def parse(
        cls, memory: str | float | None, temp: FileName | None, cluster: "Cluster | None" = None
    ) -> "Limits":
        return cls(None if memory is None else parse_size(memory), temp, cluster)

    @property
    def are_given(self) -> bool:
        return self.memory is not None or self.cluster is not None

    def total(self) -> int:
        """Bytes for the whole process."""
        return self.memory or int(_FREE_SHARE * available_memory()) + INTERPRETER

    def spill_folder(self) -> FileName | None:
        """Where working arrays go; None if, with no limit given, they may stay in memory."""
        return self.temp or (default_temp() if self.are_given else None)

    def threads(self, wanted: int) -> int:
        return min(wanted, 1 + self.memory // _BYTES_A_THREAD) if self.memory else wanted


def default_temp() -> Path:
    """The system's temporary folder, unless that is a RAM disk that the user did not choose."""
    folder = Path(tempfile.gettempdir())
    if "TMPDIR" not in os.environ and os.access(_LARGE_TEMP, os.W_OK):
        import psutil

        mounts = psutil.disk_partitions(all=True)
        if any(mount.fstype == "tmpfs" and Path(mount.mountpoint) == folder for mount in mounts):
            return _LARGE_TEMP
    return folder
