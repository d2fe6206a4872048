"""The table of kernels, and the ways in which one can take its operands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import onnxjit.graph as g


class Reading(Enum):
    ONCE = auto()
    """A `Source` whose elements are each loaded about once, so arithmetic may be fused into it."""
    OFTEN = auto()
    """A `Source` into which only movement is fused."""
    MEMORY = auto()
    """A `Memory`."""
    IN_PLACE = auto()
    """It is copied to the result first, and the kernel gets that as a `Memory`, and no sink."""


ONCE, OFTEN, MEMORY, IN_PLACE = Reading


@dataclass(frozen=True)
class Entry:
    write: Callable[..., None]
    """Takes the work, the op, the sink and the operands."""
    readings: tuple[Reading, ...]
    """The last goes for any further operands."""
    accepts: Callable[[g.Tensor], bool]
    """Whether the kernel can run this case of a composite. If not, the composite's body does."""

    def reading(self, position: int) -> Reading:
        return self.readings[min(position, len(self.readings) - 1)]


CATALOG: dict[type[g.Op], Entry] = {}


def kernel(
    op: type[g.Op], *readings: Reading, accepts: Callable[[g.Tensor], bool] = lambda _: True
) -> Callable[[Callable[..., None]], Any]:
    def register(write: Callable[..., None]) -> Callable[..., None]:
        CATALOG[op] = Entry(write, readings, accepts)
        return write

    return register
