"""The temporary folder that a run's tasks share. Only its own tasks write what is read there."""

import io
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.files import FileName, listing_partials
from smoothgram.runtime.limits import default_temp
from smoothgram.runtime.workers import PARTIALS, task_folder


@contextmanager
def workspace(temp: FileName | None, key: str | None) -> Iterator[Path]:
    """A new folder, or the one that a killed run with this `key` left."""
    with (
        task_folder(temp or default_temp(), "smoothgram-", key) as folder,
        listing_partials(folder / PARTIALS),
    ):
        try:
            yield folder
        except OSError as error:
            name = error.filename and os.fspath(error.filename)
            if isinstance(error, FileNotFoundError) and name and name.startswith(str(folder)):
                raise SmoothgramError(
                    f"a task cannot find {name}; "
                    f"every worker must see {option('temp')} under the same path"
                ) from None
            if error.errno is not None and (not name or name.startswith(str(folder))):
                error.filename = f"temporary files in {folder.parent}"
            raise


def new_path(folder: Path) -> Path:
    """A name of its own, even for a task that runs twice."""
    return folder / os.urandom(8).hex()


def save(folder: Path, value: Any) -> Path:
    path = new_path(folder)
    with path.open("wb") as file:
        pickle.dump(value, file, protocol=5)
    return path


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def append(path: Path, array: Array) -> None:
    with path.open("ab") as file:
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def write_at(path: Path, first: int, array: Array) -> None:
    """Write into a file that other tasks fill too, from its item number `first`."""
    with path.open("r+b") as file:
        file.seek(first * array.itemsize)
        file.write(np.ascontiguousarray(array).data)


def write(folder: Path, array: Array) -> Path:
    """A new file of the array's bytes alone."""
    append(path := new_path(folder), array)
    return path


def read(path: Path, dtype: Any, first: int = 0, count: int = -1) -> Array:
    return np.fromfile(path, dtype, count, offset=first * np.dtype(dtype).itemsize)


def read_into(path: Path, first: int, array: Array) -> None:
    rest = array.view(np.uint8).data
    with io.FileIO(path) as file:  # a buffer would cost more than the many small reads do
        file.seek(first * array.itemsize)
        while len(rest):
            if not (count := file.readinto(rest)):
                raise SmoothgramError(f"the temporary file {path} was cut short during the run")
            rest = rest[count:]
