"""Changing the element type."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.tensors import element_type


@operator("Cast", since=6)
def cast(x: Tensor, *, to: int) -> Tensor:
    return g.cast(x, element_type(to))


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor) -> Tensor:
    return g.cast(x, like.dtype)
