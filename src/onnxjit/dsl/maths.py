"""Elementary functions on float32 and float64 vectors, without branches or calls.

`tests/dsl/test_maths.py` states and checks each one's error in units in the last place. The
float32 coefficients are weighted least-squares fits iterated to near minimax; the rest are series.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from onnxjit.core import dtypes
from onnxjit.core.dtypes import FLOAT32, FLOAT64, INT16, INT32, INT64
from onnxjit.dsl.builder import target
from onnxjit.dsl.casts import bitcast, cast, convert
from onnxjit.dsl.control import Variable, loop, when
from onnxjit.dsl.lanes import any_lane, part
from onnxjit.dsl.memory import local
from onnxjit.dsl.routines import External
from onnxjit.dsl.values import (
    Value,
    call_text,
    clamp,
    constant,
    intrinsic,
    is_nan,
    maximum,
    minimum,
    multiply_add,
    pure,
    select,
    shuffle,
    unify,
)

# Constants in two or three parts. A whole number times any part but the last is exact.
_LN2 = {
    FLOAT32: (0.693359375, -2.12194440e-4),
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
}
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)

_EXP2 = (1.0, 0.693146978, 0.24022242, 0.0555073376, 0.00967152061, 0.00132647498)
_EXP_TAIL = {  # (exp(r) - 1 - r) / r^2, for r within ln(2) / 2 of zero
    FLOAT32: (0.499999934, 0.166665206, 0.0416683879, 0.00836871545, 0.00138146021),
    FLOAT64: tuple(1 / math.factorial(n) for n in range(2, 14)),
}
_EXP = {  # the whole of exp(r), a little less closely
    FLOAT32: (1, *(c / math.log(2) ** n for n, c in enumerate(_EXP2[1:], 1))),
    FLOAT64: (1, 1, *_EXP_TAIL[FLOAT64]),
}
_ERF_ABOVE = (1.12837915, 0.190406961, 0.0527487932, 0.00376563941, 0.00028488344, 2.05008621e-06)
_ERF_BELOW = (1.0, 0.502076517, 0.11410932, 0.0149692614, 0.00116254135, 3.80917414e-05)
_TANH_ABOVE = (1.0, 0.133797196, 0.00349403644, 2.05835101e-05, 1.33191078e-08)
_TANH_BELOW = (1.0, 0.467130348, 0.0258710805, 0.000328309583, 7.762035e-07)
_LOG2_TAIL = (  # log2 of the normal distribution's tail, from 0 to 12.5
    -1.0, -1.15110896, -0.459175108, -0.0525863913, 0.0071610748, -0.000168209539, -0.000205321871,
    5.80826195e-05, -8.73013442e-06, 8.18599956e-07, -4.77024292e-08, 1.58165979e-09,
    -2.28036868e-11,
)  # fmt: skip


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    *lower, highest = coefficients
    return reduce(lambda total, c: multiply_add(total, x, c), reversed(lower), x.like(highest))


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def rint(x: Value) -> Value:
    return intrinsic("nearbyint", x)


def with_sign(magnitude: Value | float, sign: Value) -> Value:
    return intrinsic("copysign", magnitude, sign)


def through_libm(name: str, *operands: Value) -> Value:
    """The C library's float64 function, lane by lane: for what has no vector form here."""
    values = unify(*(cast(x, FLOAT64) for x in operands))
    lanes = values[0].lanes
    arrays = [local(FLOAT64, lanes) for _ in values]
    for array, value in zip(arrays, values):
        array.store(value)
    function = External(name, (FLOAT64,) * len(values), FLOAT64)
    for lane in loop(lanes):
        arrays[0][lane] = function(*(array[lane] for array in arrays))
    return cast(arrays[0].load(lanes), operands[0].dtype)


def _form(x: Value) -> tuple[dtypes.DType, int, int]:
    """The integer type of the same width, the mantissa's bits and the exponent's bias."""
    assert x.dtype.encoding is not None
    return dtypes.integer(x.dtype.bits), x.dtype.encoding.mantissa_bits, x.dtype.encoding.bias


