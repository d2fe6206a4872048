"""Windows as views: a tensor seen through them, and their taps added back to where they lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import Array
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Index, Shape, maximum
from onnxjit.graph import Tensor


@dataclass(frozen=True)
class Sliding(g.View):
    """A view through a window on each axis. The windows' padding has been made explicit."""

    windows: tuple[Window, ...]
    shape: Shape

    def key(self, index: Sequence[Any]) -> list[Any]:
        """`source`, on sizes, arrays or tensors."""
        raise NotImplementedError

    def infer(self, *inputs: Tensor) -> g.Type:
        return g.Type(inputs[0].dtype, self.shape)

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0][tuple(self.key(np.indices(g.static(self.shape), sparse=True)))])

    def source(self, index: Index, input_shape: Shape) -> Index:
        return tuple(self.key(index))


@dataclass(frozen=True)
class Taps(Sliding):
    """[*tap, *window]: the elements of every window."""

    def key(self, index: Sequence[Any]) -> list[Any]:
        return [w.source(i, t) for w, t, i in zip(self.windows, index, index[len(self.windows) :])]


@dataclass(frozen=True)
class Overlaps(Sliding):
    """[*overlap, *position] of [*tap, *window]: each window's tap that falls on a position."""

    def key(self, index: Sequence[Any]) -> list[Any]:
        triples = list(zip(self.windows, index, index[len(self.windows) :]))
        return [
            *(n * w.stride + (i + w.before) % w.stride for w, n, i in triples),
            *((i + w.before) // w.stride - n for w, n, i in triples),
        ]


def taps(x: Tensor, windows: Sequence[Window], fill: float) -> Tensor:
    """[*tap, *window], with a window for every axis."""
    shape = *(w.size for w in windows), *(w.count(n) for w, n in zip(windows, x.shape))
    padded = g.pad(x, (w.before for w in windows), (w.after for w in windows), fill)
    if padded is not x and (windows[-1].before, windows[-1].after) != (0, 0):
        padded = g.copy(padded)  # or every tap would need a mask of its own
    return g.apply(Taps(tuple(replace(w, before=0, after=0) for w in windows), shape), padded)


def added_up(terms: Tensor, windows: Sequence[Window], shape: Shape) -> Tensor:
    """The transpose of `taps`: each term is added to the position that its tap reads."""
    rank, overlaps = len(windows), [-(-w.span // w.stride) for w in windows]
    before, after, shifted = [], [], []
    for axis, (w, overlap, length) in enumerate(zip(windows, overlaps, shape)):
        terms = _spread(terms, axis, w.dilation, overlap * w.stride)
        before.append(maximum(overlap - 1 - w.before // w.stride, 0))
        after.append(maximum((length - 1 + w.before) // w.stride + 1 - terms.shape[rank + axis], 0))
        shifted.append(replace(w, before=w.before + before[-1] * w.stride))
    padded = g.pad(terms, [0] * rank + before, [0] * rank + after)
    view = g.apply(Overlaps(tuple(shifted), (*overlaps, *shape)), padded)
    return g.reduce(view, "add", range(rank), keep=False)


def _spread(x: Tensor, axis: int, spacing: int, length: int) -> Tensor:
    """Put an axis's entries `spacing` apart, among zeros, in an axis of the given length."""

    def extend(x: Tensor, axis: int, length: int) -> Tensor:
        return g.pad(x, [0] * x.rank, g.replaced([0] * x.rank, axis, length - x.shape[axis]))

    spaced = extend(g.expand_dims(x, axis + 1), axis + 1, spacing)
    merged = g.reshape(spaced, g.replaced(x.shape, axis, x.shape[axis] * spacing))
    return extend(merged, axis, length)
