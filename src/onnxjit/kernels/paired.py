"""Float32 products for processors whose adders would otherwise stand idle beside the multipliers.

Winograd's inner product of 1968 takes two steps in depth with one multiplication:

    a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1

The surplus, the sums of a0 a1 and of b0 b1, belongs to one row or one column, and is taken off at
the end. With one pair to each plain step, all four pipes are full, and do three steps in two's time.

It rounds like a plain sum only if the a and the b are of one size. So rows and columns are first
brought to the same norm, by powers of two. A row for which that fails is multiplied plainly.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT32, INT64, UINT8, DType
from onnxjit.core.sizes import Size, minimum, product, round_up, static
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.access import Memory, Sink, vectors
from onnxjit.kernels.panels import PlainPanels, Slab, TileStep
from onnxjit.kernels.tile import TRIPLE, Tiling, multiply_tile
from onnxjit.kernels.work import Work

NORM = 2.0**14
"""Weights are only ever scaled up to it, which is exact even in float16."""
_SAFE_SQUARES = 2.0**-80, 2.0**80
_RESCUE = 2.0**40  # the factor for a row beyond those
_SURPLUS, _SCALE = range(2)  # the places after a row's numbers
_FLOATS = PointerTo(FLOAT32)


def record_length(depth: int) -> int:
    """A row, padded to whole triples, then its surplus and its scale, in whole cache lines."""
    [length] = static([round_up(round_up(depth, TRIPLE) + 2, 16)])
    return length


def balance_rows(work: Work, sink: Sink, left: Memory, factors: Memory) -> None:
    """`factors` is [2, depth]: that of each number, and that of the next if the two are a pair."""
    *outer, depth = left.shape
    for row in work.grid(outer, product(outer) * (depth // 3 + 40)):
        place = sink.place((*row, 0))
        assert place is not None
        _balance(left.base + left.offset((*row, 0)), factors.base, depth, place[0] + place[1])


@dsl.subroutine(_FLOATS, _FLOATS, SIZE, _FLOATS)
def _balance(row: Pointer, factors: Pointer, depth: Size, record: Pointer) -> None:
    width = 2 * dsl.target().lanes(FLOAT32)
    squares, surplus = (dsl.Variable(dsl.constant(0, FLOAT32, width)) for _ in range(2))
    for k, lanes in vectors(depth - 1, width):
        scaled = lanes.load(row, k) * lanes.load(factors, k)
        squares.value = dsl.multiply_add(scaled, scaled, squares.value)
        partner = lanes.load(row, k + 1) * lanes.load(factors, depth + k)
        surplus.value = dsl.multiply_add(scaled, partner, surplus.value)
    last = row[depth - 1] * factors[depth - 1]
    square = dsl.fold_lanes(squares.value, Value.__add__) + last * last
    is_tiny = square < _SAFE_SQUARES[0]
    is_safe = dsl.Variable(~is_tiny & (square < _SAFE_SQUARES[1]))
    # The power of two nearest to the norm: the exponent of twice the square, halved.
    exponent = (dsl.bitcast(square + square, INT32) + (127 << 23)) >> 24 << 23
    rescue = dsl.select(is_tiny, square.like(1 / _RESCUE), _RESCUE)
    scale = dsl.Variable(dsl.select(is_safe.value, dsl.bitcast(exponent, FLOAT32) / NORM, rescue))
    factor = 1 / scale.value
    with dsl.when(is_tiny):  # padding often makes rows of zeros
        is_used = dsl.Variable(dsl.splat(is_safe.value, width))
        for k, lanes in vectors(depth, width):
            is_used.value |= lanes.load(row, k).differs(0)
        is_safe.value = ~dsl.any_lane(is_used.value)
        scale.value = dsl.select(is_safe.value, 0, scale.value)
    for k, lanes in vectors(depth, width):
        lanes.store(record, k, lanes.load(row, k) * lanes.load(factors, k) * factor)
    record[depth], record[depth + 1] = 0, 0
    total = dsl.fold_lanes(surplus.value, Value.__add__) * factor * factor
    end = record + round_up(depth, TRIPLE)
    end[_SURPLUS], end[_SCALE] = dsl.select(is_safe.value, total, math.nan), scale.value


@dataclass(frozen=True)
class PairedPanels(PlainPanels):
    columns: Memory
    """[1, panel, 2, column]: the surplus and the scale of each."""

    def steps(self, work: Work, slab: Slab) -> TileStep:
        multiply, tiling, depth = super().steps(work, slab), self.tiling, self.memory.shape[2]
        panel = self.memory.base + self.memory.offset((slab.problem, slab.panel, 0, 0))
        columns = self.columns.base + self.columns.offset((0, slab.panel, 0, 0))

        def step(tile: Size, rows: Pointer, sums: Pointer) -> None:
            multiply(tile, rows, sums)
            with dsl.when(slab.start + slab.depth >= depth):
                height = minimum(slab.all_rows - slab.first_row - tile * tiling.rows, tiling.rows)
                _finish(
                    rows, height, depth, panel, columns, sums, tiling=tiling, stored=panel.dtype
                )

        return step


@dsl.subroutine(PointerTo(INT64), SIZE, SIZE, PointerTo(UINT8), _FLOATS, _FLOATS)
def _finish(
    rows: Pointer,
    height: Size,
    depth: Size,
    panel: Pointer,
    columns: Pointer,
    sums: Pointer,
    *,
    tiling: Tiling,
    stored: DType,
) -> None:
    width, run = tiling.columns, dsl.local(INT64, 2)
    for row in dsl.loop(height):
        end, line = Pointer.at(rows[row], FLOAT32) + depth, sums + row * width
        total = dsl.Variable(line.load(width) - columns.load(width) - end[_SURPLUS])
        with dsl.when(dsl.is_nan(end[_SURPLUS])):
            run[0], run[1] = 0, dsl.value_of(depth)
            plain, weights = replace(tiling, paired=False), panel.to(stored)
            multiply_tile(
                plain, 1, 0, rows=rows + row, runs=(run, 1), panel=weights, sums=(line, width)
            )
            total.value = line.load(width)
        # The zero is added so that a scale of zero leaves no sign behind.
        line.store(dsl.multiply_add(total.value * (columns + width).load(width), end[_SCALE], 0))
