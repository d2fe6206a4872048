"""Many queries: two matrix products against keys and values that are packed once for each task.

Keys that a mask rules out for a whole group of queries, as a causal or padding mask does at the
end of a row, are skipped. That is only done where their weights are sure to be zero.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Size, minimum, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, vectors
from onnxjit.kernels.attention.head import Head
from onnxjit.kernels.tile import Tiling, multiply_tile
from onnxjit.kernels.transposition import turned
from onnxjit.kernels.work import Work

GROUP = 12
_ROOM = 2 * GROUP  # a tile may reach past the end of its group
_NEGLIGIBLE = 800  # a score this far below another has no weight, even in float64


class _Largest:
    """The greatest magnitude among the vectors that it is shown, or NaN."""

    def __init__(self, head: Head) -> None:
        self._wanted = head.scoring.may_mask
        self._lanes = dsl.Variable(dsl.constant(0, head.dtype, dsl.target().lanes(head.dtype)))

    def shown(self, value: Value, lanes: Lanes) -> Value:
        if self._wanted:
            self._lanes.value = dsl.maximum(self._lanes.value, lanes.only(abs(value), 0))
        return dsl.splat(value, lanes.width)

    @property
    def value(self) -> Value:
        return dsl.fold_lanes(self._lanes.value, dsl.maximum)


@dataclass(frozen=True)
class _Group:
    head: Head
    first: Size
    count: Size

    def query(self, row: Size) -> Size:
        return dsl.let(self.first + row, self.head.queries.shape[-2])

    def multiply(
        self,
        tiling: Tiling,
        rows: Pointer,
        depth: Size,
        panel: Pointer,
        sums: Pointer,
        stride: Size,
    ) -> None:
        run = dsl.local(INT64, 2)
        run[0], run[1] = 0, dsl.value_of(depth)
        for top in dsl.loop(self.count, step=tiling.rows):
            multiply_tile(
                tiling,
                self.count,
                top,
                rows=rows + top,
                runs=(run, 1),
                panel=panel,
                sums=(sums + top * stride, stride),
            )

    def reach(self, bound: Value, floor: Value) -> Value:
        """How many keys come before those that no score within the bound can lift above the floor."""
        head, width = self.head, dsl.target().lanes(self.head.dtype)
        reach = dsl.Variable(dsl.value_of(head.length))
        with dsl.repeat() as shrinking:
            shrinking.leave_if(reach.value <= width)
            key = dsl.as_size((reach.value - 1) & -width, head.length)
            lanes = Lanes(key, width, minimum(head.length - key, width))
            for turn in dsl.loop(self.count):
                query = self.query(self.count - 1 - turn)
                ends = [
                    lanes.only(head.adjusted(query, key, end, lanes), -math.inf)
                    for end in (bound, -bound)
                ]
                shrinking.leave_if(dsl.any_lane(~((ends[0] < floor) & (ends[1] < floor))))
            reach.value = dsl.value_of(key)
        return reach.value


def attend_in_tiles(work: Work, head: Head, first: Size, count: Size) -> None:
    dtype, depth, features, length = (
        head.dtype,
        head.keys.shape[-1],
        head.values.shape[-1],
        head.length,
    )
    by_keys, by_features = (Tiling.of(dsl.target(), dtype, n) for n in (length, features))
    largest_key, largest_value = _Largest(head), _Largest(head)
    key_panels = _pack_keys(work, head, by_keys, largest_key)
    value_panels = _pack_values(work, head, by_features, largest_value)
    key_bound = largest_key.value * dsl.cast(dsl.value_of(depth), dtype) + largest_value.value * 0
    pitch = round_up(depth, by_keys.lanes)
    stride = (
        round_up(length, by_keys.columns) + by_keys.lanes
    )  # the extra spreads rows over the cache
    (rows, row_table), (scores, score_table) = (_rows(work, head, size) for size in (pitch, stride))
    sums, factors = work.scratch(dtype, _ROOM * by_features.columns), dsl.local(dtype, GROUP)
    for top in dsl.loop(count, step=GROUP):
        group, largest_query = (
            _Group(head, first + top, dsl.let(minimum(count - top, GROUP))),
            _Largest(head),
        )
        for row in dsl.loop(group.count):
            for feature, lanes in vectors(depth, by_keys.lanes):
                value = head.queries.load((*head.index, group.query(row), feature), lanes)
                (rows + (row * pitch + feature)).store(largest_query.shown(value, lanes))
        bound = largest_query.value * key_bound
        floor = (bound + _NEGLIGIBLE) * -2
        reach = dsl.Variable(
            group.reach(bound, floor) if head.scoring.may_mask else dsl.value_of(length)
        )
        with (
            dsl.repeat() as attempts
        ):  # a second time, with every key, if a row is masked throughout
            used = dsl.as_size(reach.value) if head.scoring.may_mask else length
            for key in dsl.loop(used, step=by_keys.columns):
                group.multiply(
                    by_keys, row_table, depth, key_panels + key * depth, scores + key, stride
                )
            clear = dsl.Variable(dsl.truth_of(True))
            for row in dsl.loop(group.count):  # rows overlap in the processor if each pass is short
                factors[row] = peak = head.adjust_row(group.query(row), scores + row * stride, used)
                clear.value &= peak > floor + _NEGLIGIBLE
            attempts.leave_if(clear.value | reach.value.equals(dsl.value_of(length)))
            reach.value = dsl.value_of(length)
        used = dsl.as_size(reach.value) if head.scoring.may_mask else length
        for row in dsl.loop(group.count):
            factors[row] = head.weigh_row(scores + row * stride, used, factors[row])
        for start in dsl.loop(features, step=by_features.columns):
            group.multiply(
                by_features,
                score_table,
                used,
                value_panels + start * length,
                sums,
                by_features.columns,
            )
            for row in dsl.loop(group.count):
                for feature, lanes in by_features.across_panel(start, features):
                    value = (sums + (row * by_features.columns + feature - start)).load(lanes.width)
                    head.sink.store(
                        (*head.index, group.query(row), feature), value * factors[row], lanes
                    )


def _rows(work: Work, head: Head, pitch: Size) -> tuple[Pointer, Pointer]:
    """Scratch for a group's rows, and the table of their addresses."""
    rows, table = work.scratch(head.dtype, _ROOM * pitch), dsl.local(INT64, _ROOM)
    for row in dsl.loop(_ROOM):
        table[row] = (rows + minimum(row, GROUP - 1) * pitch).integer
    return rows, table


