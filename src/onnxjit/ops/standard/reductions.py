"""Reductions over axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.shapes import given_axes

Reduction = Callable[[Tensor, Sequence[int]], Tensor]
"""It keeps the axes."""

_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": lambda x, axes: g.reduce(x, "add", axes),
    "ReduceProd": lambda x, axes: g.reduce(x, "multiply", axes),
    "ReduceMin": lambda x, axes: g.reduce(x, "minimum", axes),
    "ReduceMax": lambda x, axes: g.reduce(x, "maximum", axes),
    "ReduceMean": g.mean,
    "ReduceL1": lambda x, axes: g.reduce(abs(x), "add", axes),
    "ReduceL2": lambda x, axes: g.sqrt(g.reduce(x * x, "add", axes)),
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
