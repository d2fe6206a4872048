"""Copying between layouts, a square of vectors at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from onnxjit import dsl
from onnxjit.core import dtypes
from onnxjit.core.dtypes import INT64, DType
from onnxjit.core.layout import unflatten
from onnxjit.core.sizes import (
    Size,
    ceil_divide,
    minimum,
    product,
    stride_of,
)
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Sink, Source, fitting_width
from onnxjit.kernels.nest import Loop, Nest
from onnxjit.kernels.work import Work

_RUN_BYTES = 512  # what is written of one row before going on to others
_ANY = dsl.PointerTo(dsl.ADDRESS)


def transpose(work: Work, nest: Nest, along: Loop, sink: Sink, source: Source, cycles: int) -> None:
    """Read along one loop and write along the last, turning squares round in between."""
    others, widest = (
        [loop for loop in nest.loops if loop is not along],
        dsl.target().lanes(sink.dtype),
    )
    across, [written] = [others.pop()], sink.addresses(nest.index)
    while others and (length := product(loop.extent for loop in across)) in range(widest):
        if stride_of(written, others[-1].variable) != length:
            break
        across.insert(0, others.pop())  # the source's rows are read one by one, wherever they lie
    length = product(lengths := [loop.extent for loop in across])
    side = max(fitting_width(extent, widest) for extent in (along.extent, length))
    reach = max(_RUN_BYTES // (side * sink.dtype.itemsize), 1) * side
    blocks = [ceil_divide(length, reach), ceil_divide(along.extent, side)]
    extents = [*(loop.extent for loop in others), *blocks]
    variables = [*(loop.variable for loop in others), *map(dsl.new_counter, blocks)]

    places = [place for x in (source, sink) if (place := x.place(nest.index))]
    steps = _steps([offset for _, offset in places], along, across[-1])

    def go_to(row: Sequence[Size], column: Size) -> None:
        for loop, position in zip([*across, along], [*row, column], strict=True):
            dsl.bind(loop.variable, position)

    def load(top: Size, left: Size, count: Size | None, row: Size) -> Value:
        go_to(unflatten(top + row, lengths), left)
        return source.load(nest.index, Lanes(along.variable, side, count))

    for *_, run, block in work.grid(extents, product(extents) * reach * (cycles + 4), variables):
        left = block * side
        columns = side if along.extent % side == 0 else minimum(along.extent - left, side)
        for top in dsl.loop(minimum((run + 1) * reach, length), run * reach, side):
            rows = side if length % side == 0 else minimum(length - top, side)
            direct = dsl.truth_of(False)
            if len(across) == 1 and steps:
                direct = dsl.truth_of(rows + columns >= 2 * side)
                go_to([top], left)
                with dsl.when(direct):
                    (origin, target), (pitch, stride) = (
                        (base + offset for base, offset in places),
                        steps,
                    )
                    _transpose_square(
                        origin, pitch, target, stride, bits=8 * sink.dtype.itemsize, side=side
                    )
            with dsl.when(~direct):
                count = None if columns == side else columns
                square = turned(sink.dtype, side, rows, partial(load, top, left, count))
                for column in dsl.loop(columns):
                    go_to([*[0] * (len(across) - 1), top], left + column)
                    lanes = Lanes(across[-1].variable, side, None if rows == side else rows)
                    sink.store(nest.index, (square + column * side).load(side), lanes)


def _steps(offsets: Sequence[Size], along: Loop, across: Loop) -> tuple[Size, Size] | None:
    """The distances between a square's rows on both sides, if both are plain rows of memory."""
    match [[stride_of(offset, loop.variable) for loop in (along, across)] for offset in offsets]:
        case [[1, pitch], [stride, 1]] if pitch is not None and stride is not None:
            return pitch, stride
    return None


def turned(dtype: DType, side: int, rows: Size, load: Callable[[Size], Value]) -> Pointer:
    """A square on the stack whose first columns are the vectors that `load` gives for each row."""
    square = dsl.local(dtype, side * side)
    for row in dsl.loop(rows):
        (square + row * side).store(dsl.splat(load(row), side))
    _transpose_square(square, side, square, side, bits=8 * dtype.itemsize, side=side)
    return square


@dsl.subroutine(_ANY, INT64, _ANY, INT64)
def _transpose_square(
    origin: Pointer, pitch: Value, target: Pointer, stride: Value, *, bits: int, side: int
) -> None:
    origin, target, rows = origin.to(dtypes.integer(bits)), target.to(dtypes.integer(bits)), []
    for _ in range(side):
        rows.append(origin.load(side))
        origin += pitch
    for column in dsl.transposed(rows):
        target.store(column)
        target += stride
