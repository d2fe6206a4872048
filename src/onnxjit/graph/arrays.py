"""NumPy's everyday shape functions, written on the movement primitives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from onnxjit.core.dtypes import INT64, DType
from onnxjit.core.sizes import (
    LARGEST,
    Expression,
    Size,
    ceil_divide,
    clamp,
    equal,
    maximum,
    minimum,
    product,
    provably,
    total,
)
from onnxjit.graph.guards import assume, fix, require
from onnxjit.graph.ir import Operand, Tensor
from onnxjit.graph.maps import cast
from onnxjit.graph.movement import (
    broadcast_to,
    concat,
    normal_axes,
    normal_axis,
    replaced,
    reshape,
    transpose,
    window_of,
)
from onnxjit.graph.sources import constant, iota

_NEAR_THE_EDGE = 4
_BEYOND_THE_END = 10**9


def full(shape: Iterable[Size], value: Operand, dtype: DType) -> Tensor:
    return broadcast_to(value if isinstance(value, Tensor) else constant(value, dtype), shape)


def positions(shape: Sequence[Size], axis: int, dtype: DType = INT64) -> Tensor:
    """Each element's position along `axis`, in a shape that broadcasts to `shape`."""
    axis = normal_axis(axis, len(shape))
    return reshape(cast(iota(shape[axis]), dtype), replaced([1] * len(shape), axis, shape[axis]))


def expand_dims(x: Tensor, *axes: int) -> Tensor:
    rank = x.rank + len(axes)
    new, old = normal_axes(axes, rank), iter(x.shape)
    return reshape(x, [1 if axis in new else next(old) for axis in range(rank)])


def squeeze(x: Tensor, *axes: int) -> Tensor:
    gone = normal_axes(axes, x.rank)
    for axis in gone:
        require(equal(x.shape[axis], 1), f"cannot squeeze axis {axis} of {{}}", x.shape)
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])


def as_matrix(x: Tensor, axis: int) -> Tensor:
    """The axes before `axis` become rows, and the others columns."""
    return reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


def merge_axes(x: Tensor, axis: int) -> Tensor:
    """The axes from `axis` on become one."""
    return reshape(x, [*x.shape[:axis], product(x.shape[axis:])])


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(normal_axis(destination, x.rank), order.pop(normal_axis(source, x.rank)))
    return transpose(x, order)


def swap_last(x: Tensor) -> Tensor:
    return move_axis(x, -1, -2)


def stack(pieces: Sequence[Tensor], axis: int) -> Tensor:
    return concat([expand_dims(x, axis) for x in pieces], axis)


def split(x: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    axis = normal_axis(axis, x.rank)
    message = f"cannot split axis {axis} of {{}} into {{}}"
    lengths = tuple(lengths)
    require(equal(total(lengths), x.shape[axis]), message, x.shape, lengths)
    pieces: list[Tensor] = []
    start: Size = 0
    for length in lengths:
        require(length >= 0, message, x.shape, lengths)
        starts = replaced([0] * x.rank, axis, start)
        pieces.append(window_of(x, starts, replaced(x.shape, axis, length)))
        start += length
    return pieces


def slice_axis(
    x: Tensor, axis: int, start: Size | None = None, stop: Size | None = None, step: Size = 1
) -> Tensor:
    """Python's `start:stop:step` along one axis."""
    axis = normal_axis(axis, x.rank)
    length, step = x.shape[axis], fix(clamp(step, -LARGEST, LARGEST))
    if step == 0:
        raise ValueError("a slice's step cannot be 0")
    low, high = (0, length) if step > 0 else (-1, length - 1)
    first = (low if step > 0 else high) if start is None else _clamp(start, length, low, high)
    last = (high if step > 0 else low) if stop is None else _clamp(stop, length, low, high)
    distance = last - first if step > 0 else first - last
    count = ceil_divide(maximum(distance, 0), abs(step))
    starts, steps = replaced([0] * x.rank, axis, first), replaced([1] * x.rank, axis, step)
    return window_of(x, starts, replaced(x.shape, axis, count), steps)


def _clamp(position: Size, length: Size, low: Size, high: Size) -> Size:
    """A slice's bound as a position. The usual outcome is assumed, which keeps lengths simple."""
    if (
        isinstance(position, int)
        and abs(position) >= _BEYOND_THE_END
        and assume(length < abs(position))
    ):
        return high if position > 0 else low
    if isinstance(position, Expression) and position.is_symbol and position.atom.low < -LARGEST:
        position = clamp(position, -2 * LARGEST, 2 * LARGEST)  # or its negative could overflow
    usually_inside = isinstance(position, int) and abs(position) <= _NEAR_THE_EDGE
    # A negated length, as in x[-n:], is seldom zero.
    if assume(position < 0) if provably(position <= 0) else not assume(position >= 0):
        position += length
        return position if usually_inside and assume(position >= low) else maximum(position, low)
    return position if usually_inside and assume(position <= high) else minimum(position, high)


def subscript(x: Tensor, key: Any) -> Tensor:
    """NumPy's basic indexing: slices, single positions, None and one Ellipsis."""
    keys = list(key) if isinstance(key, tuple) else [key]
    unnamed = x.rank - sum(item is not None and item is not Ellipsis for item in keys)
    if unnamed < 0:
        raise ValueError(f"expected a rank of at least {x.rank - unnamed}, not {x.rank}")
    axis = 0
    for item in keys:
        if item is Ellipsis:
            axis += unnamed
        elif item is None:
            x, axis = expand_dims(x, axis), axis + 1
        elif isinstance(item, slice):
            step = 1 if item.step is None else item.step
            x, axis = slice_axis(x, axis, item.start, item.stop, step), axis + 1
        else:
            length = x.shape[axis]
            position = item + length if provably(item < 0) or not assume(item >= 0) else item
            for claim in position >= 0, position < length:
                require(claim, "index {} is out of range for an axis of length {}", item, length)
            starts = replaced([0] * x.rank, axis, position)
            x = squeeze(window_of(x, starts, replaced(x.shape, axis, 1)), axis)
    return x
