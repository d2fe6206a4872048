"""The layouts that the product kernels take their operands in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnxjit.graph as g
from onnxjit.compiler.constants import Constants
from onnxjit.compiler.lowered import (
    DepthwiseConvolution,
    PackedConvolution,
    PackedCorrelation,
    PackedProduct,
)
from onnxjit.core.dtypes import BFLOAT16, FLOAT16, FLOAT32
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Shape, Size, ceil_divide, product, round_up
from onnxjit.dsl import Target
from onnxjit.graph import Operand, Tensor
from onnxjit.graph.derivatives.windows import FilterGradient
from onnxjit.kernels import depthwise
from onnxjit.kernels.tile import Tiling

_FEW_CHANNELS = 4


def reshaped(x: Tensor, *shape: Size) -> Tensor:
    """A reshape that is known to be right, and so needs no guard."""
    x = x.inputs[0] if isinstance(x.op, g.Reshape) else x
    return x if shape == x.shape else g.apply(g.Reshape(shape), x)


def extended(x: Tensor, axis: int, multiple: int) -> Tensor:
    """With zeros after the axis, up to a multiple."""
    spare = round_up(x.shape[axis], multiple) - x.shape[axis]
    return g.pad(x, [0] * x.rank, g.replaced([0] * x.rank, axis % x.rank, spare))


def padded(
    x: Tensor, windows: Sequence[Window], fill: Operand
) -> tuple[Tensor, tuple[Window, ...]]:
    """The padding made explicit, and the windows without it."""
    result = g.pad(x, (w.before for w in windows), (w.after for w in windows), fill)
    return result, tuple(replace(w, before=0, after=0) for w in windows)


def with_contiguous_rows(x: Tensor) -> Tensor:
    return x if g.strides_of(x)[-1] == 1 and not x.is_constant else g.copy(x)


def compact(target: Target, constants: Constants, weights: Tensor) -> Tensor:
    """The same numbers in 16 bits, where that loses nothing. Tiles widen them as they load."""
    match weights:
        case Tensor(g.Cast(dtype), (x,)) if dtype is FLOAT32 and x.dtype in (FLOAT16, BFLOAT16):
            narrow = x
        case _:
            narrow = g.cast(weights, constants.narrowest(weights))
    return weights if narrow.dtype is FLOAT16 and not target.converts_float16 else narrow


def rows_and_weights(t: Tensor) -> tuple[Tensor, Tensor] | None:
    """The operands of a float32 product with one matrix of weights, or of a 1x1 layer as one."""
    x, weights = t.inputs
    if isinstance(t.op, g.Convolution):
        windows = t.op.windows
        if t.op.groups > 1 or any(w != Window(stride=w.stride) for w in windows):
            return None
        if (shape := (*t.shape[:-1], x.shape[-1])) != x.shape:
            x = g.apply(g.Slice((0,) * x.rank, (1, *(w.stride for w in windows), 1), shape), x)
        weights = reshaped(weights, *weights.shape[-2:])
    if t.dtype is not FLOAT32 or x.is_constant or not weights.is_constant or weights.rank != 2:
        return None
    return x, weights


def panels(matrices: Tensor, columns: int, group: int = 1) -> Tensor:
    """[problem, depth, column] as [problem, panel, depth / group, column in the panel * group].

    The depth is a multiple of the group.
    """
    problems, depth, length = matrices.shape
    count = ceil_divide(length, columns)
    split = reshaped(
        extended(matrices, 2, columns), problems, depth // group, group, count, columns
    )
    return reshaped(
        g.copy(g.transpose(split, [0, 3, 1, 4, 2])),
        problems,
        count,
        depth // group,
        columns * group,
    )


def _tile_panels(matrices: Tensor, tiling: Tiling) -> Tensor:
    packed = panels(matrices, tiling.columns, tiling.group)
    return reshaped(packed, *packed.shape[:2], matrices.shape[1], tiling.columns)


def packed_product(left: Tensor, right: Tensor, tiling: Tiling) -> Tensor:
    """`Dot`, with operands in the types that the tiling multiplies."""
    left, right = extended(left, -1, tiling.group), extended(right, -2, tiling.group)
    *batch, depth, columns = right.shape
    op = PackedProduct(g.Type(tiling.dtype, (*left.shape[:-1], columns)), tiling, len(batch))
    return g.apply(
        op,
        with_contiguous_rows(left),
        _tile_panels(reshaped(right, product(batch), depth, columns), tiling),
    )


def packed_convolution(
    x: Tensor, filters: Tensor, op: g.Convolution, tiling: Tiling, fill: Operand = 0
) -> Tensor:
    """Likewise `Convolution`."""
    kind = g.Type(tiling.dtype, op.infer(x, filters).shape)
    if tiling.group > 1:
        by_group = extended(
            reshaped(x, *x.shape[:-1], op.groups, filters.shape[-2]), -1, tiling.group
        )
        filters = extended(filters, -2, tiling.group)
        x = reshaped(by_group, *x.shape[:-1], op.groups * filters.shape[-2])
    matrices = reshaped(
        filters, product(filters.shape[:-1]), op.groups, filters.shape[-1] // op.groups
    )
    image, windows = _padded_image(x, op.windows, fill, any_strides=tiling.group == 1)
    return g.apply(
        PackedConvolution(kind, tiling, windows),
        image,
        _tile_panels(g.transpose(matrices, [1, 0, 2]), tiling),
    )


def lower_filter_gradient(target: Target, t: Tensor) -> Tensor | None:
    """The image is read where it lies. A depthwise layer has no product, and keeps to the body."""
    op, (x, d) = t.op, t.inputs
    assert isinstance(op, FilterGradient)
    if t.shape[-2:] == (1, op.groups):
        return None
    pixels, columns = product(d.shape[:-1]), d.shape[-1] // op.groups
    tiling = Tiling.of(target, t.dtype, columns)
    matrices = g.transpose(reshaped(d, pixels, op.groups, columns), [1, 0, 2])
    image, windows = _padded_image(x, op.windows, 0, any_strides=False)
    if (op.groups, columns) == (1, tiling.columns) and not isinstance(d.op, g.View):
        packed = reshaped(d, 1, 1, pixels, columns)
    else:
        packed = _tile_panels(matrices, tiling)
    return g.apply(PackedCorrelation(t.type, tiling, windows), image, packed)


def is_depthwise(x: Tensor, filters: Tensor, groups: int) -> bool:
    return groups == x.shape[-1] == filters.shape[-1] and bool(
        product(filters.shape[:-2]) <= depthwise.MOST_TAPS
    )


def depthwise_convolution(
    x: Tensor, filters: Tensor, windows: tuple[Window, ...], shape: Shape, fill: Tensor
) -> Tensor:
    """It is computed in the filters' type."""
    op = DepthwiseConvolution(g.Type(filters.dtype, shape), windows)
    return g.apply(op, with_contiguous_rows(x), g.copy(filters), fill)


def _padded_image(
    x: Tensor, windows: Sequence[Window], fill: Operand, *, any_strides: bool
) -> tuple[Tensor, tuple[Window, ...]]:
    """Channels go last, unless they are so few that turning the image round would not pay."""
    every_axis = (Window(), *windows, Window())
    image, bare = padded(x, every_axis, fill)
    if any_strides and isinstance(x.op, g.Transpose) and x.shape[-1] in range(_FEW_CHANNELS + 1):
        if image is not x:  # each row of the padded copy has a line for each channel
            image = g.swap_last(g.copy(g.swap_last(image)))
    else:
        image = with_contiguous_rows(image)
    return (g.copy(image) if image.is_constant or None in g.strides_of(image) else image), bare[
        1:-1
    ]
