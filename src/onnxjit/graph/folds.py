"""Primitives that combine elements: "add", "multiply", "minimum" or "maximum" them, or sort."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce as fold_left
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from onnxjit.core import dtypes
from onnxjit.core.dtypes import INT64, Array
from onnxjit.core.layout import Window
from onnxjit.core.limits import (
    MOST_COMPUTED_BYTES,
    MOST_GROWTH,
    MOST_SORTED,
    MOST_TAPS,
    check_limit,
)
from onnxjit.core.sizes import Size, estimate, product
from onnxjit.graph.arrays import move_axis, positions, squeeze
from onnxjit.graph.guards import require
from onnxjit.graph.ir import Op, Tensor, Type, apply, static
from onnxjit.graph.maps import cast, is_nan, narrow, where, widen
from onnxjit.graph.movement import Pad, normal_axes, normal_axis, pad, replaced, reshape
from onnxjit.graph.scalars import SCALARS
from onnxjit.graph.sources import sizes

_MOST_TAPS_IN_TURN = 1024
_SHORTEST_STAGE = 512
_LONGEST_FOLD = 1 << 22
_FEW_SORTED = range(1, 9)


@dataclass(frozen=True)
class Reduce(Op):
    """The reduced axes stay, with length 1."""

    combiner: str
    axes: tuple[int, ...]

    def infer(self, *inputs: Tensor) -> Type:
        [x] = inputs
        return Type(x.dtype, tuple(1 if a in self.axes else n for a, n in enumerate(x.shape)))

    def evaluate(self, *inputs: Array) -> Any:
        [x] = inputs
        start = x.dtype.type(dtypes.from_numpy(x.dtype).identity(self.combiner))
        return _ufunc(self.combiner).reduce(x, self.axes, x.dtype, keepdims=True, initial=start)

    def fold(self, *inputs: Tensor) -> Array | None:
        [x] = inputs
        if x.op.is_static:
            return super().fold(x)
        rule: Any = SCALARS[self.combiner].on_sizes
        each = np.frompyfunc(rule, 2, 1)
        return np.asarray(
            fold_left(lambda a, axis: each.reduce(a, axis, keepdims=True), self.axes, x.value)
        )


@dataclass(frozen=True)
class Accumulate(Op):
    """Each element combined with all before it along the axis."""

    combiner: str
    axis: int

    def infer(self, *inputs: Tensor) -> Type:
        return inputs[0].type

    def evaluate(self, *inputs: Array) -> Any:
        return _ufunc(self.combiner).accumulate(inputs[0], self.axis, inputs[0].dtype)

    def fold(self, *inputs: Tensor) -> Array | None:
        return super().fold(*inputs) if inputs[0].op.is_static else None


@dataclass(frozen=True)
class WindowReduce(Op):
    """There is a window for every axis. Padding counts as the combiner's identity."""

    combiner: str
    windows: tuple[Window, ...]

    def infer(self, *inputs: Tensor) -> Type:
        [x] = inputs
        return Type(x.dtype, tuple(w.count(size) for w, size in zip(self.windows, x.shape)))

    def evaluate(self, *inputs: Array) -> Any:
        [x] = inputs
        fill = dtypes.from_numpy(x.dtype).identity(self.combiner)
        if math.prod(w.size for w in self.windows) > _MOST_TAPS_IN_TURN:
            return self._evaluate_at_once(x, fill)
        elements = (tap for _, tap in array_taps(x, self.windows, fill))
        return np.asarray(fold_left(_ufunc(self.combiner), elements))

    def _evaluate_at_once(self, x: Array, fill: float) -> Array:
        windows, padded = self.windows, _padded(x, self.windows, fill)
        counts = static(w.count(length) for w, length in zip(windows, x.shape))
        steps = [w.stride * (n > 1) for w, n in zip(windows, counts)]
        steps += [w.dilation * (w.size > 1) for w in windows]
        strides = [step * stride for step, stride in zip(steps, padded.strides * 2)]
        view = as_strided(padded, (*counts, *(w.size for w in windows)), strides)
        return np.asarray(_ufunc(self.combiner).reduce(view, tuple(range(-x.ndim, 0)), x.dtype))

    def fold(self, *inputs: Tensor) -> Array | None:
        return super().fold(*inputs) if inputs[0].op.is_static else None


@dataclass(frozen=True)
class SortOrder(Op):
    """The positions of the first `count` elements along an axis once it is sorted.

    The sort is stable, and NaN is greater than any number. The axis is the last, unless they are few.
    """

    axis: int
    descending: bool
    count: Size

    def infer(self, *inputs: Tensor) -> Type:
        return Type(INT64, replaced(inputs[0].shape, self.axis, self.count))

    def evaluate(self, *inputs: Array) -> Array:
        x = inputs[0].swapaxes(self.axis, -1)
        if self.descending:
            order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(x, kind="stable")
        return np.asarray(order[..., : static([self.count])[0]], np.int64).swapaxes(self.axis, -1)

    def fold(self, *inputs: Tensor) -> Array | None:
        return super().fold(*inputs) if inputs[0].op.is_static else None


def _ufunc(combiner: str) -> Any:
    return SCALARS[combiner].numpy


def _padded(x: Array, windows: Sequence[Window], fill: float) -> Array:
    padding = Pad(tuple(w.before for w in windows), tuple(w.after for w in windows))
    count = math.prod(static(n + w.before + w.after for n, w in zip(x.shape, windows)))
    limit = max(MOST_COMPUTED_BYTES, MOST_GROWTH * x.nbytes)
    check_limit(count * x.itemsize, limit, "the number of bytes in a computed constant")
    return padding.evaluate(x, np.array(fill, x.dtype))


