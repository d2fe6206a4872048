"""Conversions between element types.

LLVM's own helpers for small floats do not resolve everywhere, so their bits are shuffled here.
"""

from __future__ import annotations

import math

import numpy as np

from onnxjit.core import dtypes
from onnxjit.core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT32,
    DType,
    Encoding,
)
from onnxjit.dsl.builder import target
from onnxjit.dsl.values import Value, clamp, is_nan, minimum, pure, select, type_name


def convert(opcode: str, x: Value, dtype: DType, lanes: int | None = None) -> Value:
    lanes = lanes or x.lanes
    if x.type == type_name(dtype, lanes):
        return Value(x.name, dtype, lanes, x.depth)
    return pure(f"{opcode} {x} to {type_name(dtype, lanes)}", dtype, lanes, x)


def bitcast(x: Value, dtype: DType) -> Value:
    """The same bits. A type of another width changes the number of lanes."""
    if x.dtype is BOOL:
        x = cast(x, dtypes.UINT8)
    if dtype is BOOL:
        return cast(bitcast(x, dtypes.UINT8), BOOL)
    return convert("bitcast", x, dtype, x.lanes * x.dtype.itemsize // dtype.itemsize)


def cast(x: Value, dtype: DType) -> Value:
    """Floats round to the nearest. Going to an integer they truncate and saturate, and NaN is 0."""
    if x.dtype is dtype:
        return x
    if x.dtype.arithmetic is not x.dtype:
        return cast(_decode(x) if x.dtype.is_float else _extend_small(x), dtype)
    if dtype is BOOL:
        return x.differs(0)
    if dtype.is_float and dtype.bits < 32:
        return _encode(x if x.dtype is FLOAT64 else cast(x, FLOAT32), dtype)
    if dtype.is_float and x.dtype.is_float:
        return convert("fpext" if dtype is FLOAT64 else "fptrunc", x, dtype)
    if dtype.is_float:
        small = x.dtype.bits < 32
        return convert(
            "sitofp" if small or x.dtype.kind == "int" else "uitofp",
            cast(x, INT32) if small else x,
            dtype,
        )
    if x.dtype.is_float:
        x = _truncate(x, dtype)
    opcode = (
        "trunc"
        if x.dtype.bits > 8 * dtype.itemsize
        else "sext"
        if x.dtype.kind == "int"
        else "zext"
    )
    result = convert(opcode, x, dtype)
    return result & (1 << dtype.bits) - 1 if dtype.bits < 8 else result


def _extend_small(x: Value) -> Value:
    spare = 8 - x.dtype.bits
    return (bitcast(x, x.dtype.arithmetic) << spare) >> spare


def _truncate(x: Value, dtype: DType) -> Value:
    """An integer of at least 32 bits, within the range of `dtype`."""
    beyond = float(dtype.highest + 1)
    below = float(np.nextafter(x.dtype.numpy.type(beyond), x.dtype.numpy.type(0)))
    if dtype.lowest == 0:  # one comparison does for NaN too
        inside = minimum(select(x > 0, x, 0), below)
    else:
        inside = clamp(select(is_nan(x), 0, x), dtype.lowest, below)
    wide = dtype if dtype.bits >= 32 else INT32
    result = convert("fptosi" if wide.kind == "int" else "fptoui", inside, wide)
    return result if int(below) == dtype.highest else select(x >= beyond, dtype.highest, result)


def _encoding(dtype: DType) -> Encoding:
    assert dtype.encoding is not None
    return dtype.encoding


def _through_half(x: Value, first: str, second: str, dtype: DType) -> Value:
    half = "half" if x.lanes == 1 else f"<{x.lanes} x half>"
    middle = pure(f"{first} {x} to {half}", FLOAT16, x.lanes, x)
    return pure(
        f"{second} {half} {middle.name} to {type_name(dtype, x.lanes)}", dtype, x.lanes, middle
    )


def _decode(x: Value) -> Value:
    if x.dtype is FLOAT16 and target().converts_float16:
        return _through_half(x, "bitcast", "fpext", FLOAT32)
    form = _encoding(x.dtype)
    bits = convert("zext", x, UINT32)
    if x.dtype is BFLOAT16:
        return bitcast(bits << 16, FLOAT32)
    width = form.exponent_bits + form.mantissa_bits
    ones = (1 << width) - 1
    magnitude = bits & ones
    value = bitcast(magnitude << 23 - form.mantissa_bits, FLOAT32) * 2.0 ** (127 - form.bias)
    if not form.signed:  # and so without a zero
        value = select(magnitude.equals(0), 2.0**-form.bias, value)
    if form.specials == "ieee":
        infinity = ones >> form.mantissa_bits << form.mantissa_bits
        value = select(
            magnitude > infinity, math.nan, select(magnitude.equals(infinity), math.inf, value)
        )
    elif form.specials != "none":
        invalid = magnitude.equals(ones) if form.specials == "nan" else bits.equals(ones + 1)
        value = select(invalid, math.nan, value)
    return select((bits >> width).differs(0), -value, value)


def _encode(x: Value, dtype: DType) -> Value:
    if dtype is FLOAT16 and x.dtype is FLOAT32 and target().converts_float16:
        return _through_half(x, "fptrunc", "bitcast", FLOAT16)
    wide, form = _encoding(x.dtype), _encoding(dtype)
    unsigned = dtypes.integer(x.dtype.bits, signed=False)
    magnitude = bitcast(abs(x), unsigned)
    dropped = wide.mantissa_bits - form.mantissa_bits
    rebased = magnitude - ((wide.bias - form.bias) << wide.mantissa_bits)
    odd = (magnitude >> dropped) & 1 if form.mantissa_bits else 1
    code = (rebased + ((1 << dropped - 1) - 1) + odd) >> dropped
    width = form.exponent_bits + form.mantissa_bits
    ones = (1 << width) - 1
    if not form.signed:
        code = select(x < 1.5 * 2.0**-form.bias, 0, minimum(code, ones))
        return convert("trunc", select(x > 0, code, ones), dtype)
    # Adding this lets the processor round a subnormal to its last place.
    magic = x.like(2.0 ** (1 - form.bias + dropped))
    subnormal = bitcast(abs(x) + magic, unsigned) - bitcast(magic, unsigned)
    code = select(abs(x) < 2.0 ** (1 - form.bias), subnormal, code)
    sign = bitcast(x, unsigned) >> x.dtype.bits - 1 << width
    if form.specials == "ieee":
        infinity = ones >> form.mantissa_bits << form.mantissa_bits
        quiet = infinity | 1 << form.mantissa_bits - 1
        code = select(is_nan(x), quiet, minimum(code, infinity)) | sign
    elif form.specials == "zero":
        code = select(code > ones, ones + 1, select(code.equals(0), 0, code | sign))
    else:
        code = minimum(code, ones) | sign
        if form.specials == "none":
            code = select(is_nan(x), sign ^ ones + 1, code)
    return convert("trunc", code, dtype)
