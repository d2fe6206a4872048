"""Matrix products and convolutions against packed panels, blocked for the cache.

A task is one panel times one block of rows. A slab of the panel stays in cache while the rows
pass over it, and the next slab is fetched meanwhile. Each finished tile goes to the sink while it
is still in the first-level cache, which is where biases and activations happen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.core.layout import Window, unflatten
from onnxjit.core.sizes import (
    Expression,
    Index,
    Size,
    as_condition,
    ceil_divide,
    clamp,
    estimate,
    linear_stride,
    maximum,
    minimum,
    product,
    round_up,
    total,
)
from onnxjit.dsl import Value
from onnxjit.kernels.access import Lanes, Memory, Sink
from onnxjit.kernels.panels import Panels, Slab
from onnxjit.kernels.work import THREADS, Work

_SLAB_BYTES = 128 * 1024
_BLOCK_ROWS = 264
_SHALLOW = 160  # up to this depth, the loop over a finished tile takes a share worth unrolling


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


def _multiply(work: Work, left: Rows, panels: Panels, columns: Size, store: Store) -> None:
    """`store` gets the problem, the row and the column."""
    tiling, width = panels.tiling, panels.tiling.columns
    panel_count, depth = ceil_divide(columns, width), left.runs * left.run_length
    # Long runs are cut into pieces, and a slab is a whole number of those.
    pieces = maximum(ceil_divide(left.run_length * panels.row_bytes, _SLAB_BYTES), 1)
    piece = round_up(ceil_divide(left.run_length, pieces), panels.granule)
    entries = left.runs * pieces
    slab_entries = clamp(
        _SLAB_BYTES // maximum(piece * panels.row_bytes, 1), 1, maximum(entries, 1)
    )
    slabs = maximum(ceil_divide(entries, slab_entries), 1)
    table = work.scratch(INT64, 2 * entries)

    def depth_at(entry: Size) -> Size:
        return dsl.let(
            entry // pieces * left.run_length + minimum(entry % pieces * piece, left.run_length)
        )

    for entry in dsl.loop(entries):
        table[2 * entry] = dsl.value_of(left.run_start(entry // pieces) + entry % pieces * piece)
        table[2 * entry + 1] = dsl.value_of(depth_at(entry + 1) - depth_at(entry))

    tiles = ceil_divide(left.count, tiling.rows)
    # Where activations outweigh weights, threads keep to their own rows from layer to layer.
    # Otherwise they keep to their own panels, and cut rows only to share those out evenly.
    by_rows = as_condition(
        left.count * (left.run_length + columns) >= 2 * depth * columns
    ).as_size()
    least, units = ceil_divide(left.count, _BLOCK_ROWS), left.problems * panel_count
    uneven = (
        minimum(units * least % THREADS, 1) * as_condition(units * least < 8 * THREADS).as_size()
    )
    shared = minimum(round_up(least, THREADS), ceil_divide(tiles, 2))
    block_tiles = ceil_divide(tiles, maximum(least, maximum(by_rows, uneven) * shared))
    block_rows, blocks = block_tiles * tiling.rows, ceil_divide(tiles, block_tiles)
    most_rows = round_up(_BLOCK_ROWS, tiling.rows) + tiling.rows
    addresses = work.scratch(INT64, most_rows)
    sums = work.scratch(tiling.dtype, (tiling.rows if slabs == 1 else most_rows) * width)
    cycles = (
        left.problems
        * panel_count
        * (left.count + 8)
        * (depth // tiling.group + 8)
        * tiling.vectors
        // 2
    )
    shallow = estimate(depth) <= _SHALLOW * tiling.group
    for (task,) in work.grid([blocks * units], cycles):
        row_major, panel_major = (
            unflatten(task, [blocks, units]),
            unflatten(task, [units, blocks])[::-1],
        )
        block, unit = (
            dsl.as_size(dsl.select(dsl.truth_of(by_rows > 0), *map(dsl.value_of, options)), limit)
            for options, limit in zip(zip(row_major, panel_major), (blocks, units))
        )
        problem, panel = map(
            dsl.let, unflatten(unit, [left.problems, panel_count]), [left.problems, panel_count]
        )
        first = dsl.let(block * block_rows, left.count)
        height = dsl.let(minimum(left.count - first, block_rows))
        for row in dsl.loop(round_up(height, tiling.rows)):
            real = dsl.let(first + minimum(row, height - 1), left.count)
            addresses[row] = (left.memory.base + left.start(problem, real)).integer
        for number in dsl.loop(slabs):
            entry = number * slab_entries
            count, start = minimum(entries - entry, slab_entries), depth_at(entry)
            slab = Slab(
                problem, panel, start, dsl.let(depth_at(entry + count) - start), slab_entries * piece,
                (table + 2 * entry, count), left.run_length == tiling.group,
                left.count, first, ceil_divide(height, tiling.rows),
            )  # fmt: skip
            step = panels.steps(work, slab)
            for tile in dsl.loop(slab.tiles):
                top = tile * tiling.rows
                result = sums if slabs == 1 else sums + top * width
                step(tile, addresses + top, result)
                with dsl.when(number >= slabs - 1):
                    for row in dsl.loop(minimum(height - top, tiling.rows)):
                        real = dsl.let(first + top + row, left.count)
                        for column, lanes in tiling.across_panel(
                            panel * width, columns, unrolled=shallow
                        ):
                            value = (result + ((row - panel) * width + column)).load(tiling.lanes)
                            store(problem, real, column, value, lanes)


def multiply(work: Work, sink: Sink, left: Memory, panels: Panels, batch_axes: int) -> None:
    """The left operand's first `batch_axes` axes each have a matrix of their own in `panels`."""
    batch, outer, depth = left.shape[:batch_axes], left.shape[batch_axes:-1], left.shape[-1]

    def index(problem: Size, row: Size) -> Index:
        return *unflatten(problem, batch), *unflatten(row, outer)

    def store(problem: Size, row: Size, column: Expression, value: Value, lanes: Lanes) -> None:
        sink.store((*index(problem, row), column), value, lanes)

    def start(problem: Size, row: Size) -> Size:
        return left.offset((*index(problem, row), 0))

    rows = Rows(left, product(batch), product(outer), start, 1, lambda _: 0, depth)
    _multiply(work, rows, panels, sink.shape[-1], store)


