"""The kernel for anything elementwise: it copies a source to a sink, and they do the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnxjit import dsl
from onnxjit.core import dtypes
from onnxjit.core.dtypes import DType
from onnxjit.core.sizes import Size, ceil_divide, minimum, product, stride_of
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import WIDEST_STRIDE, Lanes, Memory, Sink, Source, fitting_width
from onnxjit.kernels.nest import Loop, Nest, run_parallel
from onnxjit.kernels.work import Work

_PIECE_BYTES = 1 << 14


def fill(work: Work, sink: Sink, source: Source, cycles: int) -> None:
    """`cycles` is what a vector of the source costs."""
    nest = Nest(sink.shape, lambda index: source.addresses(index) + sink.addresses(index))
    loops, reads = nest.loops, source.addresses(nest.index)
    widest = dsl.target().lanes(sink.dtype)
    if len(loops) > 1 and nest.contiguous(loops[-1], reads) < 0:
        best = max(loops, key=lambda loop: nest.contiguous(loop, reads))
        interleaved = isinstance(best.extent, int) and best.extent <= WIDEST_STRIDE
        close = interleaved and any(stride_of(a, loops[-1].variable) == best.extent for a in reads)
        if nest.contiguous(best, reads) > 0 and not close:
            _fill_across(work, nest, best, sink, source, cycles)
            return
    width = fitting_width(loops[-1].extent, widest) if loops else 1
    for lanes in run_parallel(work, loops, width, cycles):
        sink.store(nest.index, source.load(nest.index, lanes), lanes)


def update(
    work: Work, source: Source, tables: Sequence[Memory], rule: Callable[..., Sequence[Value]]
) -> None:
    """Replace the tables' elements by what the rule makes of the source's and of them."""
    nest = Nest(source.shape, lambda i: source.addresses(i) + [x.offset(i) for x in tables])
    width = dsl.target().lanes(source.dtype) if nest.loops else 1
    for lanes in run_parallel(work, nest.loops, width, 6 * len(tables)):
        places = [(table.base, table.offset(nest.index)) for table in tables]
        olds = (dsl.cast(lanes.load(*place), source.dtype) for place in places)
        for (base, offset), new in zip(places, rule(source.load(nest.index, lanes), *olds)):
            lanes.store(base, offset, dsl.cast(new, base.dtype))


def copy_past_caches(
    work: Work, target: Pointer, source: Pointer, rows: Size, length: Size, pitch: Size
) -> None:
    """Rows that lie end to end go `pitch` apart. All are whole, aligned cache lines of bytes."""
    width = dsl.target().vector_bytes
    for row, piece in work.grid([rows, ceil_divide(length, _PIECE_BYTES)], rows * length // 8):
        for offset in dsl.loop(
            minimum((piece + 1) * _PIECE_BYTES, length), piece * _PIECE_BYTES, 64
        ):
            for part in range(0, 64, width):
                value = (source + (row * length + offset + part)).load(width)
                (target + (row * pitch + offset + part)).store_past_caches(value)
    dsl.finish_stores()


def _fill_across(
    work: Work, nest: Nest, along: Loop, sink: Sink, source: Source, cycles: int
) -> None:
    """Read along one loop and write along the last, turning squares round in between."""
    *others, across = (loop for loop in nest.loops if loop is not along)
    side = max(
        fitting_width(loop.extent, dsl.target().lanes(sink.dtype)) for loop in (along, across)
    )
    extents = [
        *(loop.extent for loop in others),
        *(ceil_divide(loop.extent, side) for loop in (across, along)),
    ]
    variables = [*(loop.variable for loop in others), *map(dsl.new_counter, extents[-2:])]
    for *_, row_block, column_block in work.grid(
        extents, product(extents) * side * (cycles + 4), variables
    ):
        top, left = row_block * side, column_block * side
        rows, columns = minimum(across.extent - top, side), minimum(along.extent - left, side)

        def load(row: Size, top: Size = top, left: Size = left, columns: Size = columns) -> Value:
            dsl.bind(across.variable, top + row)
            dsl.bind(along.variable, left)
            count = None if along.extent % side == 0 else columns
            return source.load(nest.index, Lanes(along.variable, side, count))

        square = turned(sink.dtype, side, rows, load)
        for column in dsl.loop(columns):
            dsl.bind(across.variable, top)
            dsl.bind(along.variable, left + column)
            lanes = Lanes(across.variable, side, None if across.extent % side == 0 else rows)
            sink.store(nest.index, (square + column * side).load(side), lanes)


def turned(dtype: DType, side: int, rows: Size, load: Callable[[Size], Value]) -> Pointer:
    """A square on the stack whose first columns are the vectors that `load` gives for each row."""
    square = dsl.local(dtype, side * side)
    for row in dsl.loop(rows):
        (square + row * side).store(dsl.splat(load(row), side))
    _transpose_square(square, bits=8 * dtype.itemsize, side=side)
    return square


@dsl.subroutine(dsl.PointerTo(dsl.ADDRESS))
def _transpose_square(square: Pointer, *, bits: int, side: int) -> None:
    starts = [square.to(dtypes.integer(bits)) + row * side for row in range(side)]
    for start, column in zip(starts, dsl.transposed([start.load(side) for start in starts])):
        start.store(column)
