"""The right operand of a product, as the cache-blocked loops see it: a slab at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from onnxjit import dsl
from onnxjit.core.dtypes import UINT8
from onnxjit.core.sizes import Size, ceil_divide, minimum
from onnxjit.dsl import Pointer
from onnxjit.kernels.access import Memory
from onnxjit.kernels.tile import Prefetch, Tiling, multiply_tile
from onnxjit.kernels.work import Work

_CACHE_LINE = 64
_FEW_ROWS = 2


@dataclass(frozen=True)
class Slab:
    """Part of one panel's depth, and the block of rows that passes over it."""

    problem: Size
    panel: Size
    start: Size
    depth: Size
    most_depth: Size
    runs: tuple[Pointer, Size]
    single: bool
    """Whether every run is one step long."""
    all_rows: Size
    first_row: Size
    tiles: Size


TileStep: TypeAlias = Callable[[Size, Pointer, Pointer], None]
"""Given a tile's number in the block and its rows' addresses, adds the slab to its sums."""


class Panels(Protocol):
    @property
    def tiling(self) -> Tiling: ...

    @property
    def granule(self) -> int:
        """Slabs begin at multiples of this depth."""
        ...

    @property
    def row_bytes(self) -> int:
        """What one step in depth takes of the cache."""
        ...

    def steps(self, work: Work, slab: Slab) -> TileStep: ...


@dataclass(frozen=True)
class PlainPanels:
    """[problem, panel, depth, column], in the form that tiles read."""

    memory: Memory
    tiling: Tiling

    @property
    def granule(self) -> int:
        return self.tiling.granule

    @property
    def row_bytes(self) -> int:
        return self.tiling.columns * self.memory.base.dtype.itemsize

    def steps(self, work: Work, slab: Slab) -> TileStep:
        weights = self.memory.base + self.memory.offset((slab.problem, slab.panel, slab.start, 0))
        return packed_tiles(self.tiling, slab, weights, self.row_bytes)


def packed_tiles(tiling: Tiling, slab: Slab, weights: Pointer, row_bytes: int | None) -> TileStep:
    """With `row_bytes`, the tiles share the job of fetching the slab that follows."""

    def step(tile: Size, rows: Pointer, sums: Pointer) -> None:
        prefetch = None
        if row_bytes is not None:
            stride = minimum(ceil_divide(row_bytes * tiling.group, slab.tiles), _CACHE_LINE)
            ahead = slab.depth * row_bytes + tile * stride * (slab.depth // tiling.group)
            prefetch = Prefetch(weights.to(UINT8) + ahead, stride)
        multiply_tile(
            tiling,
            slab.all_rows,
            slab.first_row + tile * tiling.rows,
            rows=rows,
            runs=slab.runs,
            panel=weights,
            sums=(sums, tiling.columns),
            resume=slab.start,
            prefetch=prefetch,
            single=slab.single,
        )

    return step


def unpacking_steps(
    work: Work,
    tiling: Tiling,
    slab: Slab,
    expand: Callable[[Pointer], object],
    multiply_row: Callable[[Pointer, Pointer], object],
) -> TileStep:
    """For operands that tiles cannot read as they are stored.

    A row or two go through `multiply_row`, which unpacks in registers. For more, `expand` turns
    the slab into floats in scratch.
    """
    floats = work.scratch(tiling.dtype, (slab.most_depth + tiling.lanes) * tiling.columns)
    few = dsl.truth_of(slab.all_rows <= _FEW_ROWS)
    with dsl.when(~few):
        expand(floats)
    in_tiles = packed_tiles(tiling, slab, floats, None)

    def step(tile: Size, rows: Pointer, sums: Pointer) -> None:
        with dsl.when(~few):
            in_tiles(tile, rows, sums)
        with dsl.when(few):
            for row in dsl.loop(slab.all_rows):
                multiply_row(
                    Pointer.at(rows[row], tiling.dtype) + slab.start, sums + row * tiling.columns
                )

    return step