def convolve(
    work: Work, sink: Sink, image: Memory, panels: Panels, windows: Sequence[Window], groups: int
) -> None:
    """The image has been padded already, and may have any strides. Each group is a problem."""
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
    while axes and (axes[-1][0] in (0, 1) or length in (0, axes[-1][1])):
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

    runs = product(n for n, _ in axes)  # with no channels there is still one, of no length
    rows = Rows(
        image,
        groups,
        product(pixels),
        start,
        maximum(runs, 1),
        run_start,
        length * minimum(runs, 1),
    )
    _multiply(work, rows, panels, outputs // groups, store)


def correlate(
    work: Work, sink: Sink, image: Memory, panels: Panels, windows: Sequence[Window], groups: int
) -> None:
    """The gradient of `convolve`'s filters. A row is one channel at one tap, and pixels are depth."""
    *filters, outputs = sink.shape
    pixels = [image.shape[0], *(w.count(n) for w, n in zip(windows, image.shape[1:]))]

    def start(group: Size, row: Size) -> Size:
        *taps, channel = unflatten(row, filters)
        position = (w.source(0, tap) for w, tap in zip(windows, taps))
        return image.offset((0, *position, group * filters[-1] + channel))

    def run_start(pixel: Size) -> Size:
        batch, *position = unflatten(pixel, pixels)
        index = batch, *(w.source(i, 0) for w, i in zip(windows, position)), 0
        return image.offset(index) - start(0, 0)

    def store(group: Size, row: Size, column: Expression, value: Value, lanes: Lanes) -> None:
        sink.store((*unflatten(row, filters), group * (outputs // groups) + column), value, lanes)

    rows = Rows(image, groups, product(filters), start, product(pixels), run_start, 1)
    _multiply(work, rows, panels, outputs // groups, store)
