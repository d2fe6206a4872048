"""Convolutions. ONNX puts channels first and the primitive last; rewrites cancel the transposes."""

from __future__ import annotations

from dataclasses import replace

import onnxjit.graph as g
from onnxjit.core.sizes import equal, maximum
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.windows import Numbers, windows_of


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
    windows = windows_of(
        x.shape[2:],
        kernel_shape or g.fix_all(filters.shape[2:]),
        strides,
        dilations,
        pads,
        auto_pad,
    )
    y = g.convolve(
        g.move_axis(x, 1, -1), g.transpose(filters, [*range(2, filters.rank), 1, 0]), windows, group
    )
    return _biased(y, bias)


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
