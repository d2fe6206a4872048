"""What a caller adds to a model as it is loaded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from onnxjit.core.dtypes import Array


@dataclass(frozen=True)
class Supplied:
    initializers: dict[str, Array] = field(default_factory=dict)
    """Arrays that take the place of the model's own."""
    required: set[str] = field(default_factory=set)
    """Those of them that the model must have."""
    files: dict[str, Array] = field(default_factory=dict)
    """The bytes of external data files, by their normalised paths."""
    operators: dict[tuple[str, str], Callable[..., Any]] = field(default_factory=dict)
    """By domain and name."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __copy__(self) -> Supplied:
        return Supplied(*(table.copy() for table in vars(self).values()))
