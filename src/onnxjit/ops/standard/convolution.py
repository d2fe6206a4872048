"""Convolutions. ONNX puts channels first and the primitive last; rewrites cancel the transposes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, INT32
from onnxjit.core.layout import Window
from onnxjit.core.sizes import equal, maximum, product
from onnxjit.graph import Tensor
from onnxjit.graph.sliding import added_up
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.sampling import sample
from onnxjit.ops.standard.windows import Numbers, tap_positions, windows_of


@operator("Conv")
def conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    dilations: Numbers = None,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    x = g.move_axis(x, 1, -1)
    turned, windows = filters_and_windows(
        x, filters, auto_pad, dilations, kernel_shape, pads, strides
    )
    return _biased(g.convolve(x, turned, windows, group), bias)


def filters_and_windows(
    x: Tensor,
    filters: Tensor,
    auto_pad: str = "NOTSET",
    dilations: Numbers = None,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> tuple[Tensor, Sequence[Window]]:
    """As the primitives take them, for an image whose channels are last."""
    sizes = kernel_shape or g.fix_all(filters.shape[2:])
    windows = windows_of(x.shape[1:-1], sizes, strides, dilations, pads, auto_pad)
    return g.transpose(filters, [*range(2, filters.rank), 1, 0]), windows


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    """A result whose channels are last, with its bias and in ONNX's layout."""
    return g.move_axis(y if bias is None else y + g.reshape(bias, y.shape[-1:]), -1, 1)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    dilations: Numbers = None,
    kernel_shape: Numbers = None,
    output_padding: Numbers = None,
    output_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    message = f"the input {{}} does not suit the filters {{}} in {group} groups"
    g.require(x.rank == filters.rank >= 3 and group >= 1, message, x.shape, filters.shape)
    (channels, outputs, *_), kernel = filters.shape, g.fix_all(filters.shape[2:])
    for claim in equal(x.shape[1], channels), equal(channels % group, 0):
        g.require(claim, message, x.shape, filters.shape)
    if kernel_shape and tuple(kernel_shape) != kernel:
        raise ValueError(f"the kernel shape does not suit the filters {list(filters.shape)}")
    space, same = x.shape[2:], auto_pad.startswith("SAME")
    extras = output_padding or [0] * len(space)
    wanted = output_shape[-len(space) :] if output_shape else [None] * len(space)
    if not len(space) == len(extras) == len(wanted) or min(extras) < 0:
        raise ValueError(f"its output padding or shape does not suit {len(space)} spatial axes")
    windows = []
    plain = windows_of(space, kernel, strides, dilations, pads, auto_pad)
    for window, length, extra, target in zip(plain, space, extras, wanted):
        before, after = window.before, window.after
        if same or target is not None:
            full = (length - 1) * window.stride + window.span + extra
            excess = full - (length * window.stride if target is None else target)
            cropped = maximum(excess, 0)
            before = cropped // 2 if auto_pad == "SAME_UPPER" else cropped - cropped // 2
            after = excess - before
        windows.append(replace(window, before=before, after=after - extra))
    grouped = g.reshape(filters, [group, channels // group, outputs, *kernel])
    turned = g.merge_axes(g.transpose(grouped, [*range(3, grouped.rank), 1, 0, 2]), -2)
    return _biased(g.convolve_transposed(g.move_axis(x, 1, -1), turned, windows, group), bias)


@operator("DeformConv")
def deform_conv(
    x: Tensor,
    filters: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    dilations: Numbers = None,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    batch, channels, *space = x.shape
    kernel = kernel_shape or g.fix_all(filters.shape[2:])
    windows = windows_of(x.shape[2:], kernel, strides, dilations, pads, "NOTSET")
    counts = [window.count(length) for window, length in zip(windows, space)]
    images, taps, points = batch * offset_group, product(kernel), product(counts)
    moves = g.reshape(g.widen(offsets), [images, *kernel, len(space), *counts])
    coordinates = [
        g.merge_axes(g.take(moves, g.constant(axis), 1 + len(space)) + g.cast(tap, moves.dtype), 1)
        for axis, tap in enumerate(tap_positions(windows, counts))
    ]
    planes = g.reshape(x, [images, channels // offset_group, *space])
    sampled = sample(g.widen(planes), coordinates, "linear", "zeros")
    if mask is not None:
        sampled *= g.reshape(g.widen(mask), [images, 1, taps * points])
    columns = g.move_axis(g.reshape(sampled, [batch, channels, taps, points]), 1, -1)
    weights = g.expand_dims(g.transpose(g.merge_axes(g.widen(filters), 2), [2, 1, 0]), 1)
    y = g.convolve(columns, weights, [Window(g.fix(taps)), Window()], group)
    return _biased(g.narrow(g.reshape(y, [batch, *counts, filters.shape[0]]), x.dtype), bias)


@operator("Col2Im")
def col2im(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    space, kernel = g.lengths_of(image_shape), g.integers_of(block_shape)
    windows = windows_of(space, kernel, strides, dilations, pads, "NOTSET")
    counts = [window.count(length) for window, length in zip(windows, space)]
    batch, rows, blocks = x.shape
    g.require(
        equal(blocks, product(counts)), "{} blocks do not make a grid of {}", blocks, (*counts,)
    )
    planes = batch, rows // product(kernel)
    terms = g.reshape(g.cast(x, INT32) if x.dtype is BOOL else x, [*planes, *kernel, *counts])
    terms = g.transpose(
        terms, [*range(2, 2 + len(space)), 0, 1, *range(2 + len(space), terms.rank)]
    )
    y = added_up(terms[None, None], [Window(), Window(), *windows], (*planes, *space))
    return g.cast(y, x.dtype)


@operator("CausalConvWithState")
def causal_conv_with_state(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str,
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    choice("activation", activation, "none", "silu", "swish")
    batch, channels, length = x.shape
    history = batch, channels, (filters.shape[-1] - 1) * dilation
    joined = g.concat([g.full(history, 0, x.dtype) if past is None else past, x], 2)
    message = "the state must have the shape {}"
    g.require(equal(joined.shape[2], history[2] + length), message, history)
    present = g.window_of(joined, [0, 0, length], history)
    if not g.assume(length >= 1):
        return x, present
    y = conv(joined, filters, bias, group=g.fix(channels), dilations=[dilation])
    return (y if activation == "none" else y * g.sigmoid(y)), present
