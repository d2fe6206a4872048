"""Matrix products and convolutions. Integer ones wrap round, and so are exact in a wide type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Size, clamp, equal
from onnxjit.graph.arrays import expand_dims, slice_axis, squeeze
from onnxjit.graph.folds import checked_windows, taps
from onnxjit.graph.guards import fix, require
from onnxjit.graph.ir import Op, Tensor, Type, apply
from onnxjit.graph.maps import broadcast_shapes, common_type, narrow, widen
from onnxjit.graph.movement import broadcast_to, pad, reshape, transpose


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
        for tap, pixels in taps(x, [Window(), *self.windows, Window()], 0):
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


def convolve_transposed(
    x: Tensor, filters: Tensor, windows: Sequence[Window], groups: int = 1
) -> Tensor:
    """Spread each pixel over the window that `convolve` would compute it from.

    The padding is cropped from the result. The filters are laid out as for `convolve`. With a
    stride, each phase of the result is a plain convolution, so no zeros are multiplied.
    """
    count, outputs = len(windows), fix(filters.shape[-1])
    phases: list[Window] = []
    before: list[Size] = []
    after: list[Size] = []
    for axis, window in enumerate(checked_windows(windows)):
        stride, phase = window.stride, Window(window.size, dilation=window.dilation)
        if stride > 1:
            phase = Window(-(-window.span // stride))
            filters = _spread(filters, axis, window.dilation, phase.size * stride)
        crops = window.before, window.after + phase.span * stride - window.span
        # Whole strides of the cropping are never computed.
        first, last = (clamp(crop // stride, 0, phase.span - 1) for crop in crops)
        phases.append(replace(phase, before=phase.span - 1 - first, after=phase.span - 1 - last))
        before.append(first * stride - crops[0])
        after.append(last * stride - crops[1])
    strides = [window.stride for window in windows]
    split = [n for phase, stride in zip(phases, strides) for n in (phase.size, stride)]
    filters = reshape(filters, [*split, filters.shape[-2], groups, outputs // groups])
    for axis in range(count):
        filters = slice_axis(filters, 2 * axis, step=-1)
    evens, odds = range(0, 2 * count, 2), range(1, 2 * count, 2)
    filters = transpose(filters, [*evens, 2 * count, 2 * count + 1, *odds, 2 * count + 2])
    y = convolve(x, reshape(filters, [*filters.shape[: count + 1], -1]), phases, groups)
    batch, *space, _ = y.shape
    y = reshape(y, [batch, *space, groups, *strides, outputs // groups])
    interleaved = [a for axis in range(count) for a in (1 + axis, count + 2 + axis)]
    y = transpose(y, [0, *interleaved, count + 1, 2 * count + 2])
    y = reshape(y, [batch, *(n * stride for n, stride in zip(space, strides)), outputs])
    return pad(y, [0, *before, 0], [0, *after, 0])


def _spread(x: Tensor, axis: int, spacing: int, length: Size) -> Tensor:
    """Put an axis's entries `spacing` apart, among zeros, in an axis of the given length."""

    def extend(x: Tensor, axis: int, length: Size) -> Tensor:
        after = [length - size if other == axis else 0 for other, size in enumerate(x.shape)]
        return pad(x, [0] * x.rank, after)

    spaced = extend(expand_dims(x, axis + 1), axis + 1, spacing)
    merged = reshape(spaced, [*x.shape[:axis], x.shape[axis] * spacing, *x.shape[axis + 1 :]])
    return extend(merged, axis, length)