def array_taps(
    x: Array, windows: Sequence[Window], fill: float
) -> Iterable[tuple[tuple[int, ...], Array]]:
    """For each position within a window, the element there of every window."""
    padded = _padded(x, windows, fill)
    counts = static(w.count(length) for w, length in zip(windows, x.shape))
    for tap in itertools.product(*(range(w.size) for w in windows)):
        starts = (position * w.dilation for position, w in zip(tap, windows))
        key = (slice(s, s + n * w.stride, w.stride) for s, n, w in zip(starts, counts, windows))
        yield tap, padded[tuple(key)]


def checked_windows(windows: Iterable[Window]) -> tuple[Window, ...]:
    windows = tuple(windows)
    for window in windows:
        if min(window.size, window.stride, window.dilation) < 1:
            raise ValueError("kernel sizes, strides and dilations must be at least 1")
    check_limit(math.prod(w.size for w in windows), MOST_TAPS, "the size of a window")
    return windows


def _combinable(x: Tensor, combiner: str) -> Tensor:
    if x.dtype.kind not in SCALARS[combiner].kinds:
        raise TypeError(f"cannot apply {combiner} to {x.dtype}")
    return widen(x)


def reduce(
    x: Tensor, combiner: str, axes: Iterable[int] | None = None, keep: bool = True
) -> Tensor:
    """Over all axes, unless some are named."""
    axes = tuple(sorted(normal_axes(range(x.rank) if axes is None else axes, x.rank)))
    if needed := tuple(axis for axis in axes if x.shape[axis] != 1):
        wide, count = _combinable(x, combiner), product(x.shape[axis] for axis in needed)
        # One very long sum would lose its small terms, and be a task that cannot be stopped.
        is_long = isinstance(count, int) and count > _LONGEST_FOLD
        staged = reduce_in_stages(wide, combiner, needed) if is_long else None
        x = narrow(apply(Reduce(combiner, needed), wide) if staged is None else staged, x.dtype)
    return x if keep else squeeze(x, *axes)


def reduce_in_stages(x: Tensor, combiner: str, axes: tuple[int, ...]) -> Tensor | None:
    """Many short folds and then one of their results, unless it has one axis, of unknown length."""
    if len(axes) > 1:
        tails = (axes[start:] for start in reversed(range(1, len(axes))))
        long = (
            tail for tail in tails if estimate(product(x.shape[a] for a in tail)) >= _SHORTEST_STAGE
        )
        first = next(long, axes[:1])
        return reduce(reduce(x, combiner, first), combiner, set(axes) - set(first))
    [axis] = axes
    if not isinstance(count := x.shape[axis], int):
        return None
    run = 1 << count.bit_length() // 2 + 2
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    padding = replaced([0] * x.rank, axis, -count % run)
    x = pad(x, [0] * x.rank, padding, x.dtype.identity(combiner))
    x = apply(
        Reduce(combiner, (axis + 1,)), reshape(x, (*before, x.shape[axis] // run, run, *after))
    )
    return reshape(apply(Reduce(combiner, (axis,)), x), (*before, 1, *after))


def mean(x: Tensor, axes: Iterable[int] | None = None, keep: bool = True) -> Tensor:
    axes = normal_axes(range(x.rank) if axes is None else axes, x.rank)
    count = cast(sizes(product(x.shape[axis] for axis in axes)), x.dtype.arithmetic)
    return narrow(reduce(widen(x), "add", axes, keep) / count, x.dtype)


def arg_reduce(x: Tensor, combiner: str, axis: int, *, last: bool = False) -> Tensor:
    """The position of the first or last minimum or maximum, or NaN. The axis stays, as 1."""
    length = x.shape[normal_axis(axis, x.rank)]
    require(length >= 1, "an empty axis has no minimum or maximum")
    found = x.equals(reduce(x, combiner, [axis]))
    if x.dtype.is_float:
        found |= is_nan(x)
    candidates = where(found, positions(x.shape, axis), 0 if last else length - 1)
    return reduce(candidates, "maximum" if last else "minimum", [axis])


def accumulate(x: Tensor, combiner: str, axis: int) -> Tensor:
    op = Accumulate(combiner, normal_axis(axis, x.rank))
    return narrow(apply(op, _combinable(x, combiner)), x.dtype)


def window_reduce(x: Tensor, combiner: str, windows: Iterable[Window]) -> Tensor:
    op = WindowReduce(combiner, checked_windows(windows))
    if len(op.windows) != x.rank:
        raise ValueError(f"the window does not suit rank {x.rank}")
    for window, length in zip(op.windows, x.shape):
        padded = length + window.before + window.after
        require(padded >= 0, "the input {} is far smaller than the window", x.shape)
    return narrow(apply(op, _combinable(x, combiner)), x.dtype)


def sort_order(
    x: Tensor, axis: int = -1, *, descending: bool = False, count: Size | None = None
) -> Tensor:
    """The positions along `axis` that sort it, or the first `count` of them."""
    x, axis = _combinable(x, "maximum"), normal_axis(axis, x.rank)
    length = x.shape[axis]
    count = length if count is None else count
    for claim in count >= 0, count <= length:
        require(claim, "cannot take {} elements from an axis of length {}", count, length)
    require(
        length <= MOST_SORTED, f"cannot sort {{}} elements, as the limit is {MOST_SORTED:,}", length
    )
    if count in _FEW_SORTED and product(x.shape[axis + 1 :]) not in range(4):
        return apply(SortOrder(axis, descending, count), x)
    return move_axis(
        apply(SortOrder(x.rank - 1, descending, count), move_axis(x, axis, -1)), -1, axis
    )
