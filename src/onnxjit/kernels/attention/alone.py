"""One query, as in decoding. It reads the keys and values once, where they lie."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.sizes import Size, minimum, round_up
from onnxjit.dsl import Value
from onnxjit.kernels.access import vectors
from onnxjit.kernels.attention.head import Head
from onnxjit.kernels.work import Work


def attend_alone(work: Work, head: Head, query: Size) -> None:
    dtype, depth, features = head.dtype, head.keys.shape[-1], head.values.shape[-1]
    width = dsl.target().lanes(dtype)
    row, scores = (work.scratch(dtype, round_up(count, width)) for count in (depth, head.length))
    for feature, lanes in vectors(depth, width):
        lanes.store(row, feature, head.queries.load((*head.index, query, feature), lanes))
    partial = dsl.local(dtype, width * width)
    for first in dsl.loop(head.length, step=width):
        for offset in dsl.loop(minimum(head.length - first, width)):
            key = dsl.let(first + offset, head.length)
            total = dsl.Variable(dsl.constant(0, dtype, width))
            for feature, lanes in vectors(depth, _whole_row(depth, width)):
                terms = lanes.load(row, feature) * head.keys.load(
                    (*head.index, key, feature), lanes
                )
                total.value += dsl.fold_lanes(lanes.only(terms, 0), Value.__add__, width)
            (partial + offset * width).store(total.value)
        (scores + first).store(
            dsl.lane_sums([(partial + n * width).load(width) for n in range(width)])
        )
    scale = head.weigh_row(scores, head.length, head.adjust_row(query, scores, head.length))
    for feature, lanes in vectors(features, _whole_row(features, width)):
        total = dsl.Variable(dsl.constant(0, dtype, lanes.width))
        for key in dsl.loop(head.length):
            value = head.values.load((*head.index, key, feature), lanes)
            total.value = dsl.multiply_add(scores[key], value, total.value)
        head.sink.store((*head.index, query, feature), total.value * scale, lanes)


def _whole_row(features: Size, width: int) -> int:
    """A width of several registers, where that divides the features."""
    return next((n * width for n in (8, 4, 2) if features % (n * width) == 0), width)
