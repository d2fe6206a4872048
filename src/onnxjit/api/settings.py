"""What a session's options mean for the code that is compiled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """Its `repr` is part of the cache's key."""

    optimized: bool = True
    reduced: bool = False
    lengths: tuple[tuple[str, int], ...] = ()
    """Named lengths of the inputs that are fixed."""
    initializers: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Arrays that take the place of the model's own."""

    @property
    def is_cacheable(self) -> bool:
        """Whether the `repr` says all."""
        return not self.initializers
