"""onnxruntime's operators on quantised tensors, which its quantisers and optimiser write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import onnxjit.graph as g
from onnxjit.core.code_books import CODE_BOOKS
from onnxjit.core.dtypes import FLOAT32, INT32, UINT8, UINT32
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard import activations, pooling
from onnxjit.ops.standard.quantization import (
    dynamic_quantize_linear,
    matmul_integer,
    real_matmul,
    spread,
)

contrib = partial(operator, domain="com.microsoft")


def _real(codes: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return g.dequantize(codes, g.reshape(scale, []), None if zero is None else g.reshape(zero, []))


def _codes(real: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    if zero is None:
        return g.saturate(real / g.reshape(scale, []), None, like.dtype)
    return g.saturate(real / g.reshape(scale, []), g.reshape(zero, []), zero.dtype)


def _unary(name: str) -> Callable[[Callable[..., Tensor]], None]:
    """Define an operator as a function of its dequantised input and its attributes."""

    def define(function: Callable[..., Tensor]) -> None:
        @contrib(name)
        def unary(
            x: Tensor,
            x_scale: Tensor,
            x_zero: Tensor | None,
            y_scale: Tensor,
            y_zero: Tensor | None = None,
            **attributes: Any,
        ) -> Tensor:
            return _codes(function(_real(x, x_scale, x_zero), **attributes), y_scale, y_zero, x)

    return define


@contrib("QLinearSigmoid")
def _sigmoid(
    x: Tensor, x_scale: Tensor, x_zero: Tensor | None, y_scale: Tensor, y_zero: Tensor | None = None
) -> Tensor:
    """Its results are inexact anyway, so it is spared a second division."""
    steps = g.sigmoid(_real(x, x_scale, x_zero)) * (1 / g.reshape(y_scale, []))
    return _codes(steps, g.constant(1, steps.dtype), y_zero, x)


_unary("QLinearLeakyRelu")(partial(activations.leaky_relu, alpha=0.01))


@_unary("QLinearSoftmax")
def _softmax(x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    if opset >= 13:
        return g.softmax(x, axis)
    return g.reshape(g.softmax(g.merge_axes(x, g.normal_axis(axis, x.rank)), -1), x.shape)


@_unary("QLinearGlobalAveragePool")
def _global_average_pool(x: Tensor, *, channels_last: int = 0) -> Tensor:
    return g.mean(x, range(1, x.rank - 1) if channels_last else range(2, x.rank))


@_unary("QLinearAveragePool")
def _average_pool(
    x: Tensor, *, channels_last: int = 0, auto_pad: str = "NOTSET", **attributes: Any
) -> Tensor:
    axis = -1 if channels_last else 1
    return g.move_axis(
        pooling.average_pool(g.move_axis(x, axis, 1), auto_pad=auto_pad, **attributes), 1, axis
    )


@_unary("QLinearReduceMean")
def _reduce_mean(x: Tensor, *, axes: Sequence[int], keepdims: int) -> Tensor:
    return g.mean(x, axes or None, bool(keepdims))


def _binary(name: str, function: str) -> None:
    @contrib(name)
    def binary(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor | None,
        y_scale: Tensor,
        y_zero: Tensor | None = None,
    ) -> Tensor:
        return _codes(
            g.elementwise(function, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)),
            y_scale,
            y_zero,
            a,
        )


_binary("QLinearAdd", "add")
_binary("QLinearMul", "multiply")


@contrib("QLinearWhere")
def qlinear_where(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    return _codes(
        g.where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), y_scale, y_zero, a
    )


@contrib("QLinearConcat")
def qlinear_concat(y_scale: Tensor, y_zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    if not triples or len(triples) % 3:
        raise ValueError("each piece needs a tensor, a scale and a zero point")
    pieces = map(_real, triples[::3], triples[1::3], triples[2::3])
    return g.concat([_codes(piece, y_scale, y_zero, y_zero) for piece in pieces], axis)


@contrib("QGemm")
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    sums = matmul_integer(
        g.swap_last(a) if transA else a, g.swap_last(b) if transB else b, a_zero, b_zero
    )
    sums, scale = sums if bias is None else sums + bias, alpha * a_scale * b_scale
    if y_scale is None or y_zero is None:
        return g.cast(sums, FLOAT32) * scale
    return g.saturate(g.cast(sums, FLOAT32) * (scale / y_scale), y_zero, y_zero.dtype)


@contrib("MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = g.narrow(real_matmul(a, a_scale, a_zero, b, b_scale, b_zero), a_scale.dtype)
    return y if bias is None else y + bias


@contrib("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, scale, zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(codes, b, scale, b_scale, zero, b_zero, bias)


@contrib("MatMulInteger16")
def matmul_integer16(a: Tensor, b: Tensor) -> Tensor:
    sums = g.cast(a, INT32) @ g.cast(b, INT32)
    return g.cast(sums, UINT32) if a.dtype.kind == b.dtype.kind == "uint" else sums


@contrib("MatMulNBits")
def matmul_nbits(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    """Of the levels of accuracy, only int8's is any quicker than float32."""
    if bits not in (2, 4, 8) or block_size < 16 or block_size & block_size - 1:
        raise ValueError(f"weights of {bits} bits in blocks of {block_size} are not valid")
    g.require(equal(x.shape[-1], K), f"its input {{}} does not have {K} features", x.shape)
    blocks = -(-K // block_size)
    if packed.size == 0:
        y = g.full([*x.shape[:-1], N], 0, FLOAT32)
    else:
        packed, scales = (
            g.reshape(packed, [N, blocks * block_size * bits // 8]),
            g.reshape(scales, [N, blocks]),
        )
        if zeros is None:
            zeros = g.full(scales.shape, 1 << bits - 1, UINT8)
        elif zeros.dtype is UINT8:
            zeros = g.unpack_bits(g.reshape(zeros, [N, -(-blocks * bits // 8)]), bits)[:, :blocks]
        zeros = g.reshape(zeros, scales.shape)
        if groups is None:
            y = g.block_matmul(
                g.widen(x), packed, scales, zeros, bits, block_size, coarse=accuracy_level == 4
            )
        else:
            parameters = (g.take(values, groups[:K], 1) for values in (scales, zeros))
            y = g.widen(x) @ g.swap_last(
                g.dequantize(g.unpack_bits(packed, bits)[:, :K], *parameters)
            )
    return g.narrow(y if bias is None else y + g.widen(bias), x.dtype)


@contrib("MatMulBnb4")
def matmul_bnb4(
    x: Tensor,
    packed: Tensor,
    maxima: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,
) -> Tensor:
    """Blocks run on across the weights' rows, and a byte's high half comes first."""
    if quant_type not in (0, 1) or block_size < 1:
        raise ValueError(f"weights of type {quant_type} in blocks of {block_size} are not valid")
    blocks = -(-N * K // block_size)
    codes = g.reshape(g.unpack_bits(g.reshape(packed, [-(-N * K // 2), 1]), 4)[:, ::-1], [-1])
    levels = g.take(g.constant(CODE_BOOKS[quant_type]), g.cast(codes[: N * K], INT32), 0)
    scales = g.broadcast_to(g.reshape(g.widen(maxima), [blocks, 1]), [blocks, block_size])
    weights = g.reshape(levels * g.reshape(scales, [-1])[: N * K], [N, K])
    return g.narrow(g.widen(x) @ (g.swap_last(weights) if transB else weights), x.dtype)


@contrib("GatherBlockQuantized")
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Only the rows that are asked for are unpacked."""
    gather_axis, quantize_axis = (
        g.normal_axis(axis, data.rank) for axis in (gather_axis, quantize_axis)
    )
    packed = data.dtype is UINT8
    if packed and (bits not in (2, 4, 8) or (bits < 8 and gather_axis == data.rank - 1)):
        raise ValueError(f"codes of {bits} bits cannot be gathered along axis {gather_axis}")
    shape = g.replaced(data.shape, data.rank - 1, data.shape[-1] * (8 // bits if packed else 1))
    codes = g.take(data, indices, gather_axis)
    codes = g.unpack_bits(codes, bits) if packed else codes

    def gathered(blocks: Tensor) -> Tensor:
        whole = g.full(shape, 0, blocks.dtype)
        return g.take(
            spread(blocks, whole, quantize_axis, block_size or g.fix(shape[quantize_axis])),
            indices,
            gather_axis,
        )

    if zeros is None:
        zero = g.constant(1 << bits - 1, UINT8) if packed else None
    else:
        zero = gathered(g.unpack_bits(zeros, bits)[..., : scales.shape[-1]] if packed else zeros)
    return g.narrow(g.dequantize(codes, gathered(scales), zero), scales.dtype)
