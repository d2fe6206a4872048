"""Primitives that move elements without changing them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

import onnxjit.graph as g  # for guards, which are built on this module
from onnxjit.core.dtypes import Array
from onnxjit.core.layout import broadcast_index, inverse, reindex
from onnxjit.core.limits import MOST_AXES, MOST_ELEMENTS, check_limit
from onnxjit.core.sizes import Index, Shape, Size, equal, product, total
from onnxjit.graph.ir import E, Elements, IndexedOp, Operand, Tensor, Type, apply, static
from onnxjit.graph.maps import common_type, conform
from onnxjit.graph.sources import constant


@dataclass(frozen=True)
class View(IndexedOp):
    """Each element is one element of the only input."""

    def source(self, index: Index, input_shape: Shape) -> Index:
        raise NotImplementedError

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        [x] = result.inputs
        return of.read(x, self.source(index, x.shape))


@dataclass(frozen=True)
class Rearrangement(View):
    """A view that shows every element exactly once."""

    def undone(self, input_shape: Shape) -> Rearrangement:
        raise NotImplementedError


@dataclass(frozen=True)
class Reshape(Rearrangement):
    shape: Shape

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, self.shape)

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].reshape(static(self.shape))

    def source(self, index: Index, input_shape: Shape) -> Index:
        return reindex(index, self.shape, input_shape)

    def undone(self, input_shape: Shape) -> Rearrangement:
        return Reshape(input_shape)


@dataclass(frozen=True)
class Transpose(Rearrangement):
    order: tuple[int, ...]

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, tuple(inputs[0].shape[axis] for axis in self.order))

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].transpose(self.order)

    def source(self, index: Index, input_shape: Shape) -> Index:
        return tuple(index[axis] for axis in inverse(self.order))

    def undone(self, input_shape: Shape) -> Rearrangement:
        return Transpose(inverse(self.order))


@dataclass(frozen=True)
class Broadcast(View):
    shape: Shape

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, self.shape)

    def evaluate(self, *inputs: Array) -> Array:
        return np.broadcast_to(inputs[0], static(self.shape))

    def source(self, index: Index, input_shape: Shape) -> Index:
        return broadcast_index(index, input_shape)


@dataclass(frozen=True)
class Repeat(View):
    """Each entry along the axis `count` times over."""

    axis: int
    count: Size

    def infer(self, *inputs: Tensor) -> Type:
        [x] = inputs
        return Type(x.dtype, replaced(x.shape, self.axis, x.shape[self.axis] * self.count))

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].repeat(static([self.count])[0], self.axis)

    def source(self, index: Index, input_shape: Shape) -> Index:
        return replaced(index, self.axis, index[self.axis] // self.count)


@dataclass(frozen=True)
class Slice(View):
    """Every position that it names must exist: nothing checks."""

    starts: Index
    steps: Index
    shape: Shape

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, self.shape)

    def evaluate(self, *inputs: Array) -> Array:
        [x] = inputs
        if 0 in self.shape:
            return np.zeros(static(self.shape), x.dtype)
        onwards: Any = (*map(slice, self.starts, [None] * x.ndim, self.steps), ...)
        leading: Any = (*map(slice, self.shape), ...)
        return np.asarray(x[onwards][leading])

    def source(self, index: Index, input_shape: Shape) -> Index:
        return tuple(start + i * step for start, i, step in zip(self.starts, index, self.steps))


@dataclass(frozen=True)
class Pad(IndexedOp):
    """Surrounds the first input with the second, a scalar. Negative amounts crop."""

    before: Shape
    after: Shape

    def infer(self, *inputs: Tensor) -> Type:
        x = inputs[0]
        return Type(x.dtype, tuple(map(total, zip(self.before, x.shape, self.after))))

    def evaluate(self, *inputs: Array) -> Array:
        x, fill = inputs
        before = static(self.before)
        shape = static(map(total, zip(before, x.shape, self.after)))
        result = np.full(shape, fill, object if object in (x.dtype, fill.dtype) else x.dtype)
        starts = [min(max(amount, 0), length) for amount, length in zip(before, shape)]
        ends = [
            min(max(b + n, s), length) for b, n, s, length in zip(before, x.shape, starts, shape)
        ]
        kept = tuple(slice(s - b, e - b) for s, e, b in zip(starts, ends, before))
        if all(start < end for start, end in zip(starts, ends)):
            result[tuple(map(slice, starts, ends))] = x[kept]
        return result

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        x, fill = result.inputs
        inner = tuple(position - amount for position, amount in zip(index, self.before))
        claims = [i >= 0 for i, amount in zip(inner, self.before) if amount != 0]
        claims += [i < size for i, size, amount in zip(inner, x.shape, self.after) if amount != 0]
        return of.choose(
            claims, lambda of: of.read(x, inner), lambda of: of.read(fill, ()), x.dtype
        )


@dataclass(frozen=True)
class Concat(IndexedOp):
    axis: int

    def infer(self, *inputs: Tensor) -> Type:
        length = total(x.shape[self.axis] for x in inputs)
        return Type(inputs[0].dtype, replaced(inputs[0].shape, self.axis, length))

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)

    def starts(self, inputs: Sequence[Tensor]) -> list[Size]:
        lengths = (x.shape[self.axis] for x in inputs[:-1])
        return [0, *accumulate(lengths, lambda start, length: start + length)]

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        def first_of(pieces: list[tuple[Tensor, Size]], of: Elements[E]) -> E:
            (x, start), *rest = pieces
            position = index[self.axis] - start

            def read(of: Elements[E]) -> E:
                return of.read(x, replaced(index, self.axis, position))

            if not rest:
                return read(of)
            return of.choose(
                [position < x.shape[self.axis]], read, partial(first_of, rest), x.dtype
            )

        return first_of(list(zip(result.inputs, self.starts(result.inputs))), of)


def replaced(sizes: Sequence[Size], axis: int, size: Size) -> Shape:
    return tuple(size if position == axis else old for position, old in enumerate(sizes))


def normal_axis(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normal_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    result = tuple(normal_axis(axis, rank) for axis in axes)
    if len(set(result)) < len(result):
        raise ValueError(f"the axes {list(result)} hold a repeat")
    return result


def check_extent(shape: Shape) -> None:
    """Symbolic lengths are left to the driver, whose arithmetic is checked."""
    check_limit(len(shape), MOST_AXES, "the rank of a tensor")
    count = math.prod(size for size in shape if isinstance(size, int) and size > 0)
    check_limit(count, MOST_ELEMENTS, "the number of elements in a tensor")


def checked_shape(shape: Iterable[Size]) -> Shape:
    check_extent(shape := tuple(shape))
    for size in shape:
        g.require(size >= 0, "the shape {} has a negative length", shape)
    return shape


def reshape(x: Tensor, shape: Iterable[Size]) -> Tensor:
    """One length may be -1, and then takes what the others leave."""
    wanted = shape = tuple(shape)
    check_extent(shape)
    if -1 in shape:
        others = replaced(shape, shape.index(-1), 1)
        shape = replaced(
            shape, shape.index(-1), x.size // rest if (rest := product(others)) != 0 else 0
        )
    g.require(equal(product(shape), x.size), "cannot reshape {} to {}", x.shape, wanted)
    shape = tuple(map(x.graph.facts.resolve, checked_shape(shape)))
    return x if shape == x.shape else apply(Reshape(shape), x)


def transpose(x: Tensor, order: Iterable[int]) -> Tensor:
    order = normal_axes(order, x.rank)
    if len(order) != x.rank:
        raise ValueError(f"{list(order)} is not a permutation of {x.rank} axes")
    return x if order == tuple(range(x.rank)) else apply(Transpose(order), x)


def broadcast_to(x: Tensor, shape: Iterable[Size]) -> Tensor:
    shape = checked_shape(shape)
    if x.rank > len(shape):
        raise ValueError(f"cannot broadcast {list(x.shape)} to {list(shape)}")
    for size, wanted in zip(reversed(x.shape), reversed(shape)):
        if size != 1 and not g.assume(equal(size, wanted)):
            g.require(equal(size, 1), "cannot broadcast {} to {}", x.shape, shape)
    shape = tuple(map(x.graph.facts.resolve, shape))
    x = conform(x, shape)
    return x if shape == x.shape else apply(Broadcast(shape), x)


def repeat(x: Tensor, count: Size, axis: int) -> Tensor:
    op = Repeat(normal_axis(axis, x.rank), x.graph.facts.resolve(checked_shape([count])[0]))
    check_extent(op.infer(x).shape)
    return x if op.count == 1 else apply(op, x)


def window_of(
    x: Tensor, starts: Iterable[Size], shape: Iterable[Size], steps: Iterable[Size] | None = None
) -> Tensor:
    """A slice whose positions the caller knows to exist. `slice_axis` is the safe form."""
    op = Slice(tuple(starts), tuple(steps or (1,) * x.rank), tuple(shape))
    return x if op == Slice((0,) * x.rank, (1,) * x.rank, x.shape) else apply(op, x)


def pad(x: Tensor, before: Iterable[Size], after: Iterable[Size], fill: Operand = 0) -> Tensor:
    op = Pad(tuple(before), tuple(after))
    if not len(op.before) == len(op.after) == x.rank:
        raise ValueError(f"the padding does not suit rank {x.rank}")
    if all(amount == 0 for amount in op.before + op.after):
        return x
    value = reshape(fill, []) if isinstance(fill, Tensor) else constant(fill, x.dtype)
    common_type([x, value])
    checked_shape(op.infer(x).shape)
    return apply(op, x, value)


def delay(x: Tensor, axis: int, first: Operand) -> Tensor:
    """Each element's predecessor along the axis."""
    before, after = (replaced([0] * x.rank, normal_axis(axis, x.rank), n) for n in (1, -1))
    return pad(x, before, after, first)


def concat(pieces: Sequence[Tensor], axis: int) -> Tensor:
    common_type(pieces)
    first = pieces[0]
    axis = normal_axis(axis, first.rank)
    # Exporters write an empty piece with any shape.
    pieces = [x for x in pieces if x.rank != first.rank or x.shape[axis] != 0] or [first]
    first, message = pieces[0], f"cannot join {{}} and {{}} along axis {axis}"
    for x in pieces[1:]:
        g.require(x.rank == first.rank, message, first.shape, x.shape)
        for other in range(first.rank):
            if other != axis:
                g.require(equal(x.shape[other], first.shape[other]), message, first.shape, x.shape)
    return first if len(pieces) == 1 else apply(Concat(axis), *pieces)
