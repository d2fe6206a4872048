"""Decides which tensors are stored, and groups the rest into the kernels that need them.

It goes from the results backwards. Movement is repeated in every group that reads it. Arithmetic
joins its reader's group if each element is then computed once. An op with a kernel of its own
becomes the `anchor` of its reader's group if each of its elements decides exactly one there.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

import onnxjit.graph as g
from onnxjit.compiler.catalog import CATALOG, IN_PLACE, MEMORY, OFTEN
from onnxjit.compiler.constants import worth_folding
from onnxjit.compiler.in_place import Overwrite
from onnxjit.compiler.lowered import Rejoin, Result
from onnxjit.core.sizes import Index, product
from onnxjit.graph import Function, Tensor
from onnxjit.graph.sliding import Taps
from onnxjit.graph.views import ViewChain

_DEEPEST = 32
_MOST_MEMBERS = 96
_MOST_PIECES = 4
_SHORT_ROWS = range(1, 5)
_REPEATING = g.Broadcast, g.Repeat, Taps, g.Gather, g.Map


@dataclass(eq=False)
class Group:
    """One launch. It writes `value` into the memory of `target`, beginning at the index `start`."""

    target: Tensor
    value: Tensor
    start: Index
    members: set[Tensor] = field(default_factory=set)
    """The tensors that it computes. It loads the others."""
    unread: bool = False
    """Whether the target is a cache of keys or values that no kernel reads."""
    anchor: Tensor | None = None
    path: tuple[Tensor, ...] = ()
    """The reshapes and transposes between the value and the anchor."""
    memory: dict[int, ViewChain] = field(default_factory=dict)
    """The operands of the anchor that its kernel reads through pointers, by position."""

    @property
    def is_empty(self) -> bool:
        """A reshape to lengths that are read at run time may hide that the anchor is."""
        return any(0 in x.shape for x in (self.value, self.anchor) if x is not None)

    @property
    def updates_target(self) -> bool:
        return self.anchor is not None and CATALOG[type(self.anchor.op)].reading(0) is IN_PLACE


@dataclass(frozen=True)
class _Use:
    group: Group
    path: tuple[tuple[Tensor, int], ...] = ()
    """The inputs along the way from the group's value at which the index changes."""
    one_to_one: bool = True
    repeated: bool = False
    depth: int = field(default=0, compare=False)


def fuse(function: Function) -> list[Group | Tensor]:
    """The launches in order, among the effects and compounds that the driver runs itself."""
    fusion = _Fusion(function)
    return [
        step for tensor in reversed(function.tensors) for step in reversed(fusion.visit(tensor))
    ][::-1]


def _is_free(op: g.Op) -> bool:
    return isinstance(op, g.View | g.Iota | g.Literal | g.Pad | g.Cast | Rejoin)


def _narrows_an_anchor(x: Tensor) -> bool:
    if not isinstance(x.op, g.Cast) or x.dtype.itemsize >= x.inputs[0].dtype.itemsize:
        return False
    for _ in range(_DEEPEST):
        if isinstance(x.op, g.Map | g.Cast):
            x = next((y for y in x.inputs if y.shape == x.shape), x.inputs[0])
    return type(x.op) in CATALOG and not x.is_constant


