"""Derivatives of convolutions and pools. Each gathers, since scattering is serial and scalar."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

import onnxjit.graph as g
from onnxjit.core.layout import Window
from onnxjit.core.sizes import product, provably
from onnxjit.graph import Tensor
from onnxjit.graph.sliding import added_up, taps


@dataclass(frozen=True)
class FilterGradient(g.Composite):
    """Of a `Convolution`, from its input and the gradient of its result."""

    windows: tuple[Window, ...]
    groups: int

    def infer(self, *inputs: Tensor) -> g.Type:
        x, d = inputs
        sizes = (window.size for window in self.windows)
        return g.Type(x.dtype, (*sizes, x.shape[-1] // self.groups, d.shape[-1]))

    def body(self, *inputs: Tensor) -> Tensor:
        x, d = inputs
        *window, depth, outputs = shape = self.infer(x, d).shape
        elements, groups = taps(x, [Window(), *self.windows, Window()], 0), self.groups
        if (depth, outputs) == (1, groups):
            return g.reshape(g.reduce(elements * d, "add", range(x.rank, 2 * x.rank - 1)), shape)
        count, pixels = product(window), product(d.shape[:-1])
        left = g.transpose(g.reshape(elements, [count, pixels, groups, depth]), [2, 0, 3, 1])
        right = g.move_axis(g.reshape(d, [pixels, groups, outputs // groups]), 1, 0)
        result = g.reshape(left, [groups, count * depth, pixels]) @ right
        return g.reshape(g.move_axis(result, 0, 1), shape)


def pooled_back(op: g.WindowReduce, x: Tensor, y: Tensor, d: Tensor) -> Tensor:
    """Among equal extremes of a window, the first takes the gradient."""
    elements, axes = taps(x, op.windows, x.dtype.identity(op.combiner)), range(x.rank)
    if op.combiner == "multiply":
        raise NotImplementedError("there is no derivative for a product over windows")
    if op.combiner != "add":
        count = math.prod(window.size for window in op.windows)
        numbers = g.constant(np.arange(count), x.dtype)
        numbers = g.reshape(numbers, elements.shape[: x.rank] + (1,) * x.rank)
        first = g.reduce(g.where(elements.equals(y), numbers, count), "minimum", axes)
        d = g.where(numbers.equals(first), d, 0)
    return added_up(g.broadcast_to(d, elements.shape), op.windows, x.shape)


def outer_products(x: Tensor, d: Tensor) -> Tensor:
    """Their sum over all rows: a matrix is the filter of a convolution with no spatial axes."""
    return g.apply(FilterGradient((), 1), g.as_matrix(x, -1), g.as_matrix(d, -1))


def convolved_back(op: g.Convolution, x: Tensor, filters: Tensor, d: Tensor) -> Tensor:
    """The gradient of the input."""
    *window, depth, outputs = filters.shape
    groups = op.groups
    if (depth, outputs) == (1, groups) and any(w.stride > 1 for w in op.windows):
        terms = g.reshape(filters, [1, *window, *[1] * x.rank, outputs]) * d
        return added_up(terms, [Window(), *op.windows, Window()], x.shape)
    turned = g.move_axis(g.reshape(filters, [*window, depth, groups, outputs // groups]), -1, -3)
    turned = g.reshape(g.swap_last(turned), [*window, outputs // groups, x.shape[-1]])
    if all(w.stride == 1 for w in op.windows):  # reversal is a view, and so fuses into packing
        full = [
            replace(w, before=w.span - 1 - w.before, after=w.span - 1 - w.after) for w in op.windows
        ]
        if all(provably(n >= 0) for w in full for n in (w.before, w.after)):
            return g.convolve(d, turned[(slice(None, None, -1),) * len(full)], full, groups)
    cropping = [
        replace(w, after=(count - 1) * w.stride + w.span - w.before - length)
        for w, count, length in zip(op.windows, d.shape[1:], x.shape[1:])
    ]
    return g.convolve_transposed(d, turned, cropping, groups)
