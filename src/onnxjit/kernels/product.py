"""Matrix products and convolutions against packed panels, blocked for the cache.

A task is one panel times one block of rows. A slab of the panel stays in cache while the rows
pass over it, and the next slab is fetched meanwhile. Each finished tile goes to the sink while it
is still in the first-level cache, which is where biases and activations happen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import INT64, UINT8
from onnxjit.core.layout import Window, unflatten
from onnxjit.core.sizes import (
    Expression,
    Index,
    Size,
    ceil_divide,
    clamp,
    linear_stride,
    maximum,
    minimum,
    product,
    round_up,
    total,
)
from onnxjit.dsl import Value
from onnxjit.kernels.access import Lanes, Memory, Sink
from onnxjit.kernels.tile import Prefetch, Tiling, multiply_tile
from onnxjit.kernels.work import THREADS, Work

_SLAB_BYTES = 128 * 1024
_BLOCK_ROWS = 264
_CACHE_LINE = 64


@dataclass(frozen=True)
class Rows:
    """The left operand: for each of several problems, rows that are made of equal runs."""

    memory: Memory
    problems: Size
    count: Size
    start: Callable[[Size, Size], Size]
    """The offset of a row, given the problem and the row."""
    runs: Size
    run_start: Callable[[Size], Size]
    run_length: Size


Store = Callable[[Size, Size, Expression, Value, Lanes], None]


def _multiply(
    work: Work, left: Rows, panels: Memory, tiling: Tiling, columns: Size, store: Store
) -> None:
    """`panels` is [problem, panel, depth, column]. `store` gets the problem, row and column."""
    panel_count, depth, width = panels.shape[1], panels.shape[2], tiling.columns
    row_bytes = width * panels.base.dtype.itemsize
    # Long runs are cut into pieces, and a slab is a whole number of those.
    pieces = maximum(ceil_divide(left.run_length * row_bytes, _SLAB_BYTES), 1)
    piece = ceil_divide(left.run_length, pieces)
    entries = left.runs * pieces
    slab_entries = clamp(_SLAB_BYTES // maximum(piece * row_bytes, 1), 1, entries)
    slabs = ceil_divide(entries, slab_entries)
    table = work.scratch(INT64, 2 * entries)

    def depth_at(entry: Size) -> Size:
        return entry // pieces * left.run_length + entry % pieces * piece

    for entry in dsl.loop(entries):
        skipped = entry % pieces * piece
        table[2 * entry] = dsl.value_of(left.run_start(entry // pieces) + skipped)
        table[2 * entry + 1] = dsl.value_of(clamp(left.run_length - skipped, 0, piece))

    tiles = ceil_divide(left.count, tiling.rows)
    for_threads = minimum(
        ceil_divide(3 * THREADS - 2, left.problems * panel_count), ceil_divide(tiles, 2)
    )
    block_tiles = ceil_divide(tiles, maximum(ceil_divide(left.count, _BLOCK_ROWS), for_threads))
    block_rows, blocks = block_tiles * tiling.rows, ceil_divide(tiles, block_tiles)
    most_rows = round_up(_BLOCK_ROWS, tiling.rows) + tiling.rows
    addresses = work.scratch(INT64, most_rows)
    sums = work.scratch(tiling.dtype, (tiling.rows if slabs == 1 else most_rows) * width)
    cycles = left.problems * panel_count * (left.count + 8) * (depth + 8) * tiling.vectors // 2
    for problem, block, panel in work.grid([left.problems, blocks, panel_count], cycles):
        first = dsl.let(block * block_rows, left.count)
        height = dsl.let(minimum(left.count - first, block_rows))
        for row in dsl.loop(round_up(height, tiling.rows)):
            real = dsl.let(first + minimum(row, height - 1), left.count)
            addresses[row] = (left.memory.base + left.start(problem, real)).integer
        for slab in dsl.loop(slabs):
            entry = slab * slab_entries
            count = minimum(entries - entry, slab_entries)
            weights = panels.base + panels.offset((problem, panel, depth_at(entry), 0))
            slab_depth = depth_at(entry + count) - depth_at(entry)
            step = minimum(ceil_divide(row_bytes, ceil_divide(height, tiling.rows)), _CACHE_LINE)
            upcoming = (weights + slab_depth * width).to(UINT8)
            for tile in dsl.loop(ceil_divide(height, tiling.rows)):
                top = tile * tiling.rows
                result = sums if slabs == 1 else sums + top * width
                multiply_tile(
                    tiling,
                    left.count,
                    first + top,
                    rows=addresses + top,
                    runs=(table + 2 * entry, count),
                    panel=weights,
                    sums=(result, width),
                    resume=slab,
                    prefetch=Prefetch(upcoming + tile * step * slab_depth, step),
                )
                with dsl.when(slab >= slabs - 1):
                    for row in dsl.loop(minimum(height - top, tiling.rows)):
                        real = dsl.let(first + top + row, left.count)
                        for column, lanes in tiling.across_panel(panel * width, columns):
                            value = (result + ((row - panel) * width + column)).load(tiling.lanes)
                            store(problem, real, column, value, lanes)


def multiply(
    work: Work, sink: Sink, left: Memory, panels: Memory, tiling: Tiling, batch_axes: int
) -> None:
    """The left operand's first `batch_axes` axes each have a matrix of their own in `panels`."""
    batch, outer, depth = left.shape[:batch_axes], left.shape[batch_axes:-1], left.shape[-1]

    def index(problem: Size, row: Size) -> Index:
        return *unflatten(problem, batch), *unflatten(row, outer)

    def store(problem: Size, row: Size, column: Expression, value: Value, lanes: Lanes) -> None:
        sink.store((*index(problem, row), column), value, lanes)

    def start(problem: Size, row: Size) -> Size:
        return left.offset((*index(problem, row), 0))

    rows = Rows(left, product(batch), product(outer), start, 1, lambda _: 0, depth)
    _multiply(work, rows, panels, tiling, sink.shape[-1], store)


def convolve(
    work: Work, sink: Sink, image: Memory, panels: Memory, tiling: Tiling, windows: Sequence[Window]
) -> None:
    """The image has been padded already, and may have any strides. Each group is a problem."""
    groups = panels.shape[0]
    *pixels, outputs = sink.shape
    channels = image.shape[-1] // groups
    probe = tuple(map(dsl.new_counter, image.shape))
    strides = [linear_stride(image.offset(probe), variable) for variable in probe[1:]]
    # The axes of a window, outermost first. Those that lie end to end make one run.
    axes: list[tuple[Size, Size]] = [
        (w.size, w.dilation * stride) for w, stride in zip(windows, strides)
    ]
    axes.append((channels, strides[-1]))
    length: Size = 1
    while axes and (axes[-1][0] == 1 or axes[-1][1] == length):
        length *= axes.pop()[0]

    def run_start(run: Size) -> Size:
        return total(
            i * stride for i, (_, stride) in zip(unflatten(run, [n for n, _ in axes]), axes)
        )

    def start(group: Size, row: Size) -> Size:
        batch, *position = unflatten(row, pixels)
        return image.offset(
            (batch, *(w.source(i, 0) for w, i in zip(windows, position)), group * channels)
        )

    def store(group: Size, row: Size, column: Expression, value: Value, lanes: Lanes) -> None:
        sink.store((*unflatten(row, pixels), group * (outputs // groups) + column), value, lanes)

    rows = Rows(
        image, groups, product(pixels), start, product(n for n, _ in axes), run_start, length
    )
    _multiply(work, rows, panels, tiling, outputs // groups, store)
