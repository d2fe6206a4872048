"""How a kernel reads and writes tensors, a vector at a time.

An index is a tuple of symbolic sizes. `Lanes` names the loop variable that differs from lane to
lane, and the algebra then shows whether an access is one element, a run of them or a gather.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from onnxjit import dsl
from onnxjit.core.dtypes import BOOL, INT32, INT64, DType
from onnxjit.core.sizes import (
    Claim,
    Expression,
    Index,
    Shape,
    Size,
    as_condition,
    stride_of,
    symbols_of,
)
from onnxjit.dsl import Pointer, Value

WIDEST_STRIDE = 4  # beyond it, a gather is as quick as loading everything between


@dataclass(frozen=True, eq=False)
class Lanes:
    """`variable` is bound to its value in the first lane, which is a multiple of `width`."""

    variable: Expression | None = None
    width: int = 1
    count: Size | None = None
    """How many lanes are in use, at least one, if not all."""
    condition: Value | None = None
    """Which of them are in use, possibly none."""

    @property
    def mask(self) -> Value | None:
        if self.count is None:
            return self.condition
        tail = dsl.vector(range(self.width), INT32) < dsl.convert(
            "trunc", dsl.value_of(self.count), INT32
        )
        return tail if self.condition is None else tail & self.condition

    def where(self, condition: Value) -> Lanes:
        return replace(
            self, condition=condition if self.condition is None else self.condition & condition
        )

    def only(self, value: Value, otherwise: float) -> Value:
        """The value in every lane that is in use."""
        value, mask = dsl.splat(value, self.width), self.mask
        return value if mask is None else dsl.select(mask, value, otherwise)

    def stride(self, size: Size) -> Size | None:
        """The difference in a size between neighbouring lanes, or None if it is irregular."""
        if any(dsl.symbol_value(atom).lanes > 1 for atom in sorted(symbols_of(size))):
            return None
        return 0 if self.variable is None else stride_of(size, self.variable)

    def value_of(self, size: Size) -> Value:
        """A scalar if all lanes agree, and otherwise a vector."""
        if self.variable is None or self.variable.atom not in symbols_of(size):
            return dsl.value_of(size)
        if isinstance(stride := self.stride(size), int):
            return dsl.value_of(size) + dsl.vector([n * stride for n in range(self.width)], INT64)
        positions = dsl.value_of(self.variable) + dsl.vector(range(self.width), INT64)
        return dsl.value_of(size, {self.variable.atom: positions})

    def truth_of(self, claim: Claim) -> Value:
        condition = as_condition(claim)
        if condition.known is not None or self._agree(condition.margin, condition.exact):
            return dsl.truth_of(condition)
        if not condition.exact and (stride := self.stride(condition.margin)) in (1, -1):
            first = dsl.clamp(dsl.value_of(condition.margin), -self.width, self.width)
            steps = dsl.vector([n if stride == -1 else -n for n in range(self.width)], INT32)
            return dsl.convert("trunc", first, INT32) >= steps
        margin = self.value_of(condition.margin)
        return margin.equals(0) if condition.exact else margin >= 0

    def _agree(self, margin: Size, exact: bool) -> bool:
        """Whether a comparison can only change between one vector and the next."""
        if self.variable is None or (stride := self.stride(margin)) == 0:
            return self.stride(margin) == 0
        if exact or stride not in (1, -1):
            return False
        boundary = margin - self.variable if stride == 1 else margin + self.variable + 1
        return isinstance(boundary, int) and boundary % self.width == 0

    def load_unchanging(self, base: Pointer, offset: Size, depth: int) -> Value:
        """`load`, of memory that is never written. One element is read ahead of loops, up to `depth`."""
        if self.condition is not None or self.stride(offset) != 0:
            return self.load(base, offset)
        place = base + offset
        with dsl.builder().before_loops(max(place.address.depth, depth)):
            return place.load()

    def load(self, base: Pointer, offset: Size) -> Value:
        stride = self.stride(offset)
        if stride == 1:
            return (base + offset).load(self.width, self.mask)
        if isinstance(stride, int) and 0 < abs(stride) <= WIDEST_STRIDE and self.width >= 4:
            return self._load_strided(base + offset, stride)
        if stride != 0:
            return (base + self.value_of(offset)).load(self.width, self.mask)
        if (mask := self.mask) is None or self.condition is None:
            return base[offset]
        value = dsl.Variable(dsl.constant(0, base.dtype))
        with dsl.when(dsl.any_lane(mask)):
            value.value = base[offset]
        return value.value

    def _load_strided(self, origin: Pointer, stride: int) -> Value:
        """Picks from whole vectors, which reach no further than the first and last elements."""
        width, mask = self.width, self.mask
        places = range(0, width * stride, stride)
        value, end = dsl.constant(0, origin.dtype, width), max(places) + 1
        for start in (min(n, end - width) for n in range(min(places), end, width)):
            span = range(start, start + width)
            wanted = mask
            if mask is not None:
                owners = [places.index(place) if place in places else width for place in span]
                wanted = dsl.shuffle(
                    dsl.splat(mask, width), dsl.constant(False, BOOL, width), owners
                )
            picks = [
                width + place - start if place in span else lane
                for lane, place in enumerate(places)
            ]
            value = dsl.shuffle(value, (origin + start).load(width, wanted), picks)
        return value

    def store(self, base: Pointer, offset: Size, value: Value) -> None:
        regular = self.width == 1 or self.stride(offset) == 1
        target = base + (offset if regular else dsl.splat(self.value_of(offset), self.width))
        target.store(dsl.splat(value, self.width), self.mask)


SINGLE = Lanes()


def vectors(
    stop: Size,
    width: int,
    start: Size = 0,
    *,
    variable: Expression | None = None,
    whole: bool = False,
) -> Iterator[tuple[Expression, Lanes]]:
    """Cover a range with full vectors and then, unless it is known to be `whole`, a partial one.

    `start` is a multiple of the width.
    """
    variable = dsl.new_counter(stop) if variable is None else variable
    rest = 0 if whole else (stop - start) % width
    for _ in dsl.loop(stop - rest, start, width, variable):
        yield variable, Lanes(variable, width)
    if rest != 0:
        with dsl.when(rest > 0):
            dsl.bind(variable, stop - rest)
            yield variable, Lanes(variable, width, rest)


def fitting_width(length: Size, widest: int) -> int:
    """The narrowest vector that holds a short axis, or else the widest."""
    return min(1 << max(length - 1, 0).bit_length(), widest) if isinstance(length, int) else widest


class Accessor(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def addresses(self, index: Index) -> list[Size]:
        """Every size that an access at `index` computes, so that loops can be fitted to them."""
        ...

    def place(self, index: Index) -> tuple[Pointer, Size] | None:
        """The memory and the offset of an element, if nothing but movement is fused."""
        ...


class Source(Accessor, Protocol):
    """An operand. Whatever is fused into the kernel before it happens inside `load`."""

    def load(self, index: Index, lanes: Lanes = SINGLE) -> Value: ...


class Sink(Accessor, Protocol):
    """A result. Whatever is fused into the kernel after it happens inside `store`."""

    def store(self, index: Index, value: Value, lanes: Lanes = SINGLE) -> None: ...


class Memory(Protocol):
    """A tensor that lies in memory as it is, for kernels that walk it with pointers."""

    @property
    def shape(self) -> Shape: ...

    @property
    def base(self) -> Pointer: ...

    def offset(self, index: Index) -> Size: ...