def _scale(x: Value, exponent: Value) -> Value:
    """x * 2 ** exponent, for a whole exponent up to twice the type's range."""
    if target().scales_floats and (x.dtype, x.lanes) == (FLOAT32, 32):
        low, high = (_scale(part(x, start, 16), part(exponent, start, 16)) for start in (0, 16))
        return shuffle(low, high, range(32))
    if target().scales_floats and (x.dtype, x.lanes) == (FLOAT32, 16):
        arguments = x, exponent, x, constant(-1, INT16), constant(4, INT32)
        return pure(
            call_text("llvm.x86.avx512.mask.scalef.ps.512", x.type, *arguments),
            FLOAT32,
            16,
            x,
            exponent,
        )
    integer, mantissa, bias = _form(x)
    # Adding this leaves a small whole number in the low bits.
    magic = x.like(1.5 * 2.0**mantissa)
    whole = bitcast(exponent + magic, integer) - bitcast(magic, integer)
    first, second = (
        bitcast(n + bias << mantissa, x.dtype) for n in (whole >> 1, whole - (whole >> 1))
    )
    return x * first * second


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """A fraction and an exponent with exp(x) = (1 + fraction) * 2 ** exponent."""
    limit = 105 if x.dtype is FLOAT32 else 746
    x = clamp(x, -limit, limit)
    exponent = rint(x * (1 / math.log(2)))
    for term in _LN2[x.dtype]:
        x = multiply_add(exponent, -term, x)
    return multiply_add(polynomial(x, _EXP_TAIL[x.dtype]), x * x, x), exponent


def exp(x: Value) -> Value:
    fraction, exponent = _exp_parts(x)
    return _scale(fraction + 1, exponent)


def exp_for_weights(x: Value) -> Value:
    """`exp` of what is not positive. Near the subnormals, which multiply slowly, it gives zero."""
    lowest = -80 if x.dtype is FLOAT32 else -690
    integer, mantissa, bias = _form(x)
    magic = 1.5 * 2.0**mantissa + bias  # adding it leaves the biased whole part in the low bits
    rest = maximum(x, lowest)
    whole = multiply_add(rest, 1 / math.log(2), magic)
    for term in _LN2[x.dtype]:
        rest = multiply_add(whole - magic, -term, rest)
    power = bitcast(bitcast(whole, integer) << mantissa, x.dtype)
    return select(x < lowest, 0, polynomial(rest, _EXP[x.dtype]) * power)


def expm1(x: Value) -> Value:
    fraction, exponent = _exp_parts(x)
    power = _scale(x.like(1), minimum(exponent, 64))
    near = multiply_add(fraction, power, power - 1)
    return select(x.equals(0), x, select(exponent > 64, _scale(fraction + 1, exponent), near))


def log(x: Value) -> Value:
    integer, mantissa, bias = _form(x)
    subnormal = x < 2.0 ** (1 - bias)
    bits = bitcast(select(subnormal, x * 2.0**mantissa, x), integer)
    whole = bits - bitcast(x.like(math.sqrt(0.5)), integer) >> mantissa
    f = bitcast(bits - (whole << mantissa), x.dtype) - 1
    exponent = cast(cast(whole, INT32), x.dtype) - select(subnormal, x.like(mantissa), 0)
    # log(1 + f) = 2 atanh(s) = f - s (f - tail)
    s = f / (f + 2)
    tail = polynomial(s * s, [2 / n for n in range(3, 11 if x.dtype is FLOAT32 else 23, 2)]) * (
        s * s
    )
    high, low = _LN2[x.dtype]
    result = multiply_add(exponent, high, f + multiply_add(s, tail - f, exponent * low))
    special = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def log1p(x: Value) -> Value:
    rounded = x + 1
    corrected = log(rounded) - ((rounded - 1) - x) / rounded
    return select(
        rounded.equals(1) | x.equals(math.inf), x, select(x.equals(-1), -math.inf, corrected)
    )


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return select(x < 0, small, 1) / (small + 1)


def _saturating(x: Value, limit: float, above: Sequence[float], below: Sequence[float]) -> Value:
    """An odd rational function that is exactly 1 from `limit` on."""
    square = x * x
    ratio = x * polynomial(square, above) / polynomial(square, below)
    return select(abs(x) >= limit, with_sign(1, x), clamp(ratio, -1, 1))


def tanh(x: Value) -> Value:
    if x.dtype is FLOAT32:
        return _saturating(x, 9.02, _TANH_ABOVE, _TANH_BELOW)
    small = expm1(abs(x) * -2)
    return with_sign(small / (small + 2), x)


