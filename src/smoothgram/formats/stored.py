"""What a model file holds."""

from dataclasses import dataclass, field
from typing import Any

from smoothgram.backoff.table import Table
from smoothgram.formats.quirks import Quirk
from smoothgram.text.recipe import Recipe


@dataclass(frozen=True)
class StoredModel:
    table: Table
    recipe: Recipe
    history: dict[str, Any] = field(default_factory=dict)  # how it was made, as JSON values
    format: str | None = None  # of the file that it was read from
    fingerprint: str | None = None  # of that file's content, if the file is mapped
    quirks: frozenset[Quirk] = frozenset()  # of that file, if it is ARPA
