"""Float32 weights that are exact in bfloat16, held in 12 bits with nothing lost.

Decoding reads every weight once for each token, so its time is their size. Nearly all the weights
of a column lie within 16 binades of its largest, so 4 bits of exponent will do, with a power of
two as the column's scale. The few strays are listed apart, and hold the least code of their sign meanwhile.

Each lane has 3 words for 8 steps in depth: two 12-bit codes (sign, exponent, 7 bits) at the top
of each, and the last two in the three low bytes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT32, UINT8, UINT32
from onnxjit.core.sizes import Size
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.access import Memory
from onnxjit.kernels.panels import Slab, TileStep, unpacking_steps
from onnxjit.kernels.tile import Tiling
from onnxjit.kernels.work import Work

_LEAST_CODE = 2.0**-15
_PREFETCH_BYTES = 4096
_WORDS, _FLOATS = PointerTo(UINT32), PointerTo(FLOAT32)


@dataclass(frozen=True)
class TightPanels:
    """`words` is [panel, depth / 8, 3, column]. A stray's place is depth * columns + column."""

    words: Memory
    scales: Memory
    first_strays: Memory
    stray_places: Memory
    stray_values: Memory
    tiling: Tiling
    granule = 8

    @property
    def row_bytes(self) -> int:
        return 4 * self.tiling.columns

    def steps(self, work: Work, slab: Slab) -> TileStep:
        width = self.tiling.columns
        words = self.words.base + self.words.offset((slab.panel, slab.start // 8, 0, 0))
        scales = self.scales.base + slab.panel * width

        def strays() -> Iterator[tuple[Size, Size, Value]]:
            """The depth within the slab, the column and the weight of each."""
            first, end = (dsl.as_size(self.first_strays.base[slab.panel + n]) for n in (0, 1))
            for number in dsl.loop(end, first):
                place = dsl.as_size(self.stray_places.base[number])
                depth = place // width - slab.start
                with dsl.when(dsl.truth_of(depth >= 0) & dsl.truth_of(depth < slab.depth)):
                    yield depth, place % width, self.stray_values.base[number]

        def expand(floats: Pointer) -> None:
            _expand(words, scales, slab.depth // 8, floats, tiling=self.tiling)
            for depth, column, weight in strays():
                floats[depth * width + column] = weight

        def multiply_row(x: Pointer, sums: Pointer) -> None:
            _multiply_row(x, words, scales, slab.depth // 8, sums, slab.start, tiling=self.tiling)
            for depth, column, weight in strays():
                least = scales[column] * _LEAST_CODE
                added = x[depth] * dsl.select(dsl.bitcast(weight, INT32) < 0, -least, least)
                excess = dsl.select(abs(added) < FLOAT32.highest, added, 0)
                sums[column] = sums[column] - excess + x[depth] * weight

        return unpacking_steps(work, self.tiling, slab, expand, multiply_row)


def _weights(words: Pointer, group: Size, tiling: Tiling) -> Iterator[tuple[int, int, Value]]:
    """The column, the step and the unscaled weights of each vector in a group of 8 steps."""
    row = words + group * 3 * tiling.columns
    for line in range(0, 12 * tiling.columns, 64):
        (row.to(UINT8) + (_PREFETCH_BYTES + line)).prefetch()
    for column in range(0, tiling.columns, tiling.lanes):
        first, second, third = (
            (row + (n * tiling.columns + column)).load(tiling.lanes) for n in range(3)
        )
        pairs = first, second, third, first << 24 | (second & 0xFF) << 16 | (third & 0xFF) << 8
        for step in range(8):
            code = dsl.bitcast(pairs[step // 2] << 12 if step % 2 else pairs[step // 2], INT32)
            bits = dsl.bitcast(code >> 4, UINT32) & 0x87FF0000 | 0x38000000
            yield column, step, dsl.bitcast(bits, FLOAT32)


@dsl.subroutine(_WORDS, _FLOATS, SIZE, _FLOATS)
def _expand(
    words: Pointer, scales: Pointer, groups: Size, floats: Pointer, *, tiling: Tiling
) -> None:
    factors = {c: (scales + c).load(tiling.lanes) for c in range(0, tiling.columns, tiling.lanes)}
    for group in dsl.loop(groups):
        for column, step, weight in _weights(words, group, tiling):
            (floats + ((8 * group + step) * tiling.columns + column)).store(
                weight * factors[column]
            )


@dsl.subroutine(_FLOATS, _WORDS, _FLOATS, SIZE, _FLOATS, SIZE)
def _multiply_row(
    x: Pointer,
    words: Pointer,
    scales: Pointer,
    groups: Size,
    result: Pointer,
    resume: Size,
    *,
    tiling: Tiling,
) -> None:
    columns, nothing = (
        range(0, tiling.columns, tiling.lanes),
        dsl.constant(0, FLOAT32, tiling.lanes),
    )
    sums = {(column, chain): dsl.Variable(nothing) for column in columns for chain in range(2)}
    for group in dsl.loop(groups):
        for column, step, weight in _weights(words, group, tiling):
            total = sums[column, step % 2]
            total.value = dsl.multiply_add(x[8 * group + step], weight, total.value)
    for column in columns:
        earlier = dsl.select(dsl.truth_of(resume > 0), (result + column).load(tiling.lanes), 0)
        both = sums[column, 0].value + sums[column, 1].value
        (result + column).store(
            dsl.multiply_add(both, (scales + column).load(tiling.lanes), earlier)
        )
