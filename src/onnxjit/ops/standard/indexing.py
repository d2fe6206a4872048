"""Gathering and scattering."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.core.sizes import Size, equal
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator

_COMBINERS = {"none": None, "add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}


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
    return g.scatter(x, g.along(axis, indices), updates, _COMBINERS[reduction])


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
    return g.scatter(x, key, g.reshape(updates, shape), _COMBINERS[reduction])
