"""Reductions and running totals over axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT64, INT64
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.shapes import given_axes

Reduction = Callable[[Tensor, Sequence[int]], Tensor]
"""It keeps the axes."""


def _in_floats(reduction: Reduction) -> Reduction:
    def of_any_type(x: Tensor, axes: Sequence[int]) -> Tensor:
        if x.dtype.is_float:
            return reduction(x, axes)
        return g.cast(reduction(g.cast(x, FLOAT64), axes), x.dtype)

    return of_any_type


def _mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.dtype.is_integer and x.dtype.bits < 64:  # the sum may not fit where the mean does
        return g.cast(g.mean(g.cast(x, INT64), axes), x.dtype)
    return g.mean(x, axes)


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = g.reduce(x, "maximum", axes)
    shift = g.where(abs(peak) < math.inf, peak, 0)
    return g.log(g.reduce(g.exp(x - shift), "add", axes)) + shift


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": lambda x, axes: g.reduce(x, "add", axes),
    "ReduceProd": lambda x, axes: g.reduce(x, "multiply", axes),
    "ReduceMin": lambda x, axes: g.reduce(x, "minimum", axes),
    "ReduceMax": lambda x, axes: g.reduce(x, "maximum", axes),
    "ReduceMean": _mean,
    "ReduceL1": lambda x, axes: g.reduce(abs(x), "add", axes),
    "ReduceL2": _in_floats(lambda x, axes: g.sqrt(g.reduce(x * x, "add", axes))),
    "ReduceLogSum": _in_floats(lambda x, axes: g.log(g.reduce(x, "add", axes))),
    "ReduceLogSumExp": _in_floats(_log_sum_exp),
    "ReduceSumSquare": lambda x, axes: g.reduce(x * x, "add", axes),
}


def _define(name: str, reduction: Reduction) -> None:
    @operator(name)
    def reduce(
        x: Tensor,
        given: Tensor | None = None,
        *,
        keepdims: int,
        axes: Sequence[int] | None = None,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        axes = given_axes(given, axes) or range(0 if noop_with_empty_axes else x.rank)
        axes = sorted({g.normal_axis(axis, x.rank) for axis in axes})
        result = reduction(x, axes)
        return result if keepdims else g.squeeze(result, *axes)


for _entry in _REDUCTIONS.items():
    _define(*_entry)


def _define_running(name: str, combiner: str) -> None:
    @operator(name)
    def accumulate(x: Tensor, given: Tensor, *, exclusive: int, reverse: int) -> Tensor:
        axis, step = g.normal_axis(g.fix(g.size_of(given)), x.rank), -1 if reverse else 1
        x = g.slice_axis(x, axis, step=step)
        x = g.delay(x, axis, x.dtype.identity(combiner)) if exclusive else x
        return g.slice_axis(g.accumulate(x, combiner, axis), axis, step=step)


_define_running("CumSum", "add")
_define_running("CumProd", "multiply")


@operator("LogCumSumExp")
def log_cumulative_sum_exp(x: Tensor, *, axis: int) -> Tensor:
    return g.log_cumulative_sum_exp(x, axis)
