"""Weights of 2, 4 or 8 bits with a scale for each block, as the right operand of a product.

They stay packed in memory: each lane's 32-bit word holds consecutive codes of one column.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT32, UINT8, UINT32, DType
from onnxjit.core.sizes import Size
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.access import Memory
from onnxjit.kernels.panels import Slab, TileStep, unpacking_steps
from onnxjit.kernels.tile import Tiling
from onnxjit.kernels.work import Work

_PREFETCH_BYTES = 4096
_BYTES, _FLOATS = PointerTo(UINT8), PointerTo(FLOAT32)


@dataclass(frozen=True)
class Format:
    tiling: Tiling
    bits: int
    block: int
    scale_type: DType
    zero_type: DType

    @property
    def per_word(self) -> int:
        return 32 // self.bits

    @property
    def vectors(self) -> range:
        return range(0, self.tiling.columns, self.tiling.lanes)

    def place_value(self, position: int) -> float:
        """What `code` is too large by."""
        return 1 if position == self.per_word - 1 else 2.0 ** (self.bits * position)

    def code(self, word: Value, position: int) -> Value:
        """A code where it stands in its word, as a float: masking it is cheaper than moving it."""
        shift = self.bits * position
        alone = (
            word >> shift
            if position == self.per_word - 1
            else word & ((1 << self.bits) - 1 << shift)
        )
        return dsl.cast(dsl.bitcast(alone, INT32), FLOAT32)

    def parameters(self, scales: Pointer, zeros: Pointer, block: Size, column: int) -> list[Value]:
        places = scales.to(self.scale_type), zeros.to(self.zero_type)
        return [
            dsl.cast((p + (block * self.tiling.columns + column)).load(self.tiling.lanes), FLOAT32)
            for p in places
        ]

    def words(
        self, codes: Pointer, block: Size, length: int
    ) -> Iterator[tuple[Size, dict[int, Value]]]:
        """For each row of words in a block of this length, the depth of its first code, and its vectors."""
        count, columns = length // self.per_word, self.tiling.columns
        for number in dsl.loop(count):
            row = codes.to(UINT32) + (block * count + number) * columns
            for line in range(0, 4 * columns, 64):
                (row.to(UINT8) + (_PREFETCH_BYTES + line)).prefetch()
            depth = block * length + number * self.per_word
            yield depth, {column: (row + column).load(self.tiling.lanes) for column in self.vectors}


@dataclass(frozen=True)
class BlockPanels:
    """`codes` is bytes [1, panel, words, 4 * columns]; the others are [1, panel, block, column]."""

    codes: Memory
    scales: Memory
    zeros: Memory
    tiling: Tiling
    bits: int
    granule: int

    @property
    def row_bytes(self) -> int:
        return 4 * self.tiling.columns

    @property
    def form(self) -> Format:
        types = self.scales.base.dtype, self.zeros.base.dtype
        return Format(self.tiling, self.bits, self.granule, *types)

    def parts(self, panel: Size, block: Size) -> list[Pointer]:
        """A panel's codes, scales and zeros, from this block on."""
        rows = block * (self.granule // self.form.per_word), block, block
        memories = self.codes, self.scales, self.zeros
        return [x.base + x.offset((0, panel, row, 0)) for x, row in zip(memories, rows)]

    def steps(self, work: Work, slab: Slab) -> TileStep:
        form, packed = self.form, self.parts(slab.panel, slab.start // self.granule)
        blocks = slab.depth // form.block
        return unpacking_steps(
            work,
            self.tiling,
            slab,
            lambda floats: _expand(*packed, blocks, floats, form=form),
            lambda x, sums: _multiply_row(x, *packed, blocks, sums, slab.start, form=form),
        )


@dsl.subroutine(_BYTES, _BYTES, _BYTES, SIZE, _FLOATS)
def _expand(
    codes: Pointer, scales: Pointer, zeros: Pointer, blocks: Size, floats: Pointer, *, form: Format
) -> None:
    for block in dsl.loop(blocks):
        parameters = {
            column: form.parameters(scales, zeros, block, column) for column in form.vectors
        }
        for depth, words in form.words(codes, block, form.block):
            for position in range(form.per_word):
                for column, (scale, zero) in parameters.items():
                    centred = dsl.multiply_add(
                        form.code(words[column], position), 1 / form.place_value(position), -zero
                    )
                    (floats + ((depth + position) * form.tiling.columns + column)).store(
                        centred * scale
                    )


@dsl.subroutine(_FLOATS, _BYTES, _BYTES, _BYTES, SIZE, _FLOATS, SIZE)
def _multiply_row(
    x: Pointer,
    codes: Pointer,
    scales: Pointer,
    zeros: Pointer,
    blocks: Size,
    result: Pointer,
    resume: Size,
    *,
    form: Format,
) -> None:
    """A block adds scale * (sum of x * code - zero * sum of x)."""
    lanes, count = form.tiling.lanes, form.per_word
    nothing = dsl.constant(0, FLOAT32, lanes)
    totals = {column: dsl.Variable(nothing) for column in form.vectors}
    with dsl.when(resume > 0):
        for column, total in totals.items():
            total.value = (result + column).load(lanes)
    shrunk = dsl.local(FLOAT32, count)
    for block in dsl.loop(blocks):
        sums = {
            (column, chain): dsl.Variable(nothing) for column in form.vectors for chain in range(2)
        }
        plain = dsl.Variable(dsl.constant(0, FLOAT32, count))
        for depth, words in form.words(codes, block, form.block):
            values = (x + depth).load(count)
            plain.value += values
            shrunk.store(
                values * dsl.vector([1 / form.place_value(n) for n in range(count)], FLOAT32)
            )
            for position in range(count):
                left = shrunk[position]
                for column, word in words.items():
                    part = sums[column, position % 2]
                    part.value = dsl.multiply_add(left, form.code(word, position), part.value)
        sum_of_x = dsl.fold_lanes(plain.value, Value.__add__)
        for column, total in totals.items():
            scale, zero = form.parameters(scales, zeros, block, column)
            centred = sums[column, 0].value + sums[column, 1].value - zero * sum_of_x
            total.value = dsl.multiply_add(centred, scale, total.value)
    for column, total in totals.items():
        (result + column).store(total.value)
