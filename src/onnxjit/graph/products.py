"""Matrix products and convolutions. Integer ones wrap round, and so are exact in a wide type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnxjit.core.dtypes import INT64, Array
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Size, equal, maximum, minimum
from onnxjit.graph.arrays import expand_dims, merge_axes, squeeze
from onnxjit.graph.folds import array_taps, checked_windows, reduce
from onnxjit.graph.guards import assume, fix, require, size_of
from onnxjit.graph.indexing import take
from onnxjit.graph.ir import Op, Tensor, Type, apply
from onnxjit.graph.maps import broadcast_shapes, common_type, narrow, widen
from onnxjit.graph.movement import broadcast_to, concat, pad, replaced, reshape, transpose
from onnxjit.graph.sources import constant

_FEW_OUTPUTS = 16


@dataclass(frozen=True)
class Dot(Op):
    """[..., M, K] times [..., K, N], or times one [K, N] for all the leading axes."""

    def infer(self, *inputs: Tensor) -> Type:
        left, right = inputs
        return Type(left.dtype, (*left.shape[:-1], right.shape[-1]))

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0] @ inputs[1])


@dataclass(frozen=True)
class Convolution(Op):
    """[batch, *space, channels] with filters [*window, channels / groups, outputs]."""

    windows: tuple[Window, ...]
    groups: int

    def infer(self, *inputs: Tensor) -> Type:
        x, filters = inputs
        space = (w.count(size) for w, size in zip(self.windows, x.shape[1:]))
        return Type(x.dtype, (x.shape[0], *space, filters.shape[-1]))

    def evaluate(self, *inputs: Array) -> Array:
        x, filters = inputs
        depth, outputs = filters.shape[-2:]
        result = np.zeros((), x.dtype)
        for tap, pixels in array_taps(x, [Window(), *self.windows, Window()], 0):
            grouped = pixels.reshape(*pixels.shape[:-1], self.groups, depth)
            matrices = filters[tap[1:-1]].reshape(depth, self.groups, outputs // self.groups)
            term = np.einsum("...gc,cgo->...go", grouped, matrices)
            result = result + term.reshape(*pixels.shape[:-1], outputs)
        return result


def _numeric(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    if common_type([left, right]).kind in ("bool", "handle"):
        raise TypeError(f"cannot multiply {left.dtype}")
    return widen(left), widen(right)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """NumPy's `matmul`."""
    message, shapes = "cannot multiply {} by {}", (left.shape, right.shape)
    require(left.rank > 0 and right.rank > 0, message, *shapes)
    if right.rank == 1:
        return squeeze(matmul(left, expand_dims(right, 1)), -1)
    if left.rank == 1:
        return squeeze(matmul(expand_dims(left, 0), right), -2)
    require(equal(left.shape[-1], right.shape[-2]), message, *shapes)
    a, b = _numeric(left, right)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shared = all(size == 1 for size in b.shape[:-2])
    b = reshape(b, b.shape[-2:]) if shared else broadcast_to(b, batch + b.shape[-2:])
    return narrow(apply(Dot(), broadcast_to(a, batch + a.shape[-2:]), b), left.dtype)


def convolve(x: Tensor, filters: Tensor, windows: Sequence[Window], groups: int = 1) -> Tensor:
    """See `Convolution` for the layouts."""
    message = f"the input {{}} does not suit the filters {{}} in {groups} groups"
    shapes = (x.shape[0], x.shape[-1], *x.shape[1:-1]), filters.shape[::-1][:2] + filters.shape[:-2]
    require(x.rank == filters.rank == len(windows) + 2 and groups >= 1, message, *shapes)
    require(equal(x.shape[-1], filters.shape[-2] * groups), message, *shapes)
    require(equal(filters.shape[-1] % groups, 0), message, *shapes)
    for window, size, length in zip(checked_windows(windows), filters.shape, x.shape[1:]):
        require(
            equal(window.size, size), "the kernel shape does not suit the filters {}", shapes[1]
        )
        padded = length + window.before + window.after
        require(padded >= window.span, "the input {} is smaller than the filters {}", *shapes)
    return narrow(apply(Convolution(tuple(windows), groups), *_numeric(x, filters)), x.dtype)


@dataclass
class _Phases:
    """Neighbouring places within a stride, which one plain window computes."""

    first: int
    taps: list[Sequence[int]]
    """For each place, the taps that reach it."""
    window: Window
    """Its padding gives all the strides that any tap reaches."""


