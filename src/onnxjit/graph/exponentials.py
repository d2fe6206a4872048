"""Logarithms of sums of exponentials, which neither overflow nor lose their small terms."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.graph.arrays import move_axis
from onnxjit.graph.composites import Composite
from onnxjit.graph.folds import accumulate, reduce
from onnxjit.graph.ir import Op, Tensor, Type, apply
from onnxjit.graph.maps import cast, exp, log, log1p, narrow, where, widen
from onnxjit.graph.movement import delay, normal_axis


@dataclass(frozen=True)
class LogSoftmax(Composite):
    axis: int

    def body(self, *inputs: Tensor) -> Tensor:
        """The peak's own 1 stays out of the sum, where it would round the small terms away."""
        [x], axes = inputs, [self.axis]
        shifted = x - reduce(x, "maximum", axes)
        is_peak = shifted.equals(0)
        ties = reduce(cast(is_peak, x.dtype), "add", axes) - 1
        return shifted - log1p(reduce(where(is_peak, 0, exp(shifted)), "add", axes) + ties)


@dataclass(frozen=True)
class LinearScan(Op):
    """Along the last axis, y[n] = factors[n] * y[n - 1] + terms[n], starting from zero."""

    def infer(self, *inputs: Tensor) -> Type:
        return inputs[1].type

    def evaluate(self, *inputs: Array) -> Array:
        factors, result = inputs[0], np.array(inputs[1])
        for n in range(1, result.shape[-1]):
            result[..., n] += factors[..., n] * result[..., n - 1]
        return result


def log_softmax(x: Tensor, axis: int) -> Tensor:
    return narrow(apply(LogSoftmax(normal_axis(axis, x.rank)), widen(x)), x.dtype)


def log_cumulative_sum_exp(x: Tensor, axis: int) -> Tensor:
    """Each total is kept relative to the greatest element so far."""
    rows = move_axis(widen(x), axis, -1)
    peaks = accumulate(rows, "maximum", -1)
    finite = abs(peaks) < math.inf
    factors, terms = (where(finite, exp(y - peaks), 0) for y in (delay(peaks, -1, -math.inf), rows))
    result = where(finite, log(apply(LinearScan(), factors, terms)) + peaks, peaks)
    return narrow(move_axis(result, -1, axis), x.dtype)
