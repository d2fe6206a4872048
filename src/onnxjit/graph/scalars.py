"""The scalar functions that `Map` applies, as NumPy computes them.

Every one is defined for every input: an integer divided by zero is zero, a shift by the width
or more shifts everything out, and a float cast to an integer saturates, with NaN giving zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxjit.core import dtypes
from onnxjit.core.dtypes import Array, DType
from onnxjit.core.sizes import Size, as_condition, equal, maximum, minimum, provably


@dataclass(frozen=True)
class Scalar:
    numpy: Callable[..., Any]
    kinds: tuple[str, ...]
    """The kinds of element type that it takes."""
    on_sizes: Callable[..., Size | None] | None = None
    """The same function on symbolic sizes, where truth is 1 and falsehood 0."""
    is_test: bool = False
    commutes: bool = False


def _divide(left: Array, right: Array) -> Array:
    if left.dtype.kind == "f":
        return np.asarray(left / right)
    return np.asarray((left - np.fmod(left, right)) // right)


def _divide_sizes(left: Size, right: Size) -> Size | None:
    if not provably(right >= 0):
        return None
    return maximum(left, 0) // right - maximum(-left, 0) // right


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        # NumPy may take a square root, which differs from a power at minus zero and infinity.
        unsigned = (exponent == 0.5) & (np.isinf(base) | (base == 0))
        return np.asarray(np.power(np.where(unsigned, np.abs(base), base), exponent))
    negative = exponent < 0
    power = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (base != 1) & (base.astype(np.int64) != -1), 0, power)


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


def _normal_cdf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(lambda n: math.erfc(-n / math.sqrt(2)) / 2, 1, 1)(x), x.dtype)


def convert(x: Array, dtype: DType) -> Array:
    source = dtypes.from_numpy(x.dtype)
    x = x.astype(source.arithmetic.numpy, copy=False)
    if source.is_float and dtype.is_integer:
        if dtype.bits <= 16:  # whose limits every float type holds exactly
            x = np.nan_to_num(np.asarray(np.clip(x, dtype.lowest, dtype.highest)), copy=False)
            return np.asarray(x.astype(dtype.arithmetic.numpy), dtype.numpy)
        wide = np.nan_to_num(x.astype(np.float64))
        too_high = wide >= float(dtype.highest)
        result = np.where(too_high, 0, np.maximum(wide, dtype.lowest)).astype(dtype.numpy)
        x = np.where(too_high, np.array(dtype.highest, result.dtype), result)
    return x.astype(dtype.numpy)


_FLOATS = ("float",)
_INTEGERS = ("int", "uint")
_NUMBERS = _FLOATS + _INTEGERS
_BITS = ("bool", *_INTEGERS)
_ORDERED = ("bool", *_NUMBERS)
_ANY = ("handle", *_ORDERED)

SCALARS = {
    "add": Scalar(np.add, _NUMBERS, lambda a, b: a + b, commutes=True),
    "subtract": Scalar(np.subtract, _NUMBERS, lambda a, b: a - b),
    "multiply": Scalar(np.multiply, _NUMBERS, lambda a, b: a * b, commutes=True),
    "divide": Scalar(_divide, _NUMBERS, _divide_sizes),  # integers round towards zero
    "floor_divide": Scalar(np.floor_divide, _INTEGERS, lambda a, b: a // b if b != 0 else 0),
    "modulo": Scalar(np.mod, _NUMBERS, lambda a, b: a % b if provably(b > 0) else None),
    "remainder": Scalar(np.fmod, _NUMBERS),  # has the sign of the dividend
    "power": Scalar(_power, _NUMBERS),
    "minimum": Scalar(np.minimum, _ORDERED, minimum, commutes=True),
    "maximum": Scalar(np.maximum, _ORDERED, maximum, commutes=True),
    "negate": Scalar(np.negative, _NUMBERS, lambda a: -a),
    "abs": Scalar(np.abs, _NUMBERS, lambda a: maximum(a, -a)),
    "and": Scalar(np.bitwise_and, _BITS, commutes=True),
    "or": Scalar(np.bitwise_or, _BITS, commutes=True),
    "xor": Scalar(np.bitwise_xor, _BITS, commutes=True),
    "not": Scalar(np.invert, _BITS),
    "shift_left": Scalar(np.left_shift, _INTEGERS),
    "shift_right": Scalar(np.right_shift, _INTEGERS),
    "less": Scalar(np.less, _ORDERED, lambda a, b: as_condition(a < b).as_size(), is_test=True),
    "less_equal": Scalar(
        np.less_equal, _ORDERED, lambda a, b: as_condition(a <= b).as_size(), is_test=True
    ),
    "equal": Scalar(
        np.equal, _ORDERED, lambda a, b: equal(a, b).as_size(), is_test=True, commutes=True
    ),
    "copy_sign": Scalar(np.copysign, _FLOATS),
    "is_nan": Scalar(np.isnan, _FLOATS, is_test=True),
    "where": Scalar(np.where, _ANY, lambda test, a, b: test * a + (1 - test) * b),
    "copy": Scalar(np.asarray, _ANY),
    "floor": Scalar(np.floor, _FLOATS),
    "ceil": Scalar(np.ceil, _FLOATS),
    "round": Scalar(np.rint, _FLOATS),  # halves go to the even neighbour
    "sqrt": Scalar(np.sqrt, _FLOATS),
    "exp": Scalar(np.exp, _FLOATS),
    "expm1": Scalar(np.expm1, _FLOATS),
    "log": Scalar(np.log, _FLOATS),
    "log1p": Scalar(np.log1p, _FLOATS),
    "sin": Scalar(np.sin, _FLOATS),
    "cos": Scalar(np.cos, _FLOATS),
    "atan": Scalar(np.arctan, _FLOATS),
    "tanh": Scalar(np.tanh, _FLOATS),
    "sigmoid": Scalar(lambda x: np.exp(-np.logaddexp(0, -x.astype(np.float64))), _FLOATS),
    "erf": Scalar(_erf, _FLOATS),
    "normal_cdf": Scalar(_normal_cdf, _FLOATS),
}

ON_TRUTHS: dict[str, Callable[..., Size]] = {
    "and": minimum,
    "or": maximum,
    "not": lambda a: 1 - a,
}
"""`Scalar.on_sizes` for the functions that have one on booleans only."""
