"""The three transforms of F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT64, UINT8, DType
from onnxjit.core.sizes import Size
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.access import Lanes, vectors
from onnxjit.kernels.tile import Tiling

FLOATS, WORDS, BYTES = PointerTo(FLOAT32), PointerTo(INT64), PointerTo(UINT8)
# These belong to the filters, but the pixels are transformed less often.
_SCALES = (1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24, 1)


def _of_pixels(d: Sequence[Value]) -> list[Value]:
    near_even, near_odd = d[4] - 4 * d[2], d[3] - 4 * d[1]
    far_even, far_odd = d[4] - d[2], 2 * (d[3] - d[1])
    first, last = (4 * d[n] + (d[n + 4] - 5 * d[n + 2]) for n in (0, 1))
    return [
        first,
        near_even + near_odd,
        near_even - near_odd,
        far_even + far_odd,
        far_even - far_odd,
        last,
    ]


def _of_filter(f: Sequence[Value]) -> list[Value]:
    near, far = f[0] + f[2], f[0] + 4 * f[2]
    return [f[0], near + f[1], near - f[1], far + 2 * f[1], far - 2 * f[1], f[2]]


def _of_sums(m: Sequence[Value]) -> list[Value]:
    near_even, near_odd, far_even, far_odd = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [
        m[0] + near_even + far_even,
        near_odd + 2 * far_odd,
        near_even + 4 * far_even,
        near_odd + 8 * far_odd + m[5],
    ]


def _on_both_axes(
    transform: Callable[[Sequence[Value]], list[Value]], side: int, load: Callable[[int], Value]
) -> Iterator[tuple[int, Value]]:
    """Both squares are numbered row by row."""
    columns = [
        transform([load(row * side + column) for row in range(side)]) for column in range(side)
    ]
    return enumerate(value for row in zip(*columns) for value in transform(row))


def _pixel(sources: Pointer, channel: Size, lanes: Lanes, number: int) -> Value:
    return lanes.load(Pointer.at(sources[number], FLOAT32), channel)


def _strided(first: Pointer, stride: Size, lanes: int, number: int) -> Value:
    return dsl.cast((first + number * stride).load(lanes), FLOAT32)


@dsl.subroutine(WORDS, SIZE, FLOATS, SIZE)
def transform_pixels(
    sources: Pointer, channels: Size, target: Pointer, pitch: Size, *, whole: bool
) -> None:
    """From the addresses of 36 pixels to 36 rows of channels."""
    for channel, lanes in vectors(channels, dsl.target().lanes(FLOAT32), whole=whole):
        row = target + channel
        for point, value in _on_both_axes(_of_pixels, 6, partial(_pixel, sources, channel, lanes)):
            row.store(value * (_SCALES[point // 6] * _SCALES[point % 6]))
            row += pitch


def line_of_filter(taps: Pointer, tiling: Tiling, line: int) -> list[Value]:
    """Six of the 36 points, for one vector of columns of [9, column]."""
    loaded = [_strided(taps, tiling.columns, tiling.lanes, n) for n in range(9)]
    return _of_filter([_of_filter(loaded[column::3])[line] for column in range(3)])


@dsl.subroutine(BYTES, SIZE, SIZE, FLOATS)
def transform_filters(
    filters: Pointer,
    depth: Size,
    line: Size,
    target: Pointer,
    *,
    tiling: Tiling,
    stored: DType,
    plane: int,
) -> None:
    """From [channel, 9, column] to one line of points, as 6 planes of [channel, column]."""
    for case in dsl.switch(dsl.value_of(line), range(6)):
        for channel in dsl.loop(depth):
            for column in dsl.loop(tiling.columns, step=tiling.lanes):
                taps = filters.to(stored) + (channel * 9 * tiling.columns + column)
                for point, value in enumerate(line_of_filter(taps, tiling, case)):
                    (target + (point * plane + channel * tiling.columns + column)).store(value)


@dsl.subroutine(FLOATS, FLOATS, returns=INT64)
def transform_sums(sums: Pointer, results: Pointer, *, tiling: Tiling) -> Value:
    """From [36, column] to [16, column]. Returns whether every result is finite."""
    zeros = dsl.Variable(dsl.constant(0, FLOAT32, tiling.lanes))
    for column in dsl.loop(tiling.columns, step=tiling.lanes):
        for pixel, value in _on_both_axes(
            _of_sums, 6, partial(_strided, sums + column, tiling.columns, tiling.lanes)
        ):
            (results + (pixel * tiling.columns + column)).store(value)
            zeros.value += value * 0
    return dsl.cast(~dsl.any_lane(dsl.is_nan(zeros.value)), INT64)


@dsl.subroutine(WORDS, SIZE, BYTES, FLOATS)
def convolve_directly(
    sources: Pointer,
    channels: Size,
    filters: Pointer,
    results: Pointer,
    *,
    tiling: Tiling,
    stored: DType,
) -> None:
    """For a patch with an infinity or a NaN, which the transforms smear over all its pixels."""
    for pixel in dsl.loop(16):
        for column in dsl.loop(tiling.columns, step=tiling.lanes):
            total = dsl.Variable(dsl.constant(0, FLOAT32, tiling.lanes))
            for tap in dsl.loop(9):
                source = Pointer.at(
                    sources[(pixel // 4 + tap // 3) * 6 + pixel % 4 + tap % 3], FLOAT32
                )
                for channel in dsl.loop(channels):
                    taps = filters.to(stored) + ((channel * 9 + tap) * tiling.columns + column)
                    total.value += source[channel] * tiling.load_right(taps, 0)
            (results + (pixel * tiling.columns + column)).store(total.value)
