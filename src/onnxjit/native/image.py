"""A compiled model as plain data: nothing in it refers to the graph or to this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnxjit.core.dtypes import Array, DType
from onnxjit.core.sizes import Shape, Size


@dataclass(frozen=True)
class Slot:
    """The registers that hold a tensor's address and its lengths."""

    dtype: DType
    address: int
    lengths: tuple[int, ...]


@dataclass(frozen=True)
class GuardSite:
    origin: str
    message: str | None
    """None for a guess. Otherwise its braces take the `subjects`."""
    subjects: tuple[object, ...]


@dataclass(frozen=True)
class LaunchSite:
    kind: str
    kernel: str
    origins: tuple[str, ...]
    """The model's nodes that it computes. The main one is first."""
    shapes: tuple[Shape, ...]
    """Of the main node's operands, and then of its result."""
    checks: tuple[str, ...]
    """The node that each of its range checks belongs to."""
    operations: Size
    traffic: Size
    """In bytes."""


@dataclass(frozen=True)
class HostCall:
    origin: str
    function: Callable[..., Sequence[Any]]
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    """Each address is a block, and each length a register for the call to fill."""


@dataclass
class Image:
    code: list[int] = field(default_factory=list)
    registers: list[int] = field(default_factory=list)
    blocks: list[int] = field(default_factory=list)
    symbols: dict[str, int] = field(default_factory=dict)
    inputs: list[Slot] = field(default_factory=list)
    outputs: list[Slot] = field(default_factory=list)
    objects: dict[str, bytes] = field(default_factory=dict)
    kernels: dict[str, int] = field(default_factory=dict)
    """The register for each kernel's address."""
    constants: dict[int, Array] = field(default_factory=dict)
    """The array whose address each of these registers holds."""
    guards: dict[int, GuardSite] = field(default_factory=dict)
    launches: dict[int, LaunchSite] = field(default_factory=dict)
    """By position in the code, and in the order that profiles list them."""
    host_calls: list[HostCall] = field(default_factory=list)
    in_place: list[int] = field(default_factory=list)
    """The outputs that a run writes into an input's memory, and gives as None."""
