"""Where rows are kept while they are built: in memory, or in temporary files."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.files import FileName
from smoothgram.runtime.limits import COMPILER, INTERPRETER, Limits, default_temp
from smoothgram.runtime.memory import Spool

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Stored = Array | Spool  # both are read and written by slice

_LEAST_BUFFER, _MOST_BUFFER = 1 << 22, 1 << 25  # bytes
_LEAST_BUCKET, _MOST_BUCKET = 1 << 18, 1 << 21  # records
_BYTES_A_JOINED_RECORD = 64


class Storage(NamedTuple):
    folder: FileName | None = None  # with None, everything stays in memory
    buffer_bytes: int = _MOST_BUFFER  # what one `Buckets` holds before it writes to `folder`
    largest_bucket: int = _MOST_BUCKET  # one with more records than this is partitioned again

    @classmethod
    def within(cls, spare_bytes: int, folder: FileName, threads: int) -> "Storage":
        """Half is for two buffers and the copies made to write them, and half for the threads."""
        records = spare_bytes // (2 * threads * _BYTES_A_JOINED_RECORD)
        return cls(
            folder,
            min(max(spare_bytes // 8, _LEAST_BUFFER), _MOST_BUFFER),
            min(max(records, _LEAST_BUCKET), _MOST_BUCKET),
        )

    @classmethod
    def in_files(cls, limits: Limits, taken_bytes: int, threads: int) -> "Storage":
        """Within what is left of the limit, once the caller has `taken_bytes`."""
        spare = limits.total() - INTERPRETER - taken_bytes
        return cls.within(max(spare - COMPILER, spare // 4), limits.temp or default_temp(), threads)

    def column(self, dtype: "DTypeLike", length: int) -> Stored:
        """Room for `length` items, all of which the caller must write."""
        return Spool(dtype, self.folder) if self.folder and length else np.empty(length, dtype)

    def kept(self, array: Array) -> Stored:
        """The array itself, or a copy in a file."""
        if not self.folder:
            return array
        column = self.column((array.dtype, array.shape[1:]), len(array))
        column[0 : len(array)] = array
        return column
