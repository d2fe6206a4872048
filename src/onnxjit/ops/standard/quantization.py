"""Quantising, dequantising, and the operators on quantised tensors. Integer sums are exact."""

from __future__ import annotations

from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, UINT8, DType
from onnxjit.core.sizes import ceil_divide, equal, product
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.casts import cast
from onnxjit.ops.standard.convolution import filters_and_windows
from onnxjit.ops.tensors import CODES, element_type

_MISFIT = "a scale or zero point of shape {} does not suit {}"


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point for the tensor, an axis or each block, made to broadcast to `x`."""
    if not block_size and (parameter.size == 1 or not -x.rank <= axis < x.rank):
        return g.reshape(parameter, [])
    axis = g.normal_axis(axis, x.rank)
    if not block_size:
        g.require(parameter.rank == 1, _MISFIT, parameter.shape, x.shape)
        if not g.assume(equal(parameter.size, x.shape[axis])):
            g.require(equal(parameter.size, 1), _MISFIT, parameter.shape, x.shape)
        return g.expand_dims(parameter, *range(1, x.rank - axis))
    g.require(parameter.rank == x.rank and block_size > 0, _MISFIT, parameter.shape, x.shape)
    blocks = ceil_divide(x.shape[axis], block_size)
    g.require(equal(parameter.shape[axis], blocks), _MISFIT, parameter.shape, x.shape)
    return g.broadcast_to(g.per_element(parameter, axis, block_size, x.shape[axis]), x.shape)


@operator("QuantizeLinear")
@operator("QuantizeLinear", domain="com.microsoft")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = element_type(output_dtype) if output_dtype else UINT8 if zero is None else zero.dtype
    if zero is not None and zero.dtype is not dtype:
        raise TypeError(f"its zero point is {zero.dtype}, but its output is {dtype}")
    divided_in = element_type(precision) if precision else scale.dtype
    if not divided_in.is_float or divided_in.bits < 16:
        divided_in = FLOAT32
    ratio = g.cast(
        g.cast(x, divided_in) / g.cast(spread(scale, x, axis, block_size), divided_in), FLOAT32
    )
    return _encoded(
        ratio, None if zero is None else spread(zero, x, axis, block_size), dtype, saturate
    )


def _encoded(ratio: Tensor, zero: Tensor | None, dtype: DType, saturate: int = 1) -> Tensor:
    if dtype.is_integer:
        return g.saturate(ratio, zero, dtype)
    return cast(
        ratio if zero is None else ratio + g.cast(zero, FLOAT32), to=CODES[dtype], saturate=saturate
    )


@operator("DequantizeLinear")
@operator("DequantizeLinear", domain="com.microsoft")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    zero = None if zero is None else spread(zero, x, axis, block_size)
    values = g.dequantize(x, spread(scale, x, axis, block_size), zero)
    return g.narrow(values, element_type(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # Each row is read a second time while it is still in cache.
    signed = g.reshape(x, [*x.shape[:-1], 1, product(x.shape[-1:])]) * g.constant(
        np.array([[-1], [1]]), x.dtype
    )
    others = [axis for axis in range(signed.rank) if axis != signed.rank - 2]
    peaks = g.maximum(g.reduce(signed, "maximum", others, keep=False), 0)
    low, high = -peaks[0], peaks[1]
    scale = g.where(high.equals(low), 1, (high - low) / 255)
    zero = g.saturate(-low / scale, None, UINT8)
    return g.saturate(x / scale, zero, UINT8), scale, zero


def zero_of(codes: Tensor, zero: Tensor | None) -> Tensor:
    return g.constant(0, codes.dtype) if zero is None else zero


def by_row(parameter: Tensor) -> Tensor:
    """A vector for the left operand of a product has an entry for each row."""
    return (
        g.reshape(parameter, [] if parameter.size == 1 else [-1, 1])
        if parameter.rank < 2
        else parameter
    )


@operator("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return g.integer_matmul(a, b, by_row(zero_of(a, a_zero)), zero_of(b, b_zero))


def real_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
) -> Tensor:
    """The float32 product of two quantised tensors."""
    if a.dtype.is_float or b.dtype.is_float:
        return g.dequantize(a, by_row(a_scale), by_row(zero_of(a, a_zero))) @ g.dequantize(
            b, b_scale, b_zero
        )
    scale = g.cast(by_row(a_scale), FLOAT32) * g.cast(b_scale, FLOAT32)
    return g.cast(matmul_integer(a, b, a_zero, b_zero), FLOAT32) * scale


@operator("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    y_scale, y_zero = g.widen(by_row(y_scale)), by_row(y_zero)
    ratio = real_matmul(a, g.widen(by_row(a_scale)) / y_scale, a_zero, b, b_scale, b_zero)
    return _encoded(ratio, y_zero, y_zero.dtype)


def _channels_last_sums(
    x: Tensor,
    filters: Tensor,
    x_zero: Tensor | None,
    filter_zero: Tensor | None,
    *,
    group: int = 1,
    **attributes: Any,
) -> Tensor:
    turned, windows = filters_and_windows(x, filters, **attributes)
    return g.integer_convolve(
        x, turned, zero_of(x, x_zero), zero_of(filters, filter_zero), windows, group
    )


@operator("ConvInteger")
def conv_integer(
    x: Tensor,
    filters: Tensor,
    x_zero: Tensor | None = None,
    filter_zero: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    return g.move_axis(
        _channels_last_sums(g.move_axis(x, 1, -1), filters, x_zero, filter_zero, **attributes),
        -1,
        1,
    )


@operator("QLinearConv")
@operator("QLinearConv", domain="com.microsoft")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    filters: Tensor,
    filter_scale: Tensor,
    filter_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Tensor:
    axis = -1 if channels_last else 1
    sums = _channels_last_sums(g.move_axis(x, axis, -1), filters, x_zero, filter_zero, **attributes)
    real = g.cast(sums if bias is None else sums + bias, FLOAT32) * (
        x_scale * filter_scale / y_scale
    )
    return g.move_axis(g.saturate(real, g.reshape(y_zero, []), y_zero.dtype), -1, axis)
