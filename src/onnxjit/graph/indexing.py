"""Reading and writing at positions that are data.

Both primitives address a table the same way. `follows` has an entry for each axis of the table:
the axis of the other side that it runs along, or None if the next index tensor gives the
position. Index tensors broadcast to the other side's shape, and count from the end if negative.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnxjit.core.dtypes import INT64, Array
from onnxjit.core.layout import broadcast_index
from onnxjit.core.sizes import Index, Shape, Size
from onnxjit.graph.arrays import expand_dims, full, subscript
from onnxjit.graph.folds import accumulate, reduce
from onnxjit.graph.guards import length_of, require
from onnxjit.graph.ir import Contradiction, E, Elements, IndexedOp, Op, Tensor, Type, apply, static
from onnxjit.graph.maps import broadcast_shapes, cast, common_type, conform, narrow, where, widen
from onnxjit.graph.movement import broadcast_to, checked_shape, normal_axis, reshape, window_of
from onnxjit.graph.scalars import SCALARS
from onnxjit.graph.sources import iota

Follows: TypeAlias = tuple[int | None, ...]


@dataclass(frozen=True)
class Gather(IndexedOp):
    """Inputs: the table, then the index tensors."""

    follows: Follows
    shape: Shape

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, self.shape)

    def evaluate(self, *inputs: Array) -> Array:
        table, *indices = inputs
        return np.asarray(table[_numpy_key(self.follows, table, indices, self.shape)], table.dtype)

    def fold(self, *inputs: Tensor) -> Array | None:
        return super().fold(*inputs) if all(x.op.is_static for x in inputs[1:]) else None

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        table, *indices = result.inputs
        given = (of.read(x, broadcast_index(index, x.shape)) for x in indices)
        key = [next(given) if axis is None else index[axis] for axis in self.follows]
        return of.lookup(table, key, result)


@dataclass(frozen=True)
class Scatter(Op):
    """Inputs: the table, the updates, then the index tensors. Updates land in row-major order."""

    follows: Follows
    combiner: str | None

    def infer(self, *inputs: Tensor) -> Type:
        return inputs[0].type

    def evaluate(self, *inputs: Array) -> Array:
        table, updates, *indices = inputs
        result = table.astype(object if updates.dtype == object else table.dtype)
        key = _numpy_key(self.follows, table, indices, updates.shape)
        if self.combiner is None:
            result[key] = updates
        else:
            combine: Any = SCALARS[self.combiner].numpy
            combine.at(result, key, updates)
        return result

    def fold(self, *inputs: Tensor) -> Array | None:
        return super().fold(*inputs) if all(x.op.is_static for x in inputs) else None


def _numpy_key(follows: Follows, table: Array, indices: Sequence[Array], shape: Shape) -> Any:
    lengths = static(shape)
    given, grid = iter(indices), np.indices(lengths, sparse=True)
    key = [np.broadcast_to(next(given) if a is None else grid[a], lengths) for a in follows]
    for axis, positions, length in zip(follows, key, table.shape):
        if axis is None and (wrong := (positions < -length) | (positions >= length)).any():
            raise Contradiction(
                f"index {positions[wrong][0]} is out of range for an axis of length {length}"
            )
    return tuple(key)


def _addressing(
    table: Tensor, key: Sequence[Tensor | int], shape: Shape
) -> tuple[Follows, list[Tensor]]:
    if len(key) != table.rank:
        raise ValueError(f"{len(key)} indices do not suit rank {table.rank}")
    indices = []
    for item, length in zip(key, table.shape):
        if not isinstance(item, Tensor):
            require(
                shape[item] <= length, "the shape {} does not fit inside {}", shape, table.shape
            )
        elif not item.dtype.is_integer:
            raise TypeError(f"indices must be integers, not {item.dtype}")
        else:
            broadcast_to(item, shape)  # for its guards
            indices.append(conform(cast(item, INT64), shape))
    return tuple(None if isinstance(item, Tensor) else item for item in key), indices


def gather(
    table: Tensor, key: Sequence[Tensor | int], shape: Sequence[Size] | None = None
) -> Tensor:
    """For each axis of the table, `key` has positions, or the axis of the result to run along."""
    if shape is None:
        shape = broadcast_shapes(*(item.shape for item in key if isinstance(item, Tensor)))
    shape = checked_shape(shape)
    follows, indices = _addressing(table, key, shape)
    return apply(Gather(follows, tuple(map(table.graph.facts.resolve, shape))), table, *indices)


def scatter(
    table: Tensor, key: Sequence[Tensor | int], updates: Tensor, combiner: str | None = None
) -> Tensor:
    """A copy of the table with the updates written, or combined in, where `gather` would read."""
    dtype = common_type([table, updates])
    follows, indices = _addressing(table, key, updates.shape)
    if combiner is None:
        return apply(Scatter(follows, None), table, updates, *indices)
    return narrow(apply(Scatter(follows, combiner), widen(table), widen(updates), *indices), dtype)


def take(table: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's `take`."""
    axis = normal_axis(axis, table.rank)
    before, after = table.shape[:axis], table.shape[axis + 1 :]
    shape = (*before, *indices.shape, *after)
    if indices.scalar is not None and indices.dtype.is_integer:
        return reshape(subscript(table, (*[slice(None)] * axis, indices.scalar)), shape)
    spread = expand_dims(indices, *range(indices.rank, indices.rank + len(after)))
    return gather(table, [*range(axis), spread, *range(axis + indices.rank, len(shape))], shape)


def along(axis: int, indices: Tensor) -> list[Tensor | int]:
    """The key that takes positions along one axis and keeps the others."""
    axis = normal_axis(axis, indices.rank)
    return [indices if other == axis else other for other in range(indices.rank)]


def true_positions(mask: Tensor) -> Tensor:
    """NumPy's `flatnonzero`. The result's length is a new symbol."""
    mask = reshape(mask, [mask.size])
    ones = cast(mask, INT64)
    count = length_of(reduce(ones, "add"))
    places = where(mask, accumulate(ones, "add", 0) - 1, count)  # the rest go to a spare place
    return window_of(scatter(full([count + 1], 0, INT64), [places], iota(mask.size)), [0], [count])


def inverse_order(order: Tensor) -> Tensor:
    """The permutation that undoes this one."""
    return scatter(order, [order], iota(order.size))
