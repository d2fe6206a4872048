"""Attention without the matrix of scores: only a few of its rows exist at a time.

Many queries make two matrix products against keys and values that are packed once for each task.
A lone query, as in decoding, reads the keys and values where they lie.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import (
    Expression,
    Index,
    Size,
    ceil_divide,
    maximum,
    minimum,
    product,
    round_up,
)
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Sink, Source, fitting_width, vectors
from onnxjit.kernels.fill import turned
from onnxjit.kernels.rows import exponentiate
from onnxjit.kernels.tile import Tiling, multiply_tile
from onnxjit.kernels.work import THREADS, Work

MOST_FEATURES = 512
_FEW_QUERIES = 3
_BLOCK_QUERIES = 264

Adjust = Callable[[Index, Value, Lanes], Value]


@dataclass(frozen=True)
class _Head:
    """One attention problem: the operands at one index of their leading axes."""

    index: Index
    sink: Sink
    queries: Source
    keys: Source
    values: Source
    adjust: Adjust
    zero_masked: bool

    @property
    def length(self) -> Size:
        return self.keys.shape[-2]

    def copy_row(self, source: Source, row: Size, target: Pointer) -> None:
        features = source.shape[-1]
        for feature, lanes in vectors(
            features, fitting_width(features, dsl.target().lanes(source.dtype))
        ):
            lanes.store(target, feature, source.load((*self.index, row, feature), lanes))

    def weigh(self, query: Size, scores: Pointer) -> Value:
        """Turn a row of scores into weights, and return the factor that normalises them."""

        def adjusted(key: Expression, lanes: Lanes) -> Value:
            return self.adjust((*self.index, query, key), (scores + key).load(lanes.width), lanes)

        total = exponentiate(scores, self.length, adjusted)
        if self.zero_masked:
            with dsl.when(dsl.is_nan(total)):
                for key in dsl.loop(self.length):
                    scores[key] = 0
            return dsl.select(total > 0, 1 / total, 0)
        return dsl.select(
            total.equals(0), 0, 1 / total
        )  # a sum of zero means that there are no keys


def attend(
    work: Work,
    sink: Sink,
    queries: Source,
    keys: Source,
    values: Source,
    adjust: Adjust,
    zero_masked: bool,
) -> None:
    """The numbers of features are static, and at most `MOST_FEATURES`."""
    *heads, count, depth = queries.shape
    length, features = values.shape[-2:]
    by_keys = Tiling.of(dsl.target(), sink.dtype, length)
    by_features = Tiling.of(dsl.target(), sink.dtype, features)
    height = min(by_keys.rows, by_features.rows)
    tilings = [Tiling(t.dtype, height, t.vectors, t.lanes) for t in (by_keys, by_features)]
    tiles = ceil_divide(count, height)
    for_threads = minimum(ceil_divide(3 * THREADS - 2, product(heads)), ceil_divide(tiles, 4))
    block = ceil_divide(tiles, maximum(ceil_divide(count, _BLOCK_QUERIES), for_threads)) * height
    cycles = product(heads) * (count + 8) * length * (depth + features + 32) // 32
    for *index, part in work.grid([*heads, ceil_divide(count, block)], cycles):
        head = _Head(tuple(index), sink, queries, keys, values, adjust, zero_masked)
        with dsl.when(count <= _FEW_QUERIES):
            for query in dsl.loop(count):
                _attend_alone(work, head, query)
        with dsl.when(count > _FEW_QUERIES):
            first = dsl.let(part * block, count)
            _attend_in_tiles(work, head, first, minimum(count - first, block), *tilings)


def _attend_alone(work: Work, head: _Head, query: Size) -> None:
    dtype, depth, features = head.sink.dtype, head.keys.shape[-1], head.values.shape[-1]
    width = dsl.target().lanes(dtype)
    row, scores = (
        work.scratch(dtype, round_up(depth, width)),
        work.scratch(dtype, round_up(head.length, width)),
    )
    head.copy_row(head.queries, query, row)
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
    scale = head.weigh(query, scores)
    for feature, lanes in vectors(features, _whole_row(features, width)):
        total = dsl.Variable(dsl.constant(0, dtype, lanes.width))
        for key in dsl.loop(head.length):
            value = head.values.load((*head.index, key, feature), lanes)
            total.value = dsl.multiply_add(scores[key], value, total.value)
        head.sink.store((*head.index, query, feature), total.value * scale, lanes)


def _whole_row(features: Size, width: int) -> int:
    """A width of several registers, where that divides the features."""
    return next((n * width for n in (8, 4, 2) if features % (n * width) == 0), width)


def _attend_in_tiles(
    work: Work, head: _Head, first: Size, count: Size, by_keys: Tiling, by_features: Tiling
) -> None:
    dtype, depth, features = head.sink.dtype, head.keys.shape[-1], head.values.shape[-1]
    length, height, all_queries = head.length, by_keys.rows, head.queries.shape[-2]
    stride = (
        round_up(length, by_keys.columns) + by_keys.lanes
    )  # the extra spreads rows over the cache
    key_panels, value_panels = (
        _pack_keys(work, head, by_keys),
        _pack_values(work, head, by_features),
    )
    rows, scores = work.scratch(dtype, height * depth), work.scratch(dtype, height * stride)
    sums, scales = dsl.local(dtype, height * by_features.columns), dsl.local(dtype, height)
    row_table, score_table = (
        _table([rows + n * depth for n in range(height)]),
        _table([scores + n * stride for n in range(height)]),
    )
    depth_run, length_run = _table([0, depth]), _table([0, length])
    for top in dsl.loop(count, step=height):

        def query_at(row: Size, top: Size = top) -> Size:
            return dsl.let(first + minimum(top + row, count - 1), all_queries)

        live = minimum(count - top, height)
        for row in dsl.loop(height):
            head.copy_row(head.queries, query_at(row), rows + row * depth)
        for key in dsl.loop(length, step=by_keys.columns):
            panel, result = key_panels + key * depth, (scores + key, stride)
            multiply_tile(
                by_keys,
                all_queries,
                first + top,
                rows=row_table,
                runs=(depth_run, 1),
                panel=panel,
                sums=result,
            )
        for row in dsl.loop(live):
            scales[row] = head.weigh(query_at(row), scores + row * stride)
        for start in dsl.loop(features, step=by_features.columns):
            panel, result = value_panels + start * length, (sums, by_features.columns)
            multiply_tile(
                by_features,
                all_queries,
                first + top,
                rows=score_table,
                runs=(length_run, 1),
                panel=panel,
                sums=result,
            )
            for row in dsl.loop(live):
                for feature, lanes in by_features.across_panel(start, features):
                    value = (sums + (row * by_features.columns + feature - start)).load(lanes.width)
                    head.sink.store(
                        (*head.index, query_at(row), feature), value * scales[row], lanes
                    )


def _table(entries: list[Pointer] | list[Size]) -> Pointer:
    table = dsl.local(INT64, len(entries))
    for position, entry in enumerate(entries):
        table[position] = entry.integer if isinstance(entry, Pointer) else dsl.value_of(entry)
    return table


def _pack_keys(work: Work, head: _Head, tiling: Tiling) -> Pointer:
    depth, side, columns = head.keys.shape[-1], tiling.lanes, tiling.columns
    panels = work.scratch(tiling.dtype, round_up(head.length, columns) * depth)
    for first in dsl.loop(round_up(head.length, columns), step=side):
        for feature, lanes in vectors(depth, side):

            def load(
                row: Size, first: Size = first, feature: Size = feature, lanes: Lanes = lanes
            ) -> Value:
                key = dsl.let(minimum(first + row, head.length - 1), head.length)
                return head.keys.load((*head.index, key, feature), lanes)

            square = turned(tiling.dtype, side, side, load)
            target = panels + (
                first // columns * columns * depth + first % columns + feature * columns
            )
            for row in dsl.loop(side if lanes.count is None else lanes.count):
                (target + row * columns).store((square + row * side).load(side))
    return panels


def _pack_values(work: Work, head: _Head, tiling: Tiling) -> Pointer:
    features, columns = head.values.shape[-1], tiling.columns
    panels = work.scratch(tiling.dtype, round_up(features, columns) * head.length)
    for start in dsl.loop(features, step=columns):
        for key in dsl.loop(head.length):
            for feature, lanes in tiling.across_panel(start, features):
                value = dsl.splat(head.values.load((*head.index, key, feature), lanes), lanes.width)
                (panels + (start * head.length + key * columns + feature - start)).store(value)
    return panels
