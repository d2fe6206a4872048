"""Gathering and scattering."""

from __future__ import annotations

from collections.abc import Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, FLOAT64, INT64, UINT64
from onnxjit.core.sizes import Size, equal
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator

_COMBINERS = {"none": None, "add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}
_ON_BOOLS = {"add": "maximum", "multiply": "minimum"}


def _scatter(x: Tensor, key: Sequence[Tensor | int], updates: Tensor, reduction: str) -> Tensor:
    if choice("reduction", reduction, *_COMBINERS, "mean") == "mean":
        return _scatter_mean(x, key, updates)
    combiner = _COMBINERS[reduction]
    if combiner is not None and x.dtype.kind == "handle":
        raise TypeError(f"cannot apply {reduction} to {x.dtype}")
    return g.scatter(
        x, key, updates, _ON_BOOLS.get(combiner or "", combiner) if x.dtype is BOOL else combiner
    )


def _scatter_mean(x: Tensor, key: Sequence[Tensor | int], updates: Tensor) -> Tensor:
    """Each contribution is divided before they are added, so that no sum overflows."""
    if not (x.dtype.is_float or x.dtype.is_integer):
        raise TypeError(f"{x.dtype} has no mean")
    dtype = FLOAT64 if x.dtype.is_float else UINT64 if x.dtype is UINT64 else INT64
    counts = g.scatter(g.full(x.shape, 1, dtype), key, g.full(updates.shape, 1, dtype), "add")
    shares = g.gather(counts, key, updates.shape)
    old, new = g.cast(x, dtype), g.cast(updates, dtype)
    if dtype.is_float:
        return g.cast(g.scatter(old / counts, key, new / shares, "add"), x.dtype)
    wholes = g.scatter(old // counts, key, new // shares, "add")
    return g.cast(wholes + g.scatter(old % counts, key, new % shares, "add") // counts, x.dtype)


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return g.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return g.gather(x, g.along(axis, indices), indices.shape)


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    return _scatter(x, g.along(axis, indices), updates, reduction)


def _coordinates(
    x: Tensor, indices: Tensor, batch_axes: int
) -> tuple[list[Tensor | int], tuple[Size, ...]]:
    """The key and the other side's shape, where the last axis of `indices` lists coordinates."""
    count, outer = g.fix(indices.shape[-1]), indices.shape[:-1]
    if not 0 <= batch_axes <= min(len(outer), x.rank - count):
        raise ValueError(f"indices of shape {list(indices.shape)} do not suit {list(x.shape)}")
    for mine, theirs in zip(outer[:batch_axes], x.shape):
        g.require(equal(mine, theirs), "the batch axes of {} and {} differ", indices.shape, x.shape)
    shape = outer + x.shape[batch_axes + count :]
    inner = range(len(outer), len(shape))
    return [
        *range(batch_axes),
        *(g.expand_dims(indices[..., n], *inner) for n in range(count)),
        *inner,
    ], shape


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return g.gather(x, *_coordinates(x, indices, batch_dims))


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    key, shape = _coordinates(x, indices, 0)
    return _scatter(x, key, g.reshape(updates, shape), reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    if (axis := g.normal_axis(axis, cache.rank)) == 0 or update.rank != cache.rank:
        raise ValueError(f"cannot write {update} along axis {axis} of {cache}")
    wanted = g.replaced(cache.shape, axis, update.shape[axis])
    g.require_shape(update.shape, wanted, "its update is {}, and not {}")
    places, length = g.positions(update.shape, axis), cache.shape[axis]
    if starts is not None:
        places += g.reshape(starts, [cache.shape[0], *[1] * (cache.rank - 1)])
    if choice("mode", mode, "linear", "circular") == "circular":
        places %= length
    return g.scatter(cache, g.along(axis, places), update)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    batch_axis, time_axis = g.normal_axes([batch_axis, time_axis], x.rank)
    ends = g.reshape(lengths, g.replaced([1] * x.rank, batch_axis, x.shape[batch_axis]))
    valid = (ends >= 0) & (ends <= x.shape[time_axis])
    g.check(g.reduce(valid, "minimum"), "a length is outside 0 to {}", x.shape[time_axis])
    times = g.positions(x.shape, time_axis)
    return g.gather(x, g.along(time_axis, g.where(times < ends, ends - 1 - times, times)), x.shape)
