"""Depthwise convolution of an image that exists only as a ring of the rows that a window covers.

A task takes a band of rows and a strip of channels. The ring is dense and padded, so it stays in
cache and needs no test at the edges. Its rows are copied in, or computed by a 1x1 convolution.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Shape, Size, ceil_divide, maximum, minimum, product, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Memory, Sink
from onnxjit.kernels.depthwise import filter_block, neighbours, taps_of
from onnxjit.kernels.tile import Tiling, multiply_tile
from onnxjit.kernels.work import THREADS, Work

_BAND_ROWS = 32


@dataclass(frozen=True)
class _Rows:
    shape: Shape
    """Of the image, which is [batch, height, width, channels]."""
    write: Callable[[Size, Size, Size, Pointer], None]
    """Given an image, a row and a strip, writes [pixel, channel in the strip]."""
    padding: Value
    cycles: Size
    """For each vector."""


def convolve_copied_rows(
    work: Work, sink: Sink, image: Memory, filters: Memory, windows: Sequence[Window], fill: Value
) -> None:
    """For large windows, and for images that must be converted to the sink's type."""
    strips = Tiling.of(dsl.target(), sink.dtype, 2 * dsl.target().lanes(sink.dtype))

    def copy(n: Size, row: Size, strip: Size, target: Pointer) -> None:
        for pixel in dsl.loop(image.shape[2]):
            for channel, lanes in strips.across_panel(
                strip * strips.columns, image.shape[3], unrolled=True
            ):
                value = lanes.load(image.base, image.offset((n, row, pixel, channel)))
                (target + ((pixel - strip) * strips.columns + channel)).store(
                    dsl.splat(dsl.cast(value, sink.dtype), lanes.width)
                )

    _convolve(
        work,
        sink,
        _Rows(image.shape, copy, dsl.cast(fill, sink.dtype), 4),
        filters,
        strips,
        windows,
    )


def expand_and_convolve(
    work: Work,
    sink: Sink,
    image: Memory,
    panels: Memory,
    filters: Memory,
    tiling: Tiling,
    windows: Sequence[Window],
    activate: Callable[[Size, Value, Lanes], Value],
) -> None:
    """A 1x1 convolution, `activate`, and the depthwise one. Each panel makes a strip."""
    pixels, depth, width = *image.shape[2:], tiling.columns
    sums, addresses, run = (
        dsl.local(sink.dtype, tiling.rows * width),
        dsl.local(INT64, tiling.rows),
        dsl.local(INT64, 2),
    )
    run[0], run[1] = 0, dsl.value_of(depth)

    def expand(n: Size, row: Size, panel: Size, target: Pointer) -> None:
        weights = panels.base + panels.offset((0, panel, 0, 0))
        for left in dsl.loop(pixels, step=tiling.rows):
            for p in range(tiling.rows):
                addresses[p] = (
                    image.base + image.offset((n, row, minimum(left + p, pixels - 1), 0))
                ).integer
            multiply_tile(
                tiling,
                pixels,
                left,
                rows=addresses,
                runs=(run, 1),
                panel=weights,
                sums=(sums, width),
            )
            for offset in dsl.loop(minimum(pixels - left, tiling.rows)):
                for channel, lanes in tiling.across_panel(
                    panel * width, sink.shape[3], unrolled=True
                ):
                    place = (offset - panel) * width + channel
                    (target + (left * width + place)).store(
                        activate(channel, (sums + place).load(lanes.width), lanes)
                    )

    _convolve(
        work,
        sink,
        _Rows(image.shape, expand, dsl.constant(0, sink.dtype), depth // 2 + 4),
        filters,
        tiling,
        windows,
    )


def _convolve(
    work: Work, sink: Sink, rows: _Rows, filters: Memory, strips: Tiling, windows: Sequence[Window]
) -> None:
    batch, height, length, channels = sink.shape
    (down, along), (rows_in, pixels_in), width = windows, rows.shape[1:3], strips.columns
    count = neighbours(along)
    pitch = maximum(along.source(round_up(length, count), along.size), pixels_in) + along.before
    ring = work.scratch(sink.dtype, down.span * pitch * width)

    def slot(row: Size) -> Pointer:
        """For a row counted from the top of the padding."""
        return ring + dsl.let(row % down.span) * pitch * width

    def clear(row: Pointer, start: Size, stop: Size) -> None:
        for offset in dsl.loop(stop * width, start * width, strips.lanes):
            (row + offset).store(dsl.splat(rows.padding, strips.lanes))

    bands = minimum(round_up(ceil_divide(height, _BAND_ROWS), THREADS), ceil_divide(height, 4))
    cycles = (
        batch
        * channels
        * (rows_in * pixels_in * rows.cycles + product([height, length, down.size, along.size]))
        // strips.lanes
    )
    for n, band, strip in work.grid([batch, bands, ceil_divide(channels, width)], cycles):
        top, bottom = (dsl.let(edge * height // bands) for edge in (band, band + 1))
        for number in dsl.loop(down.span):
            clear(slot(number), 0, along.before)
            clear(slot(number), along.before + pixels_in, pitch)
        for y in dsl.loop(bottom, top, variable=dsl.new_counter(height)):
            kept = minimum(y - top, 1) * max(down.span - down.stride, 0)
            for row in dsl.loop(y * down.stride + down.span, y * down.stride + kept):
                inside = dsl.truth_of(row >= down.before) & dsl.truth_of(
                    row < rows_in + down.before
                )
                with dsl.when(inside):
                    rows.write(
                        n,
                        dsl.let(row - down.before, rows_in),
                        strip,
                        slot(row) + along.before * width,
                    )
                with dsl.when(~inside):
                    clear(slot(row), 0, pitch)
            lines = [slot(y * down.stride + tap * down.dilation) for tap in range(down.size)]
            for block in dsl.loop(ceil_divide(length, count)):
                x = block * count
                taps = taps_of(windows, partial(_in_ring, lines, x * along.stride - strip, width))
                for channel, lanes in strips.across_panel(strip * width, channels):
                    filter_block(sink, filters, along, taps, (n, y, x), channel, lanes)


def _in_ring(
    lines: Sequence[Pointer], start: Size, width: int, tap: tuple[int, ...], column: int
) -> Pointer:
    return lines[tap[0]] + (start + column) * width