def _phases_of(window: Window) -> list[_Phases]:
    common = math.gcd(window.stride, window.dilation)
    step, strides, runs = window.stride // common, -(-window.span // window.stride), list[_Phases]()
    for tap in sorted(range(window.size)[:step], key=lambda n: n * window.dilation % window.stride):
        delay, place = divmod(tap * window.dilation, window.stride)
        taps = range(tap, window.size, step)[::-1]
        plain = Window(len(taps), dilation=window.dilation // common)
        plain = replace(plain, before=delay + plain.span - 1, after=strides - 1 - delay)
        if runs and (runs[-1].window, runs[-1].first + len(runs[-1].taps)) == (plain, place):
            runs[-1].taps.append(taps)
        else:
            runs.append(_Phases(place, [taps], plain))
    return runs


def _filled_out(window: Window) -> list[_Phases]:
    """One window for all the places. The tap after the last stands for zero."""
    strides = -(-window.size // window.stride)
    taps = (
        np.arange(strides * window.stride)
        .clip(0, window.size)
        .reshape(strides, -1)[::-1]
        .T.tolist()
    )
    return [_Phases(0, taps, Window(strides, before=strides - 1, after=strides - 1))]


def convolve_transposed(
    x: Tensor, filters: Tensor, windows: Sequence[Window], groups: int = 1
) -> Tensor:
    """Spread each pixel over the window that `convolve` would compute it from.

    The padding is cropped from the result. The filters are laid out as for `convolve`. Each place
    within a stride is a plain convolution with the taps that reach it.
    """
    count, outputs = len(windows), fix(filters.shape[-1])
    phases = [_phases_of(window) for window in checked_windows(windows)]
    uneven = [
        axis for axis, runs in enumerate(phases) if len(runs) > 1 and windows[axis].dilation == 1
    ]
    # Few outputs fill a vector only if the places share it. But zero taps would spread a NaN.
    if uneven and outputs // groups <= _FEW_OUTPUTS and assume(size_of(_is_finite(x)) >= 1):
        for axis in uneven:
            zeros = [0] * filters.rank
            filters = pad(filters, zeros, replaced(zeros, axis, 1))
            phases[axis] = _filled_out(windows[axis])
    before: list[Size] = []
    after: list[Size] = []
    for window, runs in zip(windows, phases):
        crops = window.before, window.after + -window.span % window.stride
        # Whole strides of the cropping are never computed.
        first, last = (maximum(crop // window.stride, 0) for crop in crops)
        for run in runs:
            first, last = minimum(first, run.window.before), minimum(last, run.window.after)
        for run in runs:
            old = run.window
            run.window = replace(old, before=old.before - first, after=old.after - last)
        before.append(first * window.stride - crops[0])
        after.append(last * window.stride - crops[1])

    def block(chosen: list[_Phases]) -> Tensor:
        """As [batch, *(strides and places for each axis), groups, outputs in a group]."""
        if (axis := len(chosen)) == count:
            return _convolve_phases(x, filters, chosen, groups)
        pieces, ends = [], [*(run.first for run in phases[axis][1:]), windows[axis].stride]
        for run, end in zip(phases[axis], ends):
            zeros = [0] * (piece := block([*chosen, run])).rank
            unreached = replaced(zeros, 2 + 2 * axis, end - run.first - len(run.taps))
            pieces.append(pad(piece, zeros, unreached))
        return concat(pieces, 2 + 2 * axis)

    y = block([])
    space = (y.shape[1 + 2 * axis] * window.stride for axis, window in enumerate(windows))
    return pad(reshape(y, [y.shape[0], *space, outputs]), [0, *before, 0], [0, *after, 0])


def _convolve_phases(x: Tensor, filters: Tensor, chosen: Sequence[_Phases], groups: int) -> Tensor:
    count, each = len(chosen), filters.shape[-1] // groups
    filters = reshape(filters, [*filters.shape[:-1], groups, each])
    for axis, run in enumerate(chosen):
        filters = take(filters, constant(np.transpose(run.taps), INT64), 2 * axis)
    evens, odds = range(0, 2 * count, 2), range(1, 2 * count, 2)
    filters = transpose(filters, [*evens, 2 * count, 2 * count + 1, *odds, 2 * count + 2])
    y = convolve(x, merge_axes(filters, count + 1), [run.window for run in chosen], groups)
    y = reshape(y, [*y.shape[:-1], *filters.shape[count + 1 :]])
    interleaved = [a for axis in range(count) for a in (1 + axis, count + 2 + axis)]
    return transpose(y, [0, *interleaved, count + 1, 2 * count + 2])


def _is_finite(x: Tensor) -> Tensor:
    return reduce(widen(x) * 0, "add", range(x.rank)).equals(0)
