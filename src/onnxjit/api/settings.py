"""What a session's options mean for the code that is compiled."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnxjit.core.supplied import Supplied
from onnxjit.providers.choice import Chosen


@dataclass(frozen=True)
class Settings:
    """Its `repr` is part of the cache's key."""

    optimized: bool = True
    reduced: bool = False
    lengths: tuple[tuple[str, int], ...] = ()
    """Named lengths of the inputs that are fixed."""
    denoted_lengths: tuple[tuple[str, int], ...] = ()
    """Likewise, by their denotations in lower case."""
    supplied: Supplied = field(default_factory=Supplied, repr=False)
    providers: tuple[Chosen, ...] = field(default=(), repr=False)
    """Those besides the CPU that can get work."""

    @property
    def is_cacheable(self) -> bool:
        """Whether the `repr` says all."""
        return not (self.supplied or self.providers)
