"""Pools, and convolutions too thin for a matrix product, as reductions over their taps."""

from __future__ import annotations

import math

import onnxjit.graph as g
from onnxjit.core.layout import Window
from onnxjit.core.sizes import estimate
from onnxjit.graph import Tensor
from onnxjit.graph.sliding import taps
from onnxjit.rewrite.engine import Rules

PLANAR, POOLS = Rules(), Rules()
_FEW_OUTPUTS, _SHORTEST_ROW, _MOST_TAPS = 4, 12, 16


@PLANAR.on(g.Convolution)
def convolve_planes(t: Tensor) -> Tensor | None:
    """Where a group's outputs cannot fill a vector, its pixels do."""
    op, (x, filters) = t.op, t.inputs
    assert isinstance(op, g.Convolution)
    depth, outputs, count = filters.shape[-2], t.shape[-1] // op.groups, len(op.windows)
    if not count or outputs not in range(1, _FEW_OUTPUTS + 1) or not isinstance(depth, int):
        return None
    if estimate(t.shape[-2]) < _SHORTEST_ROW or op.windows[-1].stride > 2:
        return None
    # Turning the image round must pay: a depthwise layer has vectors enough with channels last.
    reuse = math.prod(window.size for window in op.windows) * outputs
    is_depthwise = (depth, outputs) == (1, 1) and op.groups > _FEW_OUTPUTS
    if g.strides_of(x)[-2] != 1 and (is_depthwise or reuse < 3):
        return None
    if is_depthwise and count > 1 and reuse > _MOST_TAPS:
        return None
    planes = g.move_axis(x, -1, 1)
    planes = planes if g.strides_of(planes)[-1] == 1 else g.copy(planes)
    pixels = taps(planes, [Window(), Window(), *op.windows], 0)
    window, batch, space = filters.shape[:-2], t.shape[0], t.shape[1:-1]
    pixels = g.apply(g.Reshape((*window, batch, op.groups, 1, depth, *space)), pixels)
    pixels = g.move_axis(pixels, count + 3, 0)
    weights = g.move_axis(filters, -2, 0)
    weights = g.apply(g.Reshape((depth, *window, 1, op.groups, outputs, *[1] * count)), weights)
    sums = g.reduce(pixels * weights, "add", range(count + 1))
    return g.move_axis(g.apply(g.Reshape((batch, t.shape[-1], *space)), sums), 1, -1)


@POOLS.on(g.WindowReduce)
def separate_windows(t: Tensor) -> Tensor | None:
    """Large windows that overlap much are taken an axis at a time."""
    assert isinstance(t.op, g.WindowReduce)
    windows = t.op.windows
    sliding = [axis for axis, w in enumerate(windows) if w.size >= max(5, 3 * w.stride)]
    if len(sliding) < 2:
        return None
    first = [w if axis == sliding[0] else Window() for axis, w in enumerate(windows)]
    rest = [Window() if axis == sliding[0] else w for axis, w in enumerate(windows)]
    return g.window_reduce(g.window_reduce(t.inputs[0], t.op.combiner, first), t.op.combiner, rest)


@POOLS.on(g.WindowReduce)
def reduce_taps(t: Tensor) -> Tensor:
    assert isinstance(t.op, g.WindowReduce)
    elements = taps(t.inputs[0], t.op.windows, t.dtype.identity(t.op.combiner))
    return g.apply(g.Reshape(t.shape), g.reduce(elements, t.op.combiner, range(t.rank)))
