"""The innermost loop of every matrix product: a tile of sums held in registers.

The right operand is packed into panels, each [depth, columns] for a few vectors of columns. A row
of the left operand is a pointer plus a table of runs, (offset, length), which is how one loop
serves both matrices and the windows of a convolution. Each shape of tile is compiled once and
called from every kernel. Every sum is taken in order of depth, whatever the tile's shape.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT64, UINT8, DType
from onnxjit.core.sizes import Expression, Size, minimum
from onnxjit.dsl import SIZE, Pointer, PointerTo, Target, Value
from onnxjit.kernels.access import Lanes, vectors

_MOST_ROWS = 12  # each takes a general register
_BYTES = PointerTo(UINT8)
TRIPLE = 3
"""A pair of steps in depth and a plain one."""


@dataclass(frozen=True)
class Tiling:
    dtype: DType
    """What is summed. The panels may be stored in a narrower type."""
    rows: int
    vectors: int
    lanes: int
    narrow: DType | None = None
    """The left operand's type, if it is 8 or 16 bits wide and the sums are int32."""
    paired: bool = False
    """Whether it takes steps in triples. See `kernels.paired`."""
    even: bool = False
    """Whether a tile of each even height is compiled, for callers that share rows out evenly."""

    @property
    def left(self) -> DType:
        return self.narrow or self.dtype

    @property
    def group(self) -> int:
        """How many steps in depth one instruction takes. Panels keep those side by side."""
        return self.dtype.itemsize // self.left.itemsize

    @property
    def granule(self) -> int:
        """The depth that one pass of the loop takes."""
        return TRIPLE if self.paired else self.group

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @staticmethod
    def of(target: Target, dtype: DType, columns: Size, left: DType | None = None) -> Tiling:
        """The widest tile that wastes little on a matrix with this many columns."""
        lanes, widest = target.lanes(dtype), 4 if target.registers >= 32 else 2

        def cost(count: int) -> float:
            assert isinstance(columns, int)
            return -(-columns // (count * lanes)) * (count + (0.1 if count > 1 else 0.5))

        best = min(range(widest, 0, -1), key=cost) if isinstance(columns, int) else widest
        sums = target.registers * 3 // 4
        return Tiling(dtype, min(sums // best, _MOST_ROWS), best, lanes, left)

    @staticmethod
    def in_pairs(target: Target) -> Tiling:
        """Tall, to read few weights. A pair takes eight registers beside the sums."""
        rows = min((target.registers - 8) // 2, _MOST_ROWS)
        return Tiling(FLOAT32, rows, 2, target.lanes(FLOAT32), paired=True)

    def across_panel(
        self, start: Size, columns: Size, *, unrolled: bool = False
    ) -> Iterator[tuple[Expression, Lanes]]:
        """The vectors of the panel that begins at column `start`, of `columns` in all."""
        column, full = dsl.new_counter(columns), columns % self.columns == 0
        if full and unrolled:
            for offset in range(0, self.columns, self.lanes):
                dsl.bind(column, start + offset)
                yield column, Lanes(column, self.lanes)
        else:
            stop = start + self.columns if full else minimum(start + self.columns, columns)
            yield from vectors(
                stop, self.lanes, start, variable=column, whole=columns % self.lanes == 0
            )

    def load_left(self, row: Pointer) -> Value:
        return dsl.bitcast(dsl.splat(row.to(self.dtype).load(), self.lanes), self.left)

    def load_right(self, row: Pointer, column: int) -> Value:
        values = (row + column * self.group).load(self.lanes * self.group)
        return values if self.left.bits == 8 else dsl.cast(values, self.left)

    def add_products(self, sums: Value, left: Value, right: Value) -> Value:
        return (
            dsl.dot_add(sums, left, right) if self.narrow else dsl.multiply_add(left, right, sums)
        )

    def fitted(self, all_rows: Size, first_row: Size) -> Iterator[Tiling]:
        """A branch for each height of tile, of which the lowest that covers the rows left is taken."""
        height, heights = minimum(all_rows - first_row, self.rows), self._heights(all_rows)
        for below, option in zip([0, *heights], heights):
            above, fits = below == 0 or height > below, option == heights[-1] or height <= option
            with dsl.when(dsl.truth_of(above) & dsl.truth_of(fits)):
                yield replace(self, rows=option, even=False)

    def _heights(self, rows: Size) -> list[int]:
        """The tiles that cover any remainder of `rows`, lowest first."""
        if isinstance(rows, int):
            return sorted({min(rows, self.rows), rows % self.rows} - {0})
        if self.even:
            return list(range(min(4, self.rows), self.rows + 1, 2))
        return sorted({1, *(-(-self.rows * n // 3) for n in (1, 2, 3))})


@dataclass(frozen=True)
class Prefetch:
    """Memory to bring into the cache on the side, `step` bytes further at each depth."""

    start: Pointer
    step: Size


def multiply_tile(
    tiling: Tiling,
    all_rows: Size,
    first_row: Size,
    *,
    rows: Pointer,
    runs: tuple[Pointer, Size],
    panel: Pointer,
    sums: tuple[Pointer, Size],
    resume: Size = 0,
    prefetch: Prefetch | None = None,
    single: bool = False,
) -> None:
    """Compute the tile at `first_row`, into `sums` (a pointer and a row stride), or add to it.

    `rows` holds an address for every row of a full tile, even past the last. `single` promises that
    every run is one step long.
    """
    prefetch = prefetch or Prefetch(panel, 0)
    for fitted in tiling.fitted(all_rows, first_row):
        arguments = rows, *runs, panel, *sums, resume, prefetch.start, prefetch.step
        _tile(*arguments, tiling=fitted, stored=panel.dtype, single=single)


@dsl.subroutine(PointerTo(INT64), PointerTo(INT64), SIZE, _BYTES, _BYTES, SIZE, SIZE, _BYTES, SIZE)
def _tile(
    addresses: Pointer,
    runs: Pointer,
    run_count: Size,
    panel: Pointer,
    result: Pointer,
    stride: Size,
    resume: Size,
    upcoming: Pointer,
    step: Size,
    *,
    tiling: Tiling,
    stored: DType,
    single: bool,
) -> None:
    dtype, lanes = tiling.dtype, tiling.lanes
    rows = [Pointer.at(addresses[row], tiling.left) for row in range(tiling.rows)]
    cells = [
        (row, column) for row in range(tiling.rows) for column in range(0, tiling.columns, lanes)
    ]
    sums = {cell: dsl.Variable(dsl.constant(0, dtype, lanes)) for cell in cells}
    places = {(row, column): result.to(dtype) + (row * stride + column) for row, column in cells}
    with dsl.when(resume > 0):
        for cell in cells:
            sums[cell].value = places[cell].load(lanes)
    right, ahead = dsl.Variable(panel.address), dsl.Variable(upcoming.address)

    def next_weights() -> dict[int, Value]:
        at, wanted = Pointer(right.value, stored), Pointer(ahead.value, UINT8)
        weights = {c: tiling.load_right(at, c) for c in range(0, tiling.columns, lanes)}
        wanted.prefetch(near=False)
        right.value = (at + tiling.columns * tiling.group).address
        ahead.value = (wanted + step).address
        return weights

    def add(row: int, column: int, left: Value, weight: Value) -> None:
        sums[row, column].value = tiling.add_products(sums[row, column].value, left, weight)

    # Read a run ahead, or LLVM hoists a whole step's loads to hide the wait, and spills the sums.
    offset = dsl.Variable(runs[0])
    for run in dsl.loop(run_count):
        start = dsl.as_size(offset.value)
        offset.value = runs[2 * minimum(run + 1, run_count - 1)]
        stop = start + (1 if single else dsl.as_size(runs[2 * run + 1]))
        for k in dsl.loop(stop, start, tiling.granule):
            if tiling.paired:
                firsts, seconds = next_weights(), next_weights()
                for row in range(tiling.rows):
                    first, second = (tiling.load_left(rows[row] + (k + n)) for n in range(2))
                    for column in firsts:
                        add(row, column, first + seconds[column], second + firsts[column])
            weights = next_weights()
            for row in range(tiling.rows):
                left = tiling.load_left(rows[row] + (k + 2 * tiling.paired))
                for column, weight in weights.items():
                    add(row, column, left, weight)
    for cell in cells:
        places[cell].store(sums[cell].value)
