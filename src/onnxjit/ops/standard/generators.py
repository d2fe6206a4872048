"""Operators that make tensors from attributes and sizes."""

from __future__ import annotations

from typing import Any

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT64, STRING
from onnxjit.core.sizes import ceil_divide, equal, maximum
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator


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
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    start, limit, delta = (g.reshape(x, []) for x in (start, limit, delta))
    if start.dtype.is_float:
        count = g.length_of(g.maximum(g.ceil((limit - start) / delta), 0))
    else:
        step = g.size_of(delta)
        g.require(~equal(step, 0), "its step cannot be 0")
        distance = g.size_of(limit) - g.size_of(start)
        count = maximum(
            ceil_divide(distance, step) if g.assume(step > 0) else ceil_divide(-distance, -step), 0
        )
    return g.narrow(g.cast(g.iota(count), start.dtype.arithmetic), start.dtype) * delta + start
