"""Logarithms of sums of exponentials along the last axis."""

from __future__ import annotations

import math

from onnxjit import dsl
from onnxjit.core.sizes import product, round_up
from onnxjit.dsl import Value
from onnxjit.kernels.access import Memory, Sink, Source, fitting_width, vectors
from onnxjit.kernels.work import Work


def log_softmax(work: Work, sink: Sink, source: Source) -> None:
    *outer, length = source.shape
    dtype = source.dtype
    width = fitting_width(length, dsl.target().lanes(dtype))
    row = work.scratch(dtype, round_up(length, width))
    for index in work.grid(outer, product(outer) * (length + 60)):
        top = dsl.Variable(dsl.constant(-math.inf, dtype, width))
        for column, lanes in vectors(length, width):
            value = lanes.only(source.load((*index, column), lanes), -math.inf)
            (row + column).store(value)
            top.value = dsl.select(value > top.value, value, top.value)  # a NaN reaches the sum
        peak = dsl.fold_lanes(top.value, dsl.maximum)
        rest, ties = (dsl.Variable(dsl.constant(0, dtype, width)) for _ in range(2))
        for start in dsl.loop(length, step=width):
            shifted = (row + start).load(width) - peak
            rest.value += dsl.select(shifted.equals(0), 0, dsl.maths.exp_for_weights(shifted))
            ties.value += dsl.select(shifted.equals(0), shifted.like(1), 0)
        others, peaks = (dsl.fold_lanes(x.value, Value.__add__) for x in (rest, ties))
        logarithm = dsl.maths.log1p(others + (peaks - 1))
        for column, lanes in vectors(length, width):
            sink.store((*index, column), (row + column).load(width) - peak - logarithm, lanes)


def accumulate_linearly(work: Work, sink: Sink, factors: Memory, terms: Memory) -> None:
    *outer, length = terms.shape
    for index in work.grid(outer, product(outer) * 4 * (length + 1)):
        total = dsl.Variable(dsl.constant(0, terms.base.dtype))
        for column in dsl.loop(length):
            here = (*index, column)
            factor, term = (x.base[x.offset(here)] for x in (factors, terms))
            total.value = total.value * factor + term
            sink.store(here, total.value)
