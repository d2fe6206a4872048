"""Products of quantised numbers.

Tiles multiply raw codes, and the zero points are taken out of the sums afterwards:
sum((a - za)(b - zb)) = sum(ab) - za sum(b - zb) - zb sum(a).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import onnxjit.graph as g
from onnxjit import dsl
from onnxjit.compiler.lowered import BlockProduct, RoundedRows
from onnxjit.compiler.lowering import packing
from onnxjit.core.dtypes import FLOAT32, INT8, INT32, DType
from onnxjit.core.layout import Window
from onnxjit.dsl import Target
from onnxjit.graph import Tensor
from onnxjit.kernels import coarse
from onnxjit.kernels.tile import Tiling


def _recoded(codes: Tensor, zero: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """The same real numbers as codes of another type."""
    if codes.dtype is dtype or dtype.bits > 8:
        return g.cast(codes, dtype), g.cast(zero, dtype)
    flipped = [
        g.bitcast(x ^ (128 if x.dtype.kind == "uint" else -128), dtype) for x in (codes, zero)
    ]
    return flipped[0], flipped[1]


def _centred_sums(
    raw: Tensor,
    left_zero: Tensor,
    right_sums: Tensor,
    right_zero: Tensor,
    left_sums: Callable[[], Tensor],
) -> Tensor:
    """`right_sums` are of centred codes. Weights are nearly always symmetric, which saves a term."""
    if not _is_zero(left_zero):
        raw -= g.cast(left_zero, INT32) * right_sums
    return raw if _is_zero(right_zero) else raw - g.cast(right_zero, INT32) * left_sums()


def _is_zero(x: Tensor) -> bool:
    return x.is_constant and not g.constant_value(x).any()


def _folded(x: Tensor) -> Tensor:
    return g.copy(x) if x.is_constant else x


def lower_dot(target: Target, t: Tensor) -> Tensor:
    tiling = Tiling.of(target, INT32, t.shape[-1], left=dsl.byte_operand(target))
    left, left_zero = _recoded(t.inputs[0], t.inputs[2], tiling.left)
    right, right_zero = _recoded(t.inputs[1], t.inputs[3], INT8)
    right_sums = _folded(
        g.reduce(g.cast(right, INT32), "add", [-2]) - g.cast(right_zero, INT32) * right.shape[-2]
    )
    raw = packing.packed_product(left, right, tiling)
    return _centred_sums(
        raw, left_zero, right_sums, right_zero, lambda: g.reduce(g.cast(left, INT32), "add", [-1])
    )


def lower_convolution(target: Target, t: Tensor) -> Tensor:
    assert isinstance(t.op, g.IntegerConvolution)
    (image, filters, image_zero, filter_zero), op = (
        t.inputs,
        g.Convolution(t.op.windows, t.op.groups),
    )
    weights = g.centred(filters, filter_zero)
    filter_sums = _folded(g.reduce(weights, "add", range(filters.rank - 1), keep=False))
    if packing.is_depthwise(image, filters, op.groups):  # so few terms are exact in float32
        raw = packing.depthwise_convolution(
            image, g.cast(weights, FLOAT32), op.windows, t.shape, image_zero
        )
        return g.cast(raw, INT32) - g.cast(image_zero, INT32) * filter_sums
    tiling = Tiling.of(target, INT32, t.shape[-1] // op.groups, left=dsl.byte_operand(target))
    image, image_zero = _recoded(image, image_zero, tiling.left)
    filters, filter_zero = _recoded(filters, filter_zero, INT8)

    def window_sums() -> Tensor:
        whole, windows = packing.padded(image, [Window(), *op.windows, Window()], image_zero)
        by_group = packing.reshaped(
            g.cast(whole, INT32), *whole.shape[:-1], op.groups, filters.shape[-2]
        )
        sums = g.window_reduce(g.reduce(by_group, "add", [-1], keep=False), "add", windows)
        return sums if op.groups == 1 else g.repeat(sums, t.shape[-1] // op.groups, -1)

    raw = packing.packed_convolution(image, filters, op, tiling, image_zero)
    return _centred_sums(raw, image_zero, filter_sums, filter_zero, window_sums)


def lower_block_dot(target: Target, t: Tensor) -> Tensor:
    assert isinstance(t.op, g.BlockDot)
    tiling = Tiling.of(target, FLOAT32, t.shape[-1])
    packed, scales, zeros = (
        packing.reshaped(g.swap_last(x), 1, *x.shape[::-1]) for x in t.inputs[1:]
    )
    operands = (
        packing.panels(x, tiling.columns, group)
        for x, group in ((packed, 4), (scales, 1), (zeros, 1))
    )
    x, bits, block = t.inputs[0], t.op.bits, t.op.block
    if is_coarse := t.op.coarse and dsl.multiplies_codes(target, bits):
        words = x.shape[-1] // coarse.run_length(block) * coarse.record_words(block)
        x = g.apply(RoundedRows(g.Type(INT32, (*x.shape[:-1], words)), bits, block), x)
        tiling = replace(tiling, rows=min(tiling.rows, target.registers // 4))
    op = BlockProduct(t.type, tiling, bits, block, is_coarse)
    return g.apply(op, packing.with_contiguous_rows(x), *operands)