def _key_row(
    head: Head, largest: _Largest, first: Size, feature: Size, lanes: Lanes, row: Size
) -> Value:
    key = dsl.let(minimum(first + row, head.length - 1), head.length)
    return largest.shown(head.keys.load((*head.index, key, feature), lanes), lanes)


def _pack_keys(work: Work, head: Head, tiling: Tiling, largest: _Largest) -> Pointer:
    depth, side, columns = head.keys.shape[-1], tiling.lanes, tiling.columns
    panels = work.scratch(tiling.dtype, round_up(head.length, columns) * depth)
    for first in dsl.loop(round_up(head.length, columns), step=side):
        for feature, lanes in vectors(depth, side):
            square = turned(
                tiling.dtype, side, side, partial(_key_row, head, largest, first, feature, lanes)
            )
            target = panels + (
                first // columns * columns * depth + first % columns + feature * columns
            )
            for row in dsl.loop(side if lanes.count is None else lanes.count):
                (target + row * columns).store((square + row * side).load(side))
    return panels


def _pack_values(work: Work, head: Head, tiling: Tiling, largest: _Largest) -> Pointer:
    features, columns = head.values.shape[-1], tiling.columns
    panels = work.scratch(tiling.dtype, round_up(features, columns) * head.length)
    for start in dsl.loop(features, step=columns):
        for key in dsl.loop(head.length):
            for feature, lanes in tiling.across_panel(start, features):
                value = largest.shown(head.values.load((*head.index, key, feature), lanes), lanes)
                (panels + (start * head.length + key * columns + feature - start)).store(value)
    return panels
