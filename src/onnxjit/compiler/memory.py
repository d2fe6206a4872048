"""The memory plan: tensors whose lives do not overlap share a slot of an arena.

Slots are chosen while compiling. Their offsets are sums of symbolic sizes, which the driver works
out in each run. A step that defines symbols ends a stage, and the next has an arena of its own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnxjit.core.sizes import Size, estimate
from onnxjit.graph import Tensor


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
    for tensor, (first, last) in lives.items():
        size = tensor.size * tensor.dtype.itemsize
        likely = estimate(size)

        def waste(slot: Slot, likely: int = likely) -> tuple[int, int, int]:
            """Grow least, then fit best, then take what is warmest in the cache."""
            return (
                max(likely - slot.likely_bytes, 0),
                slot.likely_bytes // max(likely, 1),
                -slot.busy_until,
            )

        slot = min((slot for slot in slots if slot.busy_until < first), key=waste, default=None)
        # A small tensor that lives long would keep a large slot from those that need it.
        if slot is None or (slot.likely_bytes > 4 * likely and last - first > 2):
            slots.append(slot := Slot())
        slot.sizes[size] = None
        slot.tensors.append(tensor)
        slot.likely_bytes, slot.busy_until = max(slot.likely_bytes, likely), last
    return slots
