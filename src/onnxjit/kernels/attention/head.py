"""One attention problem: the operands at one index of their leading axes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import DType
from onnxjit.core.sizes import Index, Size
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Sink, Source
from onnxjit.kernels.rows import exponentiate, store_with_peak


@dataclass(frozen=True)
class Scoring:
    adjust: Callable[[Index, Value, Lanes], Value]
    """Scales, biases and masks a vector of scores."""
    may_mask: bool
    """Whether `adjust` depends on the key, and only ever rises or only falls with the score."""
    zero_masked: bool


@dataclass(frozen=True)
class Head:
    index: Index
    sink: Sink
    queries: Source
    keys: Source
    values: Source
    scoring: Scoring

    @property
    def length(self) -> Size:
        return self.keys.shape[-2]

    @property
    def dtype(self) -> DType:
        return self.sink.dtype

    def adjusted(self, query: Size, key: Size, scores: Value, lanes: Lanes) -> Value:
        return self.scoring.adjust((*self.index, query, key), scores, lanes)

    def adjust_row(self, query: Size, scores: Pointer, length: Size) -> Value:
        """Adjust a row of scores in place, and return the highest."""

        def adjusted(key: Size, lanes: Lanes) -> Value:
            return self.adjusted(query, key, (scores + key).load(lanes.width), lanes)

        return store_with_peak(scores, length, adjusted, dsl.target().lanes(self.dtype))

    def weigh_row(self, scores: Pointer, length: Size, peak: Value) -> Value:
        """Turn adjusted scores into weights, and return the factor that normalises them."""
        total = exponentiate(scores, length, peak, dsl.target().lanes(self.dtype))
        if not self.scoring.zero_masked:
            return dsl.select(total.equals(0), 0, 1 / total)  # zero if there are no keys
        with dsl.when(dsl.is_nan(total)):
            for key in dsl.loop(length):
                scores[key] = 0
        return dsl.select(total > 0, 1 / total, 0)
