"""Pooling over the spatial axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnxjit.graph as g
from onnxjit.core.layout import Window
from onnxjit.core.sizes import product
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.windows import Numbers, rounded_up, tap_positions, windows_of


def _fitted(x: Tensor, windows: Sequence[Window], ceil_mode: int) -> Sequence[Window]:
    return list(map(rounded_up, windows, x.shape[2:])) if ceil_mode else windows


def _pool(x: Tensor, combiner: str, windows: Sequence[Window]) -> Tensor:
    return g.window_reduce(x, combiner, [Window(), Window(), *windows])


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    storage_order: int = 0,
    strides: Numbers = None,
    outputs: int = 1,
) -> Tensor | tuple[Tensor, Tensor]:
    windows = windows_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    y = _pool(x, "maximum", _fitted(x, windows, ceil_mode))
    return y if outputs == 1 else (y, _maximum_positions(x, y, windows, storage_order))


def _maximum_positions(x: Tensor, y: Tensor, windows: Sequence[Window], by_columns: int) -> Tensor:
    """Where in the flattened `x` each window first has its value in `y`."""
    count, space = len(windows), x.shape[2:]
    x, y = g.widen(x), g.widen(y)  # or only one of them might be rounded
    taps = [g.expand_dims(p, count, count + 1) for p in tap_positions(windows, y.shape[2:])]
    key = [g.clip(tap, 0, length - 1) for tap, length in zip(taps, space)]
    values = g.gather(x, [count, count + 1, *key], [*(w.size for w in windows), *y.shape])
    found = values.equals(y) | g.is_nan(values) if x.dtype.is_float else values.equals(y)
    offset, area = g.constant(0), product(space)
    for tap, inside, length in zip(taps, key, space):
        found, offset = found & tap.equals(inside), offset * length + inside
    first = g.reduce(g.where(found, offset, area - 1), "minimum", range(count), keep=False)
    if by_columns:
        first = sum(
            (
                first // product(space[axis + 1 :]) % length * product(space[:axis])
                for axis, length in enumerate(space)
            ),
            g.constant(0),
        )
    return first + (g.positions(y.shape, 0) * y.shape[1] + g.positions(y.shape, 1)) * area


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    windows = windows_of(x.shape[2:], kernel_shape, strides, None, pads, "NOTSET")
    space = ((n - 1) * w.stride + w.span - w.before - w.after for w, n in zip(windows, x.shape[2:]))
    shape = (*x.shape[:2], *space) if output_shape is None else g.lengths_of(output_shape)
    zeros = g.full([product(shape)], 0, x.dtype)
    return g.reshape(g.scatter(zeros, [g.reshape(indices, x.shape)], x), shape)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    windows = windows_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    fitted = _fitted(x, windows, ceil_mode)
    counts: g.Operand = 1
    for axis, (window, last) in enumerate(zip(windows, fitted), 2):
        length = x.shape[axis]
        if count_include_pad:
            length += window.before + window.after
            last = replace(last, before=0, after=last.after - window.after)
        along = g.window_reduce(g.full([length], 1, x.dtype.arithmetic), "add", [last])
        counts = g.expand_dims(along, *range(1, x.rank - axis)) * counts
    return g.narrow(_pool(g.widen(x), "add", fitted) / counts, x.dtype)


@operator("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    p: float,
    auto_pad: str,
    ceil_mode: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    windows = windows_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    return _pool(abs(x) ** p, "add", _fitted(x, windows, ceil_mode)) ** (1 / p)


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: float) -> Tensor:
    return g.reduce(abs(x) ** p, "add", range(2, x.rank)) ** (1 / p)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return g.mean(x, range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return g.reduce(x, "maximum", range(2, x.rank))
