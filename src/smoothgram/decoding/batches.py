"""Many recordings and their references, in the forms that callers have them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from smoothgram.decoding.frames import as_array, as_matrix
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.numbers import whole_number
from smoothgram.text.labels import Labels

# A padded array or tensor of three axes, an iterable of recordings, or a mapping from ids to them.
Batch = Any
References = Iterable[str] | Mapping[Any, str]

_GROUP_CELLS = 1 << 16


def recordings_in(
    many: Batch, lengths: Iterable[int] | None, labels: Labels
) -> Iterator[tuple[str, Array]]:
    """What messages call each one, and its logits without their padding."""
    sizes = None
    if lengths is not None:
        listed = lengths if hasattr(lengths, "shape") else list(lengths)
        sizes = as_array(listed, "the lengths").reshape(-1).tolist()
    count = 0
    for count, (name, logits) in enumerate(_named(many), 1):
        subject = f"the logits of {quoted(name) if isinstance(name, str) else f'recording {name}'}"
        matrix = as_matrix(logits, labels, subject)
        if sizes is not None and count <= len(sizes):
            size = whole_number(sizes[count - 1], "a length")
            if not 0 <= size <= len(matrix):
                raise SmoothgramError(f"{subject} have {len(matrix):,} frames, not {size:,}")
            matrix = matrix[:size]
        yield subject, matrix
    if sizes is not None and count != len(sizes):
        raise SmoothgramError(f"there are {count:,} recordings and {len(sizes):,} lengths")


def in_groups(recordings: Iterable[tuple[str, Array]]) -> Iterator[list[tuple[str, Array]]]:
    """Runs that are each worth handing to a thread."""
    group, cells = [], 0
    for recording in recordings:
        group.append(recording)
        cells += recording[1].size
        if cells >= _GROUP_CELLS:
            yield group
            group, cells = [], 0
    yield group


def _named(many: Batch) -> Iterable[tuple[Any, Any]]:
    if isinstance(many, Mapping):
        return many.items()
    if hasattr(many, "shape") and getattr(many, "dtype", None) != "O":
        many = as_array(many, "the logits")
        if many.ndim != 3 and many.size:
            raise SmoothgramError(
                f"the logits have the shape {many.shape}; a batch has three axes: recordings, "
                "frames and labels"
            )
    if not isinstance(many, Iterable) or isinstance(many, str):
        raise SmoothgramError("a batch is an array of three axes, or a list or mapping of logits")
    return enumerate(many)


def references_for(many: Batch, count: int, references: References) -> list[str]:
    """In the order of the batch, which has `count` recordings."""
    if isinstance(references, Mapping):
        if not isinstance(many, Mapping):
            raise SmoothgramError("the references have ids, so the logits must be a mapping too")
        if missing := [name for name in many if name not in references]:
            raise SmoothgramError(
                f"{len(missing):,} of the recordings have no reference, such as "
                + quoted(str(missing[0]))
            )
        references = [references[name] for name in many]
    listed = list(references) if isinstance(references, Iterable) else [references]
    if isinstance(references, str) or not all(isinstance(text, str) for text in listed):
        raise SmoothgramError("the references must be strings, one for each recording")
    if len(listed) != count:
        raise SmoothgramError(f"there are {count:,} recordings and {len(listed):,} references")
    if not any(text.split() for text in listed):
        raise SmoothgramError("the references have no words to tune on")
    return listed
