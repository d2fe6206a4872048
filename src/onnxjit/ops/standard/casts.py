"""Changing the element type."""

from __future__ import annotations

import ml_dtypes
import onnx

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT8_E8M0, FLOAT32, FLOAT64, INT32, INT64, STRING, UINT8, DType
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.text import text_cast
from onnxjit.ops.tensors import element_type

_CARRIES = {"down": 0, "nearest": 1 << 51, "up": (1 << 52) - 1}
"""What to add to the bits of a float64 before its mantissa is dropped."""


def convert(x: Tensor, dtype: DType, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """ONNX's cast. The options concern only the 8-bit floats."""
    if x.dtype.is_float and dtype.is_integer and dtype.bits < 8:
        x = g.cast(x, INT32)  # out of range is undefined, and onnxruntime wraps round
    if x.dtype is dtype or not (dtype.is_float and dtype.bits == 8):
        return text_cast(x, dtype) if STRING in (x.dtype, dtype) else g.cast(x, dtype)
    if x.dtype is STRING:
        x = text_cast(x, FLOAT64)
    if dtype is FLOAT8_E8M0:
        return _power_of_two(abs(g.cast(x, FLOAT64)), saturate, round_mode)
    if saturate:
        limit = float(ml_dtypes.finfo(dtype.numpy).max)  # type: ignore[no-untyped-call]
        x = g.clip(x if x.dtype is FLOAT64 else g.cast(x, FLOAT32), -limit, limit)
    return g.cast(x, dtype)


def _power_of_two(x: Tensor, saturate: int, round_mode: str) -> Tensor:
    carry = _CARRIES[choice("round_mode", round_mode, *_CARRIES)]
    inside = g.clip(x, 2.0**-127, 2.0**127)
    code = (g.bitcast(inside, INT64) + carry >> 52) - (1023 - 127)
    valid = ~g.is_nan(x) if saturate else inside.equals(x)
    return g.bitcast(g.cast(g.where(valid, code, 255), UINT8), FLOAT8_E8M0)


@operator("Cast")
def cast(x: Tensor, *, to: int | str, saturate: int = 1, round_mode: str = "up") -> Tensor:
    code = onnx.TensorProto.DataType.Value(to) if isinstance(to, str) else to
    return convert(x, element_type(code), saturate, round_mode)


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return convert(x, like.dtype, saturate, round_mode)


@operator("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = element_type(to)
    widths = {8 if kind.kind == "bool" else kind.bits for kind in (x.dtype, dtype)}
    if len(widths) > 1:
        raise TypeError(f"{x.dtype} and {dtype} differ in width")
    return g.bitcast(x, dtype)
