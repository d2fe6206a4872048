"""The memory plan: tensors whose lives do not overlap share a slot of an arena.

Slots are chosen while compiling. Their offsets are sums of symbolic sizes, which the driver works
out in each run. A step that defines symbols ends a stage, and the next has an arena of its own.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from operator import attrgetter

from onnxjit.core.sizes import Size, estimate
from onnxjit.graph import Tensor

_CANDIDATES = 16
_likely_bytes = attrgetter("likely_bytes")


@dataclass(eq=False)
class Slot:
    sizes: dict[Size, None] = field(default_factory=dict)
    """It must hold the largest of these, in bytes."""
    tensors: list[Tensor] = field(default_factory=list)
    likely_bytes: int = 0
    busy_until: int = -1


def plan_stage(lives: Mapping[Tensor, tuple[int, int]]) -> Sequence[Slot]:
    """`lives` has the first and last step that touch each tensor, in order of the first."""
    slots: list[Slot] = []
    busy: list[tuple[int, int, Slot]] = []
    free: list[Slot] = []  # the smallest first, and among equals the warmest in the cache last
    for number, (tensor, (first, last)) in enumerate(lives.items()):
        while busy and busy[0][0] < first:
            insort(free, heappop(busy)[2], key=_likely_bytes)
        size = tensor.size * tensor.dtype.itemsize
        likely = estimate(size)
        best = _best_fit(free, likely)
        # A small tensor that lives long would keep a large slot from those that need it.
        if best is None or (free[best].likely_bytes > 4 * likely and last - first > 2):
            slots.append(slot := Slot())
        else:
            slot = free.pop(best)
        slot.sizes[size] = None
        slot.tensors.append(tensor)
        slot.likely_bytes, slot.busy_until = max(slot.likely_bytes, likely), last
        heappush(busy, (last, number, slot))
    return slots


def _best_fit(free: Sequence[Slot], likely: int) -> int | None:
    """Grow least, then fit best, then take what is warmest in the cache."""

    def waste(position: int) -> tuple[int, int, int]:
        room = free[position].likely_bytes
        return max(likely - room, 0), room // max(likely, 1), -free[position].busy_until

    if not free:
        return None
    least = free[min(bisect_left(free, likely, key=_likely_bytes), len(free) - 1)].likely_bytes
    middle = bisect_right(free, least, key=_likely_bytes) - 1
    return min(range(middle, min(middle + _CANDIDATES, len(free))), key=waste)
