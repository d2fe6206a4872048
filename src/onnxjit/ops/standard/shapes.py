"""Operators that report or change a shape, and at most reorder the elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnxjit.graph as g
from onnxjit.core.sizes import Shape, Size, equal, maximum, provably
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator


def given_axes(tensor: Tensor | None, attribute: Sequence[int] | None) -> Sequence[int] | None:
    """Axes moved from an attribute to an input in later opsets."""
    return attribute if tensor is None else g.integers_of(tensor)


@operator("Identity")
def identity(x: Any) -> Any:
    return (x,)


@operator("Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return g.sizes(x.shape[start:end])


@operator("Size")
def size(x: Tensor) -> Tensor:
    return g.sizes(x.size)


@operator("Reshape", since=5)
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    def length(axis: int, size: Size) -> Size:
        old = x.shape[axis] if axis < x.rank and not allowzero else 0
        if size == old or (old == 0 and provably(size >= 0)):
            return size
        if g.assume(size >= 1):
            return size if provably(size >= 0) else maximum(size, 0)
        return g.fix(size) or old

    return g.reshape(x, [length(axis, size) for axis, size in enumerate(g.sizes_of(shape))])


@operator("Reshape")
def reshape_by_attribute(x: Tensor, *, shape: Sequence[int] = ()) -> Tensor:
    return reshape(x, g.sizes(shape))


@operator("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    return g.as_matrix(x, axis if axis == x.rank else g.normal_axis(axis, x.rank))


@operator("Squeeze")
def squeeze(x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None) -> Tensor:
    if (axes := given_axes(given, axes)) is None:
        axes = [axis for axis, size in enumerate(x.shape) if not g.assume(~equal(size, 1))]
    return g.squeeze(x, *set(axes))


@operator("Unsqueeze")
def unsqueeze(
    x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None
) -> Tensor:
    return g.expand_dims(x, *given_axes(given, axes) or ())


@operator("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return g.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return g.broadcast_to(x, g.broadcast_shapes(x.shape, g.lengths_of(shape)))


def _image_shape(x: Tensor, blocksize: int, mode: str) -> Shape:
    choice("mode", mode, "DCR", "CRD")
    if x.rank != 4 or blocksize < 1:
        raise ValueError(f"blocks of {blocksize} do not suit the shape {list(x.shape)}")
    return x.shape


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = _image_shape(x, blocksize, mode)
    block, depth = (blocksize, blocksize), channels // blocksize**2
    g.require(equal(channels % blocksize**2, 0), "{} channels do not fill whole blocks", channels)
    split, order = (
        ((*block, depth), [0, 3, 4, 1, 5, 2])
        if mode == "DCR"
        else ((depth, *block), [0, 1, 4, 2, 5, 3])
    )
    x = g.transpose(g.reshape(x, [batch, *split, height, width]), order)
    return g.reshape(x, [batch, depth, height * blocksize, width * blocksize])


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = _image_shape(x, blocksize, mode)
    for length in height, width:
        g.require(equal(length % blocksize, 0), "{} is not made of whole blocks", x.shape)
    rows, columns = height // blocksize, width // blocksize
    x = g.reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
    x = g.transpose(x, [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4])
    return g.reshape(x, [batch, channels * blocksize**2, rows, columns])
