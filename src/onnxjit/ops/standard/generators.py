"""Operators that make tensors from attributes and sizes."""

from __future__ import annotations

from typing import Any

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT64, STRING
from onnxjit.core.sizes import ceil_divide, equal, maximum
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.padding import blank
from onnxjit.ops.tensors import element_type


@operator("Constant")
def constant(**attributes: Any) -> Tensor:
    if len(attributes) != 1:
        raise ValueError("it needs exactly one attribute")
    [(name, value)] = attributes.items()
    if isinstance(value, Tensor):
        return value
    return g.constant(
        value,
        {"value_float": FLOAT32, "value_int": INT64, "value_string": STRING}[
            name.removesuffix("s")
        ],
    )


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    fill = g.constant(0, FLOAT32) if value is None else g.reshape(value, [])
    return g.broadcast_to(fill, g.lengths_of(shape))


@operator("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    start, limit, delta = (g.reshape(x, []) for x in (start, limit, delta))
    if start.dtype.is_float:
        count = g.length_of(g.widen(g.maximum(g.ceil((limit - start) / delta), 0)))
    else:
        step = g.size_of(delta)
        g.require(~equal(step, 0), "its step cannot be 0")
        distance = g.size_of(limit) - g.size_of(start)
        count = maximum(
            ceil_divide(distance, step) if g.assume(step > 0) else ceil_divide(-distance, -step), 0
        )
    return g.narrow(g.cast(g.iota(count), start.dtype.arithmetic), start.dtype) * delta + start


def _diagonals(x: Tensor) -> Tensor:
    """How far above the main diagonal each element of a matrix is."""
    if x.rank < 2:
        raise ValueError(f"it takes matrices, not {list(x.shape)}")
    return g.positions(x.shape[-2:], 1) - g.positions(x.shape[-2:], 0)


@operator("EyeLike")
def eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    if x.rank != 2:
        raise ValueError(f"it takes a matrix, not {list(x.shape)}")
    return g.cast(_diagonals(x).equals(k), element_type(dtype) if dtype else x.dtype)


@operator("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    edge = 0 if k is None else g.reshape(k, [])
    return g.where(_diagonals(x) >= edge if upper else _diagonals(x) <= edge, x, blank(x.dtype))


@operator("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int, opset: int) -> Tensor:
    g.require(equal(values.size, 2), "its values must be a pair, not {}", values.shape)
    count, pair = g.length_of(g.cast(depth, INT64)), g.reshape(values, [2])
    hot = g.expand_dims(g.cast(indices, INT64), axis)
    if opset >= 11 and indices.dtype.kind != "uint":
        hot = g.where(hot < 0, hot + count, hot)
    shape = g.replaced(hot.shape, g.normal_axis(axis, hot.rank), count)
    return g.where(g.positions(shape, axis).equals(hot), pair[1], pair[0])
