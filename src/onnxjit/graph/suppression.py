"""Greedy choice among overlapping boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxjit.core.dtypes import INT64, Array
from onnxjit.core.sizes import Size
from onnxjit.graph.ir import Op, Tensor, Type, static


@dataclass(frozen=True)
class Suppress(Op):
    """For each class, up to `count` boxes, best first and then -1.

    Inputs: scores [batch, class, box], the boxes' low and high corners [batch, box, 2], the
    greatest intersection over union that two chosen boxes may have, and optionally a number that
    a score must exceed.
    """

    count: Size

    def infer(self, *inputs: Tensor) -> Type:
        return Type(INT64, (*inputs[0].shape[:2], self.count))

    def evaluate(self, *inputs: Array) -> Array:
        scores, lows, highs, overlap, *threshold = inputs
        result = np.full((*scores.shape[:2], *static([self.count])), -1, np.int64)
        for index in np.ndindex(scores.shape[:2]):
            low, high, row = lows[index[0]], highs[index[0]], scores[index]
            areas, rest = (high - low).prod(-1), np.argsort(-row, kind="stable")
            rest = rest[row[rest] > threshold[0]] if threshold else rest
            for place in range(result.shape[2]):
                if not rest.size:
                    break
                best, rest = rest[0], rest[1:]
                result[index][place] = best
                sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
                shared = sides.prod(-1)
                ratio = shared / (areas[best] + areas[rest] - shared)
                rest = rest[~((sides > 0).all(-1) & (ratio > overlap))]
        return result
