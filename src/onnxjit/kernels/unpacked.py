"""A right operand that changes from run to run, read where it lies.

A row or two are multiplied by it directly. For more, each slab is packed as its turn comes.
"""

from __future__ import annotations

from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import UINT8, DType
from onnxjit.core.layout import unflatten
from onnxjit.core.sizes import Size, linear_stride, minimum
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.access import Lanes, Memory, vectors
from onnxjit.kernels.panels import Slab, TileStep, unpacking_steps
from onnxjit.kernels.tile import Tiling
from onnxjit.kernels.work import Work

_ANY = PointerTo(UINT8)
_ROWS_AT_ONCE = 8


@dataclass(frozen=True)
class UnpackedPanels:
    """[*batch, depth, column], with either its rows or its columns contiguous."""

    memory: Memory
    tiling: Tiling
    granule: int = 1

    @property
    def row_bytes(self) -> int:
        return self.tiling.columns * self.tiling.dtype.itemsize

    def steps(self, work: Work, slab: Slab) -> TileStep:
        memory, tiling = self.memory, self.tiling
        *batch, _, columns = memory.shape
        probe = tuple(map(dsl.new_counter, memory.shape))
        down, across = (linear_stride(memory.offset(probe), axis) for axis in probe[-2:])
        by_rows, first = across == 1 or columns == 1, slab.panel * tiling.columns
        copy, multiply = (_copy_rows, _times_rows) if by_rows else (_copy_columns, _times_columns)
        start = memory.base + memory.offset((*unflatten(slab.problem, batch), slab.start, first))
        count = minimum(columns - first, tiling.columns)
        part = start, down if by_rows else across, slab.depth, count
        form = _Form(tiling, memory.base.dtype, columns % tiling.columns == 0)
        return unpacking_steps(
            work,
            tiling,
            slab,
            lambda panel: copy(*part, panel, form=form),
            lambda x, sums: multiply(*part, x, sums, slab.start, form=form),
        )


@dataclass(frozen=True)
class _Form:
    tiling: Tiling
    stored: DType
    is_full: bool
    """Whether every panel has all its columns."""

    def load(self, start: Pointer, offset: Size, lanes: Lanes) -> Value:
        return dsl.cast(lanes.load(start.to(self.stored), offset), self.tiling.dtype)

    def columns(self, start: Pointer, stride: Size, count: Size, first: Size) -> list[Pointer]:
        """A vector's worth. The last stands in for those beyond it."""
        numbers = (first + lane for lane in range(self.tiling.lanes))
        within = numbers if self.is_full else (minimum(n, count - 1) for n in numbers)
        return [start.to(self.stored) + number * stride for number in within]

    def clear(self, sums: Pointer, resume: Size) -> None:
        with dsl.when(resume <= 0):
            sums.store(dsl.constant(0, self.tiling.dtype, self.tiling.columns))


@dsl.subroutine(_ANY, SIZE, SIZE, SIZE, _ANY)
def _copy_rows(
    start: Pointer, stride: Size, depth: Size, count: Size, panel: Pointer, *, form: _Form
) -> None:
    tiling = form.tiling
    for k in dsl.loop(depth):
        for column, lanes in tiling.across_panel(
            0, tiling.columns if form.is_full else count, unrolled=True
        ):
            value = form.load(start, k * stride + column, lanes)
            (panel.to(tiling.dtype) + (k * tiling.columns + column)).store(value)


@dsl.subroutine(_ANY, SIZE, SIZE, SIZE, _ANY)
def _copy_columns(
    start: Pointer, stride: Size, depth: Size, count: Size, panel: Pointer, *, form: _Form
) -> None:
    """It may write a vector's worth of rows past the depth."""
    tiling = form.tiling
    for first in dsl.loop(count, step=tiling.lanes):
        columns = form.columns(start, stride, count, first)
        for k, lanes in vectors(depth, tiling.lanes):
            rows = dsl.transposed([form.load(column, k, lanes) for column in columns])
            for step, row in enumerate(rows):
                (panel.to(tiling.dtype) + ((k + step) * tiling.columns + first)).store(row)


@dsl.subroutine(_ANY, SIZE, SIZE, SIZE, _ANY, _ANY, SIZE)
def _times_rows(
    start: Pointer, stride: Size, depth: Size, count: Size, x: Pointer, sums: Pointer, resume: Size,
    *, form: _Form,
) -> None:  # fmt: skip
    tiling, rest = form.tiling, depth - depth % _ROWS_AT_ONCE
    x, sums = x.to(tiling.dtype), sums.to(tiling.dtype)
    form.clear(sums, resume)
    for first, stop, step in (0, rest, _ROWS_AT_ONCE), (rest, depth, 1):
        for k in dsl.loop(stop, first, step):
            factors = [x[k + n] for n in range(step)]
            for column, lanes in tiling.across_panel(
                0, tiling.columns if form.is_full else count, unrolled=True
            ):
                total = (sums + column).load(tiling.lanes)
                for n, factor in enumerate(factors):
                    total = dsl.multiply_add(
                        factor, form.load(start, (k + n) * stride + column, lanes), total
                    )
                (sums + column).store(total)


@dsl.subroutine(_ANY, SIZE, SIZE, SIZE, _ANY, _ANY, SIZE)
def _times_columns(
    start: Pointer, stride: Size, depth: Size, count: Size, x: Pointer, sums: Pointer, resume: Size,
    *, form: _Form,
) -> None:  # fmt: skip
    tiling = form.tiling
    x, sums = x.to(tiling.dtype), sums.to(tiling.dtype)
    form.clear(sums, resume)
    for first in dsl.loop(count, step=tiling.lanes):
        columns = form.columns(start, stride, count, first)
        totals = [dsl.Variable(dsl.constant(0, tiling.dtype, tiling.lanes)) for _ in columns]
        for k, lanes in vectors(depth, tiling.lanes):
            factors = lanes.load(x, k)
            for total, column in zip(totals, columns):
                total.value = dsl.multiply_add(factors, form.load(column, k, lanes), total.value)
        place = sums + first
        place.store(place.load(tiling.lanes) + dsl.lane_sums([total.value for total in totals]))
