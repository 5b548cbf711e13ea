"""A model that is made of other models and arrays. `formats/native_parts.py` stores any such."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import xxhash

from smoothgram.backoff.table import Table
from smoothgram.lm.protocol import LanguageModel
from smoothgram.runtime.arrays import Array
from smoothgram.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Parts(NamedTuple):
    """All that a `Composite` is made of, but for its vocabulary. No name holds a slash."""

    settings: dict[str, Any]  # JSON values
    models: dict[str, LanguageModel]  # at least one: tables, or other composites
    arrays: dict[str, Array]

    def array(self, name: str, dtype: "DTypeLike", shape: tuple[int, ...] = (-1,)) -> Array:
        """ValueError unless it has this type and shape, in which -1 is any size."""
        array = self.arrays[name]
        require(array.dtype == dtype)
        require(all(wanted in (-1, size) for wanted, size in zip(shape, array.shape, strict=True)))
        return array

    def table(self, name: str) -> Table:
        if not isinstance(table := self.models[name], Table):
            raise ValueError
        return table


class Composite(LanguageModel):
    """A subclass is saved, mapped and pickled once `formats/native_parts.py` lists its `kind`."""

    kind: ClassVar[str]
    instead: ClassVar[str] = ""  # advice, for work that needs a single back-off table

    def parts(self) -> Parts:
        raise NotImplementedError

    @classmethod
    def from_parts(cls, vocabulary: Vocabulary, parts: Parts) -> Self:
        """The parts may come from a damaged file: ValueError unless kernels can rely on them."""
        raise NotImplementedError

    def tables(self) -> Iterator[Table]:
        for model in self.parts().models.values():
            if isinstance(model, Composite):
                yield from model.tables()
            elif isinstance(model, Table):
                yield model

    @property
    def ngrams(self) -> tuple[int, ...]:
        """How many n-grams each order lists, in all its tables together."""
        return tuple(map(sum, zip_longest(*(table.ngrams for table in self.tables()), fillvalue=0)))

    @cached_property
    def fingerprint(self) -> str:
        settings, models, arrays = self.parts()
        inner = {name: model.fingerprint for name, model in models.items()}
        digest = xxhash.xxh3_128(json.dumps([self.kind, settings, inner], sort_keys=True).encode())
        for array in (self.vocabulary.spellings, *(arrays[name] for name in sorted(arrays))):
            digest.update(np.ascontiguousarray(array).reshape(-1).data)
        return digest.hexdigest()

    def prepare(self, threads: int) -> None:
        for model in self.parts().models.values():
            model.prepare(threads)

    def verify(self) -> None:
        for model in self.parts().models.values():
            model.verify()

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_parts, (self.vocabulary, self.parts())


def require(condition: object) -> None:
    """For readers of stored parts, whose ValueError is reported as damage to the file."""
    if not condition:
        raise ValueError
