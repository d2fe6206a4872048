"""Products and convolutions in the model's own type."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.compiler.constants import Constants, worth_folding
from onnxjit.compiler.lowered import (
    ExpandedDepthwise,
    PackedConvolution,
    PackedRecurrence,
    TightProduct,
    UnpackedProduct,
    WinogradConvolution,
)
from onnxjit.compiler.lowering import packing
from onnxjit.core.dtypes import BFLOAT16, FLOAT32
from onnxjit.core.layout import Window
from onnxjit.core.sizes import estimate, product
from onnxjit.dsl import Target
from onnxjit.graph import Tensor
from onnxjit.graph.recurrence import Recurrence
from onnxjit.kernels import recurrence, winograd
from onnxjit.kernels.tile import Tiling

_LARGE_IMAGE_BYTES = 1 << 20
_TYPICAL_SIDE = 256  # of an image whose size is symbolic
_LARGE_MATRIX = 1 << 16
_MANY_ROWS = 512  # for these, packing an operand once is quicker than for each block of rows
_SHALLOW = 48  # a deeper 1x1 layer spends its time on arithmetic, and likes long rows


def lower_dot(target: Target, constants: Constants, t: Tensor) -> Tensor | None:
    if t.is_constant and t in worth_folding(g.ancestry([t])):
        return None
    left, right = t.inputs
    tiling, right = (
        Tiling.of(target, t.dtype, t.shape[-1]),
        packing.compact(target, constants, right),
    )
    strides = g.strides_of(right)
    many_rows = estimate(product(t.shape[right.rank - 2 : -1]), 1) > _MANY_ROWS
    if right.is_constant or many_rows or None in strides or 1 not in strides[-2:]:
        return packing.packed_product(left, right, tiling)
    op = UnpackedProduct(t.type, tiling, right.rank - 2)
    return g.apply(op, packing.with_contiguous_rows(left), right)


def lower_recurrence(target: Target, constants: Constants, t: Tensor) -> Tensor | None:
    assert isinstance(t.op, Recurrence)
    inputs, weights, *others = t.inputs
    tiling = recurrence.tiling_for(target, t.dtype, g.static(weights.shape)[-1])
    matrices = packing.reshaped(packing.compact(target, constants, weights), 1, *weights.shape)
    op = PackedRecurrence(t.type, tiling, t.op.cell)
    return g.apply(op, inputs, packing.panels(matrices, tiling.columns), *others)


def lower_decoder_dot(target: Target, constants: Constants, t: Tensor) -> Tensor | None:
    """A product that will mostly have one row, and so take as long as reading its weights."""
    left, right = t.inputs
    plain = (
        t.dtype is FLOAT32
        and isinstance(g.ViewChain.of(right).base.op, g.Stored)
        and right.is_constant
    )
    if (
        not plain
        or right.rank != 2
        or right.shape[0] % 8
        or right.size < _LARGE_MATRIX
        or constants.narrowest(right) is not BFLOAT16
    ):
        return None
    tiling = Tiling.of(target, FLOAT32, t.shape[-1])
    if (parts := constants.tightened(right, tiling.columns)) is None:
        return None
    return g.apply(
        TightProduct(t.type, tiling), packing.with_contiguous_rows(left), *map(g.stored, parts)
    )


def lower_convolution(target: Target, constants: Constants, t: Tensor) -> Tensor | None:
    op, (x, filters) = t.op, t.inputs
    assert isinstance(op, g.Convolution)
    if packing.is_depthwise(x, filters, op.groups):
        if (fused := _with_expansion(t, op)) is not None:
            return fused
        return packing.depthwise_convolution(
            x, filters, op.windows, t.shape, g.constant(0, t.dtype)
        )
    tiling = Tiling.of(target, t.dtype, t.shape[-1] // op.groups)
    filters = packing.compact(target, constants, filters)
    if not _suits_winograd(t, op):
        return packing.packed_convolution(x, filters, op, tiling)
    tiling = winograd.tiling_for(target)
    by_channel = packing.reshaped(g.move_axis(filters, 2, 0), 1, 9 * x.shape[-1], t.shape[-1])
    operands = packing.with_contiguous_rows(x), packing.panels(by_channel, tiling.columns)
    return g.apply(WinogradConvolution(t.type, tiling, op.windows), *operands)


def _with_expansion(t: Tensor, op: g.Convolution) -> Tensor | None:
    """A depthwise layer fused with the 1x1 layer before it, where the image between is large."""
    wide, filters = t.inputs
    if t.rank != 4 or (found := g.Formula.find(wide, _is_pointwise)) is None:
        return None
    activate, expansion, others = found
    assert isinstance(expansion.op, PackedConvolution)
    image, panels = expansion.inputs
    by_channel = all(size == 1 for x in others for size in x.shape[:-1])
    large = (
        estimate(product(wide.shape[1:]), _TYPICAL_SIDE) * wide.dtype.itemsize >= _LARGE_IMAGE_BYTES
    )
    if not (
        by_channel
        and large
        and image.shape[-1] in range(_SHALLOW + 1)
        and g.strides_of(image)[-1] == 1
    ):
        return None
    fused = ExpandedDepthwise(t.type, expansion.op.tiling, op.windows, activate)
    return g.apply(fused, image, panels, g.copy(filters), *others)


def _is_pointwise(t: Tensor) -> bool:
    return (
        type(t.op) is PackedConvolution
        and t.op.windows == (Window(),) * 2
        and t.inputs[1].shape[0] == 1
    )


def _suits_winograd(t: Tensor, op: g.Convolution) -> bool:
    """Whether it takes fewer cycles, counting the three transforms and the patches' overhang."""
    plain = [(w.size, w.stride, w.dilation) for w in op.windows] == [(3, 1, 1)] * 2
    channels, outputs = t.inputs[1].shape[-2:]
    if not (
        plain
        and op.groups == 1
        and t.dtype is FLOAT32
        and isinstance(channels, int)
        and isinstance(outputs, int)
    ):
        return False
    height, width = (estimate(size, _TYPICAL_SIDE) for size in t.shape[1:3])
    patches = -(-height // 4) * -(-width // 4)
    transforms = 250 * patches * (max(channels, 16) + max(outputs, 16)) + 160 * channels * outputs
    return 36 * patches * channels * outputs + transforms < 9 * height * width * channels * outputs
