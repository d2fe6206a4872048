"""The graph's scalar functions, by the same names, as generated code."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from onnxjit.core import dtypes
from onnxjit.core.dtypes import FLOAT32, FLOAT64, INT32, UINT32
from onnxjit.dsl import maths
from onnxjit.dsl.casts import bitcast, cast, convert
from onnxjit.dsl.control import Variable, repeat, when
from onnxjit.dsl.indices import divide, floor_divide
from onnxjit.dsl.lanes import any_lane
from onnxjit.dsl.values import Value, constant, intrinsic, is_nan, maximum, minimum, select, unify


def _unsigned(x: Value) -> Value:
    return bitcast(x, dtypes.integer(x.dtype.bits, signed=False))


def _divide_in_floats(left: Value, right: Value) -> Value:
    """No processor divides vectors of integers. Half a unit more keeps rounding from mattering."""
    dtype, lanes = left.dtype, max(left.lanes, right.lanes)
    if lanes == 1:
        return left / right
    if dtype.bits == 64:
        result = Variable(constant(0, dtype, lanes))
        large = any_lane(_unsigned(abs(left) | abs(right)) >= 2**31)
        with when(large):
            result.value = left / right
        with when(~large):
            result.value = cast(_divide_in_floats(cast(left, INT32), cast(right, INT32)), dtype)
        return result.value
    a, b = (cast(x, FLOAT64 if dtype.bits == 32 else FLOAT32) for x in (left, right))
    ratio = (a + maths.with_sign(0.5, a)) * (1 / b)
    whole = convert("fptoui", ratio, dtype) if dtype is UINT32 else convert("fptosi", ratio, INT32)
    return cast(whole, dtype)


def _divide(left: Value, right: Value) -> Value:
    return left / right if left.dtype.is_float else divide(left, right, _divide_in_floats)


def _remainder(left: Value, right: Value) -> Value:
    if left.dtype.is_float:
        return maths.remainder(left, right)
    return select(right.equals(0), 0, left - _divide(left, right) * right)


def _modulo(left: Value, right: Value) -> Value:
    rest = _remainder(left, right)
    rest = select(rest.differs(0) & ((rest < 0) ^ (right < 0)), rest + right, rest)
    return select(rest.equals(0), maths.with_sign(0, right), rest) if rest.dtype.is_float else rest


def _power(base: Value, exponent: Value) -> Value:
    base, exponent = unify(base, exponent)
    if base.dtype.is_float:
        return maths.power(base, exponent)
    result, square, bits = Variable(base.like(1)), Variable(base), Variable(_unsigned(exponent))
    with repeat() as body:
        result.value = select((bits.value & 1).equals(1), result.value * square.value, result.value)
        square.value *= square.value
        bits.value >>= 1
        body.leave_if(~any_lane(bits.value.differs(0)))
    return select((exponent < 0) & abs(base).differs(1), 0, result.value)


def _shift_left(x: Value, count: Value) -> Value:
    return select(_unsigned(count) < x.dtype.bits, x << (count & x.dtype.bits - 1), 0)


def _shift_right(x: Value, count: Value) -> Value:
    emptied = x >> x.dtype.bits - 1 if x.dtype.kind == "int" else 0
    return select(_unsigned(count) < x.dtype.bits, x >> (count & x.dtype.bits - 1), emptied)


SCALARS: dict[str, Callable[..., Value]] = {
    "add": Value.__add__,
    "subtract": Value.__sub__,
    "multiply": Value.__mul__,
    "divide": _divide,
    "floor_divide": partial(floor_divide, plain=_divide_in_floats),
    "modulo": _modulo,
    "remainder": _remainder,
    "power": _power,
    "minimum": minimum,
    "maximum": maximum,
    "negate": Value.__neg__,
    "abs": Value.__abs__,
    "and": Value.__and__,
    "or": lambda left, right: left | right,
    "xor": Value.__xor__,
    "not": Value.__invert__,
    "shift_left": _shift_left,
    "shift_right": _shift_right,
    "less": Value.__lt__,
    "less_equal": Value.__le__,
    "equal": Value.equals,
    "copy_sign": maths.with_sign,
    "is_nan": is_nan,
    "where": select,
    "copy": lambda x: x,
    "floor": partial(intrinsic, "floor"),
    "ceil": partial(intrinsic, "ceil"),
    "round": maths.rint,
    "sqrt": maths.sqrt,
    "exp": maths.exp,
    "expm1": maths.expm1,
    "log": maths.log,
    "log1p": maths.log1p,
    "sin": maths.sin,
    "cos": maths.cos,
    "atan": maths.atan,
    "tanh": maths.tanh,
    "sigmoid": maths.sigmoid,
    "erf": maths.erf,
    "normal_cdf": maths.normal_cdf,
}


def compute(function: str, *operands: Value) -> Value:
    return SCALARS[function](*operands)
