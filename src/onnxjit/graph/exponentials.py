"""Logarithms of sums of exponentials, which neither overflow nor lose their small terms."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.graph.arrays import move_axis
from onnxjit.graph.folds import accumulate, reduce
from onnxjit.graph.ir import Op, Tensor, Type, apply
from onnxjit.graph.maps import cast, exp, log, log1p, narrow, where, widen
from onnxjit.graph.movement import delay, normal_axis


@dataclass(frozen=True)
class LogSoftmax(Op):
    """Along the last axis."""

    def infer(self, *inputs: Tensor) -> Type:
        return inputs[0].type

    def evaluate(self, *inputs: Array) -> Array:
        shifted = inputs[0] - inputs[0].max(-1, keepdims=True, initial=-math.inf)
        total = np.logaddexp.reduce(shifted.astype(np.float64), -1, keepdims=True)
        return np.asarray(shifted - total, shifted.dtype)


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


def _spelled_out(x: Tensor, axis: int) -> Tensor:
    shifted = x - reduce(x, "maximum", [axis])
    is_peak = shifted.equals(0)
    peaks = reduce(cast(is_peak, x.dtype), "add", [axis])
    return shifted - log1p(reduce(where(is_peak, 0, exp(shifted)), "add", [axis]) + (peaks - 1))


def log_softmax(x: Tensor, axis: int) -> Tensor:
    wide, is_last = widen(x), normal_axis(axis, x.rank) == x.rank - 1
    return narrow(apply(LogSoftmax(), wide) if is_last else _spelled_out(wide, axis), x.dtype)


def log_cumulative_sum_exp(x: Tensor, axis: int) -> Tensor:
    """Each total is kept relative to the greatest element so far."""
    rows = move_axis(widen(x), axis, -1)
    peaks = accumulate(rows, "maximum", -1)
    finite = abs(peaks) < math.inf
    factors, terms = (where(finite, exp(y - peaks), 0) for y in (delay(peaks, -1, -math.inf), rows))
    result = where(finite, log(apply(LinearScan(), factors, terms)) + peaks, peaks)
    return narrow(move_axis(result, -1, axis), x.dtype)