class _Fusion:
    def __init__(self, function: Function) -> None:
        self.folded = worth_folding(function.tensors)
        self.stored = {*function.results, *function.effects}
        self.operands: set[Tensor] = set()
        """What kernels read through pointers, and what the driver reads."""
        self.caches: set[Tensor] = set()
        """The concatenations that attention reads from their pieces."""
        self.uses: dict[Tensor, dict[_Use, int]] = defaultdict(dict)
        """With the depth of each."""

    def visit(self, tensor: Tensor) -> list[Group | Tensor]:
        """The steps that make a tensor, once all its readers have been visited."""
        uses, op = (
            [replace(use, depth=depth) for use, depth in self.uses.pop(tensor, {}).items()],
            tensor.op,
        )
        if (
            not (uses or tensor in self.stored)
            or tensor in self.folded
            or isinstance(op, g.Parameter)
        ):
            return []
        if isinstance(op, g.Compound | g.Pick | g.Guard | g.ReadSizes):
            self.stored.update(tensor.inputs)
            self.operands.update(tensor.inputs)
            return [] if isinstance(op, g.Pick) else [tensor]
        if tensor not in self.stored and self._may_join(tensor, uses):
            for use in uses:
                self._join(tensor, use)
            return []
        origin: Index = (0,) * tensor.rank
        # Each piece is written straight to its place, unless that is a few elements in each row.
        if isinstance(op, g.Concat) and product(tensor.shape[op.axis :]) not in _SHORT_ROWS:
            is_cache = not uses and tensor in self.caches
            starts = (g.replaced(origin, op.axis, start) for start in op.starts(tensor.inputs))
            return [
                self._copy(tensor, piece, start, unread=is_cache and tensor not in self.operands)
                for piece, start in zip(tensor.inputs, starts)
            ]
        group = Group(tensor, tensor, origin)
        self._join(tensor, _Use(group))
        return (
            [self._copy(tensor, tensor.inputs[0], origin), group]
            if group.updates_target and not isinstance(op, Overwrite)
            else [group]
        )

    def _copy(self, target: Tensor, value: Tensor, start: Index, *, unread: bool = False) -> Group:
        group = Group(target, value, start, unread=unread)
        self._use(value, _Use(group))
        return group

    def _use(self, tensor: Tensor, use: _Use) -> None:
        self.uses[tensor][use] = max(use.depth, self.uses[tensor].get(use, 0))

    def _may_join(self, tensor: Tensor, uses: list[_Use]) -> bool:
        if any(use.depth > _DEEPEST or len(use.group.members) > _MOST_MEMBERS for use in uses):
            return False
        if _narrows_an_anchor(tensor) and any(
            x.group.anchor is not None or not x.one_to_one for x in uses
        ):
            return False  # one of the two must be stored, and this is the smaller
        if _is_free(tensor.op):
            # A cast that is repeated would keep its operand wide, and out of the kernel before it.
            return len(uses) == 1 or not isinstance(tensor.op, g.Cast) or tensor.is_constant
        [use, *others] = uses
        if others or use.repeated:
            return False
        if isinstance(tensor.op, g.IndexedOp):
            return not isinstance(tensor.op, g.Concat) or len(tensor.inputs) <= _MOST_PIECES
        return (
            use.one_to_one
            and use.group.anchor is None
            and CATALOG[type(tensor.op)].reading(0) is not IN_PLACE
        )

    def _join(self, tensor: Tensor, use: _Use) -> None:
        group, op = use.group, tensor.op
        group.members.add(tensor)
        if not isinstance(op, g.IndexedOp):
            group.anchor, group.path = tensor, tuple(view for view, _ in use.path)
        for position, x in enumerate(tensor.inputs):
            if isinstance(op, g.Map | g.Cast | Result) and x.shape == tensor.shape:
                self._use(x, replace(use, depth=use.depth + 1))
                continue
            if isinstance(op, Rejoin) and position == 0:
                self.stored.add(x)
                self.caches.add(x)
                continue
            if isinstance(op, g.IndexedOp):
                repeated = isinstance(op, _REPEATING) or (isinstance(op, g.Pad) and position > 0)
                repeated &= not (
                    isinstance(op, g.Gather) and position > 0 and x.shape == tensor.shape
                )
            elif (reading := CATALOG[type(op)].reading(position)) is MEMORY:
                group.memory[position] = ViewChain.of(x, self.folded)
                self.stored.add(group.memory[position].base)
                self.operands.add(group.memory[position].base)
                continue
            elif reading is IN_PLACE:
                continue
            else:
                repeated = reading is OFTEN
            # A transpose of the last axis would make the anchor's stores scatter.
            keeps_rows = isinstance(op, g.Reshape) or (
                isinstance(op, g.Transpose) and op.order[-1] == tensor.rank - 1
            )
            path = (*use.path, (tensor, position))
            self._use(
                x,
                _Use(
                    group,
                    path,
                    use.one_to_one and keeps_rows,
                    use.repeated or repeated,
                    use.depth + 1,
                ),
            )