def erf(x: Value) -> Value:
    return (
        _saturating(x, 3.92, _ERF_ABOVE, _ERF_BELOW)
        if x.dtype is FLOAT32
        else through_libm("erf", x)
    )


def normal_cdf(x: Value) -> Value:
    """(1 + erf(x / sqrt(2))) / 2, with a small relative error in the negative tail too."""
    if x.dtype is FLOAT64:
        return through_libm("erfc", x * -math.sqrt(0.5)) * 0.5
    low, high = polynomial(abs(x), _LOG2_TAIL[:4]), polynomial(abs(x), _LOG2_TAIL[4:])
    exponent = multiply_add(high, (x * x) * (x * x), low)  # two chains, so that they overlap
    magic = 1.5 * 2.0**23 + 127  # adding it leaves the biased whole part in the low bits
    whole = exponent + magic
    power = bitcast(bitcast(whole, INT32) << 23, FLOAT32)
    tail = select(abs(x) > 12.5, 0, polynomial(exponent - (whole - magic), _EXP2) * power)
    return select(x < 0, tail, 1 - tail)


def _sine(x: Value, name: str, quarter_turns: int) -> Value:
    wide = cast(x, FLOAT64)
    turns = rint(wide * (2 / math.pi))
    for term in _HALF_PI:
        wide = multiply_add(turns, -term, wide)
    r, terms = cast(wide, x.dtype), 5 if x.dtype is FLOAT32 else 9
    square = r * r
    odd, even = (
        [(-1) ** n / math.factorial(2 * n + k) for n in range(1, terms + 1)] for k in (1, 0)
    )
    sine = select(r.equals(0), x, multiply_add(polynomial(square, odd) * square, r, r))
    cosine = multiply_add(polynomial(square, even), square, 1)
    quadrant = convert("trunc", bitcast(turns + 1.5 * 2.0**52, INT64), INT32) + quarter_turns
    value = select((quadrant & 1).equals(0), sine, cosine)
    result = Variable(select((quadrant & 2).equals(0), value, -value))
    huge = abs(x) > 2.0**20
    with when(any_lane(huge)):
        result.value = select(huge, through_libm(name, x), result.value)
    return result.value


def sin(x: Value) -> Value:
    return _sine(x, "sin", 0)


def cos(x: Value) -> Value:
    return _sine(x, "cos", 1)


def atan(x: Value) -> Value:
    size = abs(x)
    far, middling = size > 1 + math.sqrt(2), size > math.sqrt(2) - 1
    r = select(far, -1, select(middling, size - 1, size)) / select(
        far, size, select(middling, size + 1, 1)
    )
    series = [(-1) ** n / (2 * n + 1) for n in range(1, 9 if x.dtype is FLOAT32 else 21)]
    base = select(far, math.pi / 2, select(middling, x.like(math.pi / 4), 0))
    return with_sign(base + multiply_add(polynomial(r * r, series) * (r * r), r, r), x)


def remainder(left: Value, right: Value) -> Value:
    """C's `fmod`. For float32 and a modest quotient, every step is exact in float64."""
    if left.dtype is FLOAT64:
        return through_libm("fmod", left, right)
    left, right = unify(left, right)
    a, b = cast(abs(left), FLOAT64), cast(abs(right), FLOAT64)
    quotient = intrinsic("floor", a / b)
    result = Variable(with_sign(cast(a - quotient * b, FLOAT32), left))
    with when(any_lane((quotient > 2.0**26) | b.equals(math.inf))):
        result.value = through_libm("fmod", left, right)
    return result.value


def power(base: Value, exponent: Value) -> Value:
    if base.dtype is FLOAT64:
        return through_libm("pow", base, exponent)
    size = abs(base)
    value = cast(exp(log(cast(size, FLOAT64)) * cast(exponent, FLOAT64)), FLOAT32)
    whole = rint(exponent).equals(exponent)
    odd = whole & rint(exponent * 0.5).differs(exponent * 0.5)
    value = select(
        exponent.equals(0) | base.equals(1) | (size.equals(1) & ~is_nan(exponent)), 1, value
    )
    imaginary = (base < 0) & (size < math.inf) & ~whole
    return select(imaginary, math.nan, select(odd, with_sign(value, base), value))
