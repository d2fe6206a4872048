"""Pooling over the spatial axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnxjit.graph as g
from onnxjit.core.layout import Window
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.windows import Numbers, rounded_up, windows_of


def _pool(x: Tensor, combiner: str, windows: Sequence[Window], ceil_mode: int) -> Tensor:
    if ceil_mode:
        windows = list(map(rounded_up, windows, x.shape[2:]))
    return g.window_reduce(x, combiner, [Window(), Window(), *windows])


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str,
    ceil_mode: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    return _pool(
        x,
        "maximum",
        windows_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad),
        ceil_mode,
    )


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    windows = windows_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    fitted = list(map(rounded_up, windows, x.shape[2:])) if ceil_mode else windows
    counts: g.Operand = 1
    for axis, (window, last) in enumerate(zip(windows, fitted), 2):
        length = x.shape[axis]
        if count_include_pad:
            length += window.before + window.after
            last = replace(last, before=0, after=last.after - window.after)
        along = g.window_reduce(g.full([length], 1, x.dtype.arithmetic), "add", [last])
        counts = g.expand_dims(along, *range(1, x.rank - axis)) * counts
    return g.narrow(_pool(g.widen(x), "add", fitted, 0) / counts, x.dtype)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return g.mean(x, range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return g.reduce(x, "maximum", range(2, x.rank))
