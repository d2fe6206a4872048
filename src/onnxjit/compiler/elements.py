"""The two readings of the primitives' index rules: as code, and as the addresses that code needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import onnxjit.graph as g
from onnxjit import dsl
from onnxjit.compiler.fusion import Group
from onnxjit.core.dtypes import DType
from onnxjit.core.layout import flatten
from onnxjit.core.sizes import Claim, Index, Size, as_condition
from onnxjit.dsl import Pointer, Value
from onnxjit.graph import Tensor
from onnxjit.kernels.access import Lanes
from onnxjit.kernels.work import Work

_CYCLES = {
    "divide": 5, "sqrt": 8, "exp": 8, "expm1": 10, "tanh": 10, "erf": 10, "sigmoid": 12,
    "normal_cdf": 12, "log": 14, "atan": 16, "log1p": 20, "sin": 24, "cos": 24, "power": 80,
    "modulo": 80, "remainder": 80,
}  # fmt: skip


def immediate(tensor: Tensor) -> float | None:
    """The number that code holds in place of a constant tensor.

    Other scalars are arguments, so that layers that differ only in their scales share a kernel.
    """
    if not tensor.is_constant or tensor.known is None or tensor.dtype.kind == "handle":
        return None
    if (
        not tensor.known.size
        or tensor.known.tobytes() != tensor.known.flat[:1].tobytes() * tensor.known.size
    ):
        return None
    number: float = tensor.known.flat[:1].item()
    if tensor.dtype.is_float:
        return number if tensor.dtype.bits >= 32 and number in (0, 0.5, 1, -1, 2, 6) else None
    return number if tensor.dtype.bits != 8 or number == 0 else None


@dataclass(frozen=True)
class Code(g.Elements[Value]):
    group: Group
    work: Work
    pointers: Mapping[Tensor, Pointer]
    lanes: Lanes
    anchor_value: Value | None = None
    checked_at: int = 0
    """The depth of the checks that reads must follow. An empty table has no element to read early."""
    _seen: dict[tuple[Tensor, Index], Value] = field(default_factory=dict)

    def read(self, tensor: Tensor, index: Index) -> Value:
        if (key := (tensor, index)) not in self._seen:
            self._seen[key] = self._read(tensor, index)
        return self._seen[key]

    def _read(self, tensor: Tensor, index: Index) -> Value:
        if tensor is self.group.anchor:
            assert self.anchor_value is not None
            return self.anchor_value
        if tensor in self.group.members:
            assert isinstance(tensor.op, g.IndexedOp)
            return tensor.op.element(tensor, index, self)
        if (number := immediate(tensor)) is not None:
            return dsl.constant(number, tensor.dtype)
        if tensor.size == 1:
            return self.pointers[tensor].load_invariant()
        offset = flatten(index, tensor.shape)
        return self.lanes.load_unchanging(self.pointers[tensor], offset, self.checked_at)

    def apply(self, function: str, dtype: DType, *operands: Value) -> Value:
        if function in ("cast", "bitcast"):
            return (dsl.cast if function == "cast" else dsl.bitcast)(operands[0], dtype)
        return dsl.SCALARS[function](*operands)

    def number(self, size: Size, dtype: DType) -> Value:
        return dsl.cast(self.lanes.value_of(size), dtype)

    def choose(
        self,
        claims: Sequence[Claim],
        then: Callable[[g.Elements[Value]], Value],
        otherwise: Callable[[g.Elements[Value]], Value],
        dtype: DType,
    ) -> Value:
        """A branch where the lanes agree, and masks where they may not."""
        test = dsl.truth_of(True)
        for truth in map(self.lanes.truth_of, claims):
            test = (
                test
                if truth.number
                else truth
                if test.number or truth.number is not None
                else test & truth
            )
        if test.number is not None:
            return (then if test.number else otherwise)(self)
        if test.lanes > 1:
            return dsl.select(
                test,
                then(self._within(self.lanes.where(test))),
                otherwise(self._within(self.lanes.where(~test))),
            )
        result = dsl.Variable(dsl.constant(0, dtype, self.lanes.width))
        for taken, side in (test, then), (~test, otherwise):
            with dsl.when(taken):
                result.value = side(self._within(self.lanes))
        return result.value

    def lookup(self, tensor: Tensor, index: Sequence[Size | Value], asker: Tensor) -> Value:
        positions = (
            self.work.position(item, length, self.lanes, asker) if isinstance(item, Value) else item
            for item, length in zip(index, tensor.shape)
        )
        is_vector = any(isinstance(x, Value) and x.lanes > 1 for x in index)
        masks = [self.lanes.mask] * is_vector
        checked = (x.depth for x in (*index, *masks) if isinstance(x, Value))
        after = replace(self, checked_at=max(self.checked_at, *checked, 0))
        return after.read(tensor, tuple(positions))

    def _within(self, lanes: Lanes) -> Code:
        return replace(self, lanes=lanes, _seen=dict(self._seen))


@dataclass
class Survey(g.Elements[None]):
    group: Group
    sizes: list[Size] = field(default_factory=list)
    margins: list[Size] = field(default_factory=list)
    """Those of the sizes whose sign chooses between two ways."""
    cycles: int = 3
    lookups: list[Size] = field(default_factory=list)
    _seen: set[tuple[Tensor, Index]] = field(default_factory=set)

    def read(self, tensor: Tensor, index: Index) -> None:
        if tensor is self.group.anchor or (tensor, index) in self._seen:
            return
        self._seen.add((tensor, index))
        if tensor in self.group.members:
            assert isinstance(tensor.op, g.IndexedOp)
            tensor.op.element(tensor, index, self)
        elif immediate(tensor) is None:
            self.sizes.append(flatten(index, tensor.shape))
            self.cycles += 1

    def apply(self, function: str, dtype: DType, *operands: None) -> None:
        self.cycles += _CYCLES.get(function, 1)

    def number(self, size: Size, dtype: DType) -> None:
        self.sizes.append(size)

    def choose(
        self,
        claims: Sequence[Claim],
        then: Callable[[g.Elements[None]], None],
        otherwise: Callable[[g.Elements[None]], None],
        dtype: DType,
    ) -> None:
        conditions = list(map(as_condition, claims))
        margins = [c.margin for c in conditions if c.known is None]
        self.sizes += margins
        self.margins += margins
        then(self)
        otherwise(self)

    def lookup(self, tensor: Tensor, index: Sequence[Size | None], asker: Tensor) -> None:
        known = len(self.sizes)
        self.read(
            tensor,
            tuple(dsl.new_counter(n) if i is None else i for i, n in zip(index, tensor.shape)),
        )
        self.lookups += self.sizes[known:]
