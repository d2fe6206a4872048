"""Cutting tensors up and putting them together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import onnxjit.graph as g
from onnxjit.core.sizes import Size, ceil_divide, minimum
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator


@operator("Concat")
def concat(*pieces: Tensor, axis: int = 1) -> Tensor:
    return g.concat(pieces, axis)


@operator("Split")
def split(
    x: Tensor,
    given: Tensor | None = None,
    *,
    outputs: int,
    axis: int = 0,
    split: Sequence[Size] | None = None,
    num_outputs: int | None = None,
) -> list[Tensor]:
    if given is not None:
        split = g.lengths_of(given)
    if not split:
        length = x.shape[g.normal_axis(axis, x.rank)]
        if num_outputs is None:
            split = [length // outputs] * outputs
        else:
            most = ceil_divide(length, outputs)
            edges = [*(minimum(n * most, length) for n in range(outputs)), length]
            split = [end - start for start, end in pairwise(edges)]
    return g.split(x, split, axis)


def _slice(
    x: Tensor,
    starts: Sequence[Size],
    ends: Sequence[Size],
    axes: Sequence[int] | None,
    steps: Sequence[Size] | None,
) -> Tensor:
    axes = g.normal_axes(range(len(starts)) if axes is None else axes, x.rank)
    steps = [1] * len(starts) if steps is None else steps
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ValueError("its starts, ends, axes and steps differ in number")
    for axis, start, end, step in zip(axes, starts, ends, steps):
        x = g.slice_axis(x, axis, start, end, step)
    return x


@operator("Slice", since=10)
def slice_(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    listed = None if axes is None else g.integers_of(axes)
    strides = None if steps is None else g.sizes_of(steps)
    return _slice(x, g.sizes_of(starts), g.sizes_of(ends), listed, strides)


@operator("Slice")
def slice_by_attributes(
    x: Tensor, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> Tensor:
    return _slice(x, starts, ends, axes, None)
