"""Elementwise arithmetic, comparison and logic."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, FLOAT64
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator

_UNARY = {
    "Abs": "abs", "Neg": "negate", "Not": "not", "BitwiseNot": "not", "Floor": "floor",
    "Ceil": "ceil", "Round": "round", "Sqrt": "sqrt", "Exp": "exp", "Expm1": "expm1", "Log": "log",
    "Log1p": "log1p", "Sin": "sin", "Cos": "cos", "Atan": "atan", "Tanh": "tanh",
    "Sigmoid": "sigmoid", "Erf": "erf", "IsNaN": "is_nan",
}  # fmt: skip
_BINARY = {
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "And": "and", "Or": "or",
    "Xor": "xor", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor", "Equal": "equal",
    "Less": "less", "LessOrEqual": "less_equal",
}  # fmt: skip
_VARIADIC = {"Sum": "add", "Min": "minimum", "Max": "maximum"}


def aligned(x: Tensor, rank: int, axis: int) -> Tensor:
    """Before opset 7, an operand's first axis could stand against any axis of the other."""
    return g.reshape(x, [*x.shape, *[1] * (rank - g.normal_axis(axis, rank) - x.rank)])


def _define_binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name, since=7)
    def binary(a: Tensor, b: Tensor) -> Tensor:
        return function(a, b)

    @operator(name)
    def along_axis(a: Tensor, b: Tensor, *, broadcast: int = 0, axis: int | None = None) -> Tensor:
        return function(a, aligned(b, a.rank, axis) if broadcast and axis is not None else b)


def _define(name: str, function: str) -> None:
    def unary(x: Tensor) -> Tensor:
        return g.elementwise(function, x)

    def variadic(*operands: Tensor) -> Tensor:
        return reduce(partial(g.elementwise, function), operands)

    if name in _BINARY:
        _define_binary(name, partial(g.elementwise, function))
    else:
        operator(name)(unary if name in _UNARY else variadic)


def power(base: Tensor, exponent: Tensor) -> Tensor:
    if exponent.dtype.is_float and not base.dtype.is_float:
        return g.cast(g.cast(base, FLOAT64) ** g.cast(exponent, FLOAT64), base.dtype)
    return g.narrow(g.widen(base) ** g.cast(exponent, base.dtype.arithmetic), base.dtype)


for _entry in (_UNARY | _BINARY | _VARIADIC).items():
    _define(*_entry)
_define_binary("Greater", lambda a, b: a > b)
_define_binary("GreaterOrEqual", lambda a, b: a >= b)
_define_binary("Pow", power)


@operator("Mean")
def mean(*operands: Tensor) -> Tensor:
    return reduce(Tensor.__add__, operands) / len(operands)


@operator("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    return g.remainder(a, b) if fmod else a % b


@operator("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    return x << count if choice("direction", direction, "LEFT", "RIGHT") == "LEFT" else x >> count


@operator("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@operator("Sign")
def sign(x: Tensor) -> Tensor:
    if x.dtype.is_float:
        return g.where(abs(x) > 0, g.copy_sign(1, x), abs(x))
    return g.clip(x, max(x.dtype.lowest, -1), 1)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    if not (detect_negative or detect_positive):
        return g.full(x.shape, False, BOOL)
    return (x if not detect_negative else abs(x) if detect_positive else -x).equals(math.inf)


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
