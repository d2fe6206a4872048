"""Elementwise arithmetic, comparison and logic."""

from __future__ import annotations

from functools import reduce

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT64
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator

_UNARY = {
    "Abs": "abs", "Neg": "negate", "Not": "not", "Floor": "floor", "Ceil": "ceil", "Round": "round",
    "Sqrt": "sqrt", "Exp": "exp", "Log": "log", "Sin": "sin", "Cos": "cos", "Tanh": "tanh",
    "Sigmoid": "sigmoid", "Erf": "erf", "IsNaN": "is_nan",
}  # fmt: skip
_BINARY = {
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "And": "and", "Or": "or",
    "Xor": "xor", "Equal": "equal", "Less": "less", "LessOrEqual": "less_equal",
}  # fmt: skip
_VARIADIC = {"Sum": "add", "Min": "minimum", "Max": "maximum"}


def _define(name: str, function: str) -> None:
    def unary(x: Tensor) -> Tensor:
        return g.elementwise(function, x)

    def binary(a: Tensor, b: Tensor) -> Tensor:
        return g.elementwise(function, a, b)

    def variadic(*operands: Tensor) -> Tensor:
        return reduce(binary, operands)

    operator(name)(unary if name in _UNARY else binary if name in _BINARY else variadic)


for _entry in (_UNARY | _BINARY | _VARIADIC).items():
    _define(*_entry)


@operator("Greater")
def greater(a: Tensor, b: Tensor) -> Tensor:
    return a > b


@operator("GreaterOrEqual")
def greater_or_equal(a: Tensor, b: Tensor) -> Tensor:
    return a >= b


@operator("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@operator("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    if exponent.dtype.is_float and not base.dtype.is_float:
        return g.cast(g.cast(base, FLOAT64) ** g.cast(exponent, FLOAT64), base.dtype)
    return g.narrow(g.widen(base) ** g.cast(exponent, base.dtype.arithmetic), base.dtype)


@operator("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g.where(condition, x, y)


@operator("Clip", since=11)
def clip(
    x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None
) -> Tensor:
    x = x if low is None else g.maximum(x, low)
    return x if high is None else g.minimum(x, high)


@operator("Clip")
def clip_by_attributes(x: Tensor, *, min: float | None = None, max: float | None = None) -> Tensor:
    return clip(x, min, max)
