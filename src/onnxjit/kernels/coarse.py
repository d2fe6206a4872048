"""Blocks of 2, 4 or 8 bits times rows that are rounded to bytes, where a model allows that.

A row is a record for each run of up to 32 elements: their bytes, in the order in which the weights'
codes come out of a word, then the run's scale and the sum of its bytes, as floats.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT8, INT32, INT64, UINT8
from onnxjit.core.sizes import Size, product
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.access import Lanes, Sink, Source
from onnxjit.kernels.blocks import BlockPanels, Format
from onnxjit.kernels.panels import Slab, TileStep
from onnxjit.kernels.tile import Tiling
from onnxjit.kernels.work import Work

_BYTES = PointerTo(UINT8)


def run_length(block: int) -> int:
    return min(block, 32)


def record_words(block: int) -> int:
    return run_length(block) // 4 + 2


def round_rows(work: Work, sink: Sink, source: Source, bits: int, block: int) -> None:
    *outer, depth = source.shape
    run, words, per_byte = run_length(block), record_words(block), 8 // bits
    order = [
        word + byte * per_byte + position
        for word in range(0, run, 4 * per_byte)
        for position in range(per_byte)
        for byte in range(4)
    ]
    for row in work.grid(outer, product(outer) * depth):
        for column in dsl.loop(depth, step=run, variable=(variable := dsl.new_counter(depth))):
            x = dsl.splat(source.load((*row, column), Lanes(variable, run)), run)
            largest = dsl.bitcast(dsl.fold_lanes(dsl.bitcast(abs(x), INT32), dsl.maximum), FLOAT32)
            codes = dsl.cast(dsl.maths.rint(x * (127 / largest)), INT8)
            total = dsl.fold_lanes(dsl.cast(codes, INT32), Value.__add__)
            place = sink.place((*row, column // run * words))
            assert place is not None
            record = place[0] + place[1]
            record.to(INT8).store(dsl.shuffle(codes, None, order))
            record.to(FLOAT32)[words - 2] = largest * (1 / 127)
            record.to(FLOAT32)[words - 1] = dsl.cast(total, FLOAT32)


@dataclass(frozen=True)
class CoarsePanels:
    """Depth is counted in the words of the rows' records."""

    blocks: BlockPanels

    @property
    def tiling(self) -> Tiling:
        return self.blocks.tiling

    @property
    def granule(self) -> int:
        block = self.blocks.granule
        return block // run_length(block) * record_words(block)

    @property
    def row_bytes(self) -> int:
        return self.tiling.columns * self.blocks.granule * self.blocks.bits // 8 // self.granule

    def steps(self, work: Work, slab: Slab) -> TileStep:
        form, packed = self.blocks.form, self.blocks.parts(slab.panel, slab.start // self.granule)
        runs = slab.depth // record_words(form.block)

        def step(tile: Size, rows: Pointer, sums: Pointer) -> None:
            first = slab.first_row + tile * self.tiling.rows
            for tiling in self.tiling.fitted(slab.all_rows, first):
                _coarse_tile(
                    rows, slab.start, *packed, runs, sums, form=replace(form, tiling=tiling)
                )

        return step


@dsl.subroutine(PointerTo(INT64), SIZE, _BYTES, _BYTES, _BYTES, SIZE, PointerTo(FLOAT32))
def _coarse_tile(
    addresses: Pointer, start: Size, codes: Pointer, scales: Pointer, zeros: Pointer, runs: Size,
    result: Pointer, *, form: Format,
) -> None:  # fmt: skip
    """The registers hold a run's integer sums, so the totals stay in the first-level cache."""
    tiling, per_byte = form.tiling, 8 // form.bits
    lanes, run, words = tiling.lanes, run_length(form.block), record_words(form.block)
    rows = [Pointer.at(addresses[row], INT32) + start for row in range(tiling.rows)]
    cells = [(row, column) for column in form.vectors for row in range(tiling.rows)]
    places = {(row, column): result + (row * tiling.columns + column) for row, column in cells}
    with dsl.when(start <= 0):
        for place in places.values():
            place.store(dsl.constant(0, FLOAT32, lanes))
    mask = ((1 << form.bits) - 1) * 0x01010101
    for number in dsl.loop(runs):
        records = [row + number * words for row in rows]
        sums = {cell: dsl.Variable(dsl.code_sums(lanes)) for cell in cells}
        for depth, packed in form.words(codes, number, run):
            for position in range(per_byte):
                weights = {
                    column: dsl.bitcast(word >> form.bits * position & mask, UINT8)
                    for column, word in packed.items()
                }
                for row, record in enumerate(records):
                    word = record[(depth - number * run) // 4 + position]
                    left = dsl.bitcast(dsl.splat(word, lanes), INT8)
                    for column, weight in weights.items():
                        cell = sums[row, column]
                        cell.value = dsl.add_code_products(cell.value, weight, left)
        for column in form.vectors:
            scale, zero = form.parameters(scales, zeros, number // (form.block // run), column)
            for row, record in enumerate(records):
                step, total = (record.to(FLOAT32)[words - n] for n in (2, 1))
                whole = dsl.cast(dsl.finished_code_sums(sums[row, column].value), FLOAT32)
                place = places[row, column]
                place.store(
                    dsl.multiply_add((whole - zero * total) * scale, step, place.load(lanes))
                )
