"""Softmax and normalisation along the last axis. Each row is read once and then stays in cache."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import DType
from onnxjit.core.sizes import Expression, Index, Size, ceil_divide, product, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Sink, Source, vectors
from onnxjit.kernels.reduction import chained_width
from onnxjit.kernels.work import Work


def store_with_peak(
    row: Pointer, length: Size, load: Callable[[Expression, Lanes], Value], width: int
) -> Value:
    """Fill a row, in whole vectors padded with minus infinity, and return its greatest number."""
    top = dsl.Variable(dsl.constant(-math.inf, row.dtype, width))
    for column, lanes in vectors(length, width):
        value = lanes.only(load(column, lanes), -math.inf)
        (row + column).store(value)
        top.value = dsl.select(value > top.value, value, top.value)  # a NaN reaches the sum anyway
    return dsl.fold_lanes(top.value, lambda a, b: dsl.select(a > b, a, b))


def exponentiate(row: Pointer, length: Size, peak: Value, width: int) -> Value:
    """Replace each x of such a row by exp(x - peak), and return the sum."""
    total = dsl.Variable(dsl.constant(0, row.dtype, width))
    for start in dsl.loop(length, step=width):
        power = dsl.maths.exp_for_weights((row + start).load(width) - peak)
        (row + start).store(power)
        total.value += power
    return dsl.fold_lanes(total.value, Value.__add__)


def _width_for(length: Size, dtype: DType) -> int:
    return min(chained_width(length, dtype), 2 * dsl.target().lanes(dtype))


def _load_column(source: Source, row: Index, column: Size, lanes: Lanes) -> Value:
    return source.load((*row, column), lanes)


def softmax(work: Work, sink: Sink, source: Source) -> None:
    *outer, length = source.shape
    width = _width_for(length, source.dtype)
    row = work.scratch(source.dtype, round_up(length, width))
    for index in work.grid(outer, product(outer) * (length + 40)):
        peak = store_with_peak(row, length, partial(_load_column, source, index), width)
        scale = 1 / exponentiate(row, length, peak, width)
        for column, lanes in vectors(length, width):
            sink.store((*index, column), (row + column).load(width) * scale, lanes)


def log_softmax(work: Work, sink: Sink, source: Source) -> None:
    """The peaks' own ones stay out of the sum, where they would round the small terms away."""
    *outer, length = source.shape
    dtype, width = source.dtype, _width_for(length, source.dtype)
    row = work.scratch(dtype, round_up(length, width))
    for index in work.grid(outer, product(outer) * (length + 60)):
        peak = store_with_peak(row, length, partial(_load_column, source, index), width)
        rest, ties = (dsl.Variable(dsl.constant(0, dtype, width)) for _ in range(2))
        for start in dsl.loop(length, step=width):
            shifted = (row + start).load(width) - peak
            is_peak = shifted.equals(0)
            rest.value += dsl.select(is_peak, 0, dsl.maths.exp_for_weights(shifted))
            ties.value = dsl.select(is_peak, ties.value + 1, ties.value)
        others, peaks = (dsl.fold_lanes(x.value, Value.__add__) for x in (rest, ties))
        logarithm = dsl.maths.log1p(others + (peaks - 1))
        for column, lanes in vectors(length, width):
            sink.store((*index, column), (row + column).load(width) - peak - logarithm, lanes)


def normalize(work: Work, sink: Sink, source: Source, epsilon: float, centre: bool) -> None:
    """The variance is taken about the mean, in a second pass, so that a large mean costs nothing."""
    *outer, length = source.shape
    dtype = source.dtype
    width = _width_for(length, dtype)
    row, count = work.scratch(dtype, round_up(length, width)), dsl.cast(dsl.value_of(length), dtype)
    for index in work.grid(outer, product(outer) * (ceil_divide(length, 4) + 40)):
        total = dsl.Variable(dsl.constant(0, dtype, width))
        for column, lanes in vectors(length, width):
            value = lanes.only(source.load((*index, column), lanes), 0)
            (row + column).store(value)
            total.value += value if centre else value * value
        mean = square = dsl.fold_lanes(total.value, Value.__add__) / count
        if centre:
            total.value = total.value.like(0)
            for column, lanes in vectors(length, width):
                deviation = lanes.only((row + column).load(width) - mean, 0)
                total.value += deviation * deviation
            square = dsl.fold_lanes(total.value, Value.__add__) / count
        scale = 1 / dsl.maths.sqrt(square + epsilon)
        for column, lanes in vectors(length, width):
            value = (row + column).load(width)
            sink.store((*index, column), (value - mean if centre else value) * scale, lanes)
