"""Operators that pick elements by their values: the greatest, the true, the distinct."""

from __future__ import annotations

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, INT64, STRING, Array
from onnxjit.core.sizes import Size, product
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.padding import blank


def _define_search(name: str, combiner: str) -> None:
    @operator(name)
    def search(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        found = g.arg_reduce(x, combiner, axis, last=bool(select_last_index))
        return found if keepdims else g.squeeze(found, axis)


_define_search("ArgMax", "maximum")
_define_search("ArgMin", "minimum")


@operator("TopK")
def top_k(
    x: Tensor,
    count: Tensor | None = None,
    *,
    axis: int,
    k: Size = 0,
    largest: int = 1,
    sorted: int = 1,
) -> tuple[Tensor, Tensor]:
    k = k if count is None else g.length_of(count)
    order = g.sort_order(x, axis, descending=bool(largest), count=k)
    return g.gather(x, g.along(axis, order), order.shape), order


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    places = g.true_positions(~x.equals(blank(x.dtype)))
    if x.rank == 0:
        return g.full([0, places.size], 0, INT64)
    coordinates = []
    for length in reversed(x.shape[1:]):
        rest = places / length
        coordinates.append(places - rest * length)
        places = rest
    return g.stack([places, *reversed(coordinates)], 0)


def _flat_unless(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (g.reshape(x, [x.size]), 0) if axis is None else (x, g.normal_axis(axis, x.rank))


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = _flat_unless(x, axis)
    if condition.rank != 1:
        raise ValueError(f"its condition must be a vector, not {list(condition.shape)}")
    return g.take(x, g.true_positions(condition[: x.shape[axis]]), axis)


def _alphabetical_ranks(strings: Array) -> list[Array]:
    return [np.unique(strings, return_inverse=True)[1].reshape(strings.shape)]


def _row_order(rows: Tensor) -> Tensor:
    """The positions that sort a matrix's rows: a stable sort by each column, from the last."""
    count, columns = rows.shape
    if columns == 1:
        return g.sort_order(rows[:, 0])

    def sort_by_column(step: Tensor, order: Tensor) -> list[Tensor]:
        keys = g.gather(rows, [order, -1 - step])
        return [g.constant(True), g.take(order, g.sort_order(keys), 0)]

    return g.loop(g.sizes(columns), g.constant(True), [g.iota(count)], sort_by_column)[0]


@operator("Unique")
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> list[Tensor]:
    """NaNs count as one value."""
    x, axis = _flat_unless(x, axis)
    keys, length = g.move_axis(x, axis, 0), x.shape[axis]
    if x.dtype is STRING:
        [keys] = g.call_python(_alphabetical_ranks, [keys], [(INT64, keys.shape)])
    keys = g.reshape(keys, [length, product(keys.shape[1:])])
    order, places = _row_order(keys), g.iota(length)
    rows, previous = (g.take(keys, at, 0) for at in (order, g.take(order, places - 1, 0)))
    same = rows.equals(previous)
    if keys.dtype.is_float:
        same |= g.is_nan(rows) & g.is_nan(previous)
    is_first = g.cast(g.reduce(g.cast(~same, INT64), "add", [1], False), BOOL) | places.equals(0)
    starts = g.true_positions(is_first)
    firsts = g.take(order, starts, 0)
    counts = g.pad(starts, [-1], [1], g.sizes(length)) - starts
    groups = g.scatter(order, [order], g.accumulate(g.cast(is_first, INT64), "add", 0) - 1)
    if not sorted:
        by_place = g.sort_order(firsts)
        firsts, counts = g.take(firsts, by_place, 0), g.take(counts, by_place, 0)
        groups = g.take(g.inverse_order(by_place), groups, 0)
    return [g.take(x, firsts, axis), firsts, groups, counts]
