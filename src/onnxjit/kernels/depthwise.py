"""Convolution with one filter for each channel, channels last."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Index, Size, ceil_divide, maximum, minimum, product, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Memory, Sink, fitting_width, vectors
from onnxjit.kernels.images import PaddedImage
from onnxjit.kernels.tile import Tiling, multiply_tile
from onnxjit.kernels.work import THREADS, Work

MOST_TAPS = 128
"""The window is unrolled, so there is a limit."""
_PIXELS = 4  # neighbours computed together, which share most of their loads
_BAND_ROWS = 32

Taps = dict[tuple[tuple[int, ...], int], Pointer]
"""The pixels that a block of neighbours reads, by tap on the outer axes and by column."""


def _taps(windows: Sequence[Window], pixel: Callable[[tuple[int, ...], int], Pointer]) -> Taps:
    *across, along = windows
    columns = sorted(
        {
            p * along.stride + tap * along.dilation
            for p in range(_PIXELS)
            for tap in range(along.size)
        }
    )
    outer = itertools.product(*(range(window.size) for window in across))
    return {(tap, column): pixel(tap, column) for tap in outer for column in columns}


def _filter_block(
    sink: Sink,
    filters: Memory,
    along: Window,
    taps: Taps,
    first: Index,
    channel: Size,
    lanes: Lanes,
) -> None:
    """Compute the neighbours from the pixel `first` on. `taps` point at channel zero."""
    sums, length = [dsl.constant(0, sink.dtype, lanes.width)] * _PIXELS, sink.shape[-2]
    for tap in dict.fromkeys(tap for tap, _ in taps):
        inputs = {
            c: dsl.cast(lanes.load(pixel, channel), sink.dtype)
            for (t, c), pixel in taps.items()
            if t == tap
        }
        for last in range(along.size):
            weight = lanes.load(filters.base, filters.offset((*tap, last, 0, channel)))
            for p in range(_PIXELS):
                sums[p] = dsl.multiply_add(
                    inputs[p * along.stride + last * along.dilation], weight, sums[p]
                )
    for p, total in enumerate(sums):
        with dsl.when(p == 0 or length % _PIXELS == 0 or first[-1] + p < length):
            sink.store((*first[:-1], first[-1] + p, channel), total, lanes)


def convolve_depthwise(
    work: Work, sink: Sink, image: Memory, filters: Memory, windows: Sequence[Window], fill: Value
) -> None:
    """`filters` is [*window, 1, channels]. A pixel in the padding is read from a row of `fill`."""
    *outer, length, channels = sink.shape
    width, padded = (
        fitting_width(channels, dsl.target().lanes(sink.dtype)),
        PaddedImage(work, image, fill),
    )

    def pixel(first: Index, tap: tuple[int, ...], column: int) -> Pointer:
        place = map(Window.source, windows, first[1:-1], tap)
        return padded.pixel((first[0], *place, windows[-1].source(first[-1], 0) + column))

    cycles = product(sink.shape) * product(window.size for window in windows) // width
    for *position, block in work.grid([*outer, ceil_divide(length, _PIXELS)], cycles):
        first = *position, block * _PIXELS
        taps = _taps(windows, partial(pixel, first))
        for channel, lanes in vectors(channels, width):
            _filter_block(sink, filters, windows[-1], taps, first, channel, lanes)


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
    """A 1x1 convolution, `activate`, and a depthwise one, on an image of two axes.

    The wide image between them exists only as the few rows of one panel that a window covers.
    """
    batch, height, length, channels = sink.shape
    (down, along), (_, rows_in, pixels_in, depth), width = windows, image.shape, tiling.columns
    pitch = maximum(along.source(round_up(length, _PIXELS), along.size), pixels_in) + along.before
    ring, sums = (
        work.scratch(sink.dtype, down.span * pitch * width),
        dsl.local(sink.dtype, tiling.rows * width),
    )
    addresses, run = dsl.local(INT64, tiling.rows), dsl.local(INT64, 2)
    run[0], run[1] = 0, dsl.value_of(depth)

    def slot(row: Size) -> Pointer:
        """For a row counted from the top of the padding."""
        return ring + dsl.let(row % down.span) * pitch * width

    def clear(row: Pointer, start: Size, stop: Size) -> None:
        for offset in dsl.loop(stop * width, start * width, tiling.lanes):
            (row + offset).store(dsl.constant(0, sink.dtype, tiling.lanes))

    def expand(n: Size, row: Size, panel: Size, target: Pointer) -> None:
        for left in dsl.loop(pixels_in, step=tiling.rows):
            for p in range(tiling.rows):
                addresses[p] = (
                    image.base + image.offset((n, row, minimum(left + p, pixels_in - 1), 0))
                ).integer
            weights = panels.base + panels.offset((0, panel, 0, 0))
            multiply_tile(
                tiling,
                pixels_in,
                left,
                rows=addresses,
                runs=(run, 1),
                panel=weights,
                sums=(sums, width),
            )
            for offset in dsl.loop(minimum(pixels_in - left, tiling.rows)):
                for channel, lanes in tiling.across_panel(panel * width, channels, unrolled=True):
                    place = (offset - panel) * width + channel
                    (target + (left * width + place)).store(
                        activate(channel, (sums + place).load(lanes.width), lanes)
                    )

    bands = minimum(round_up(ceil_divide(height, _BAND_ROWS), THREADS), ceil_divide(height, 4))
    cycles = batch * rows_in * pixels_in * channels * (depth + 16) // (2 * tiling.lanes)
    for n, band, panel in work.grid([batch, bands, panels.shape[1]], cycles):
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
                    expand(
                        n,
                        dsl.let(row - down.before, rows_in),
                        panel,
                        slot(row) + along.before * width,
                    )
                with dsl.when(~inside):
                    clear(slot(row), 0, pitch)
            lines = [slot(y * down.stride + tap * down.dilation) for tap in range(down.size)]
            for block in dsl.loop(ceil_divide(length, _PIXELS)):
                x = block * _PIXELS
                taps = _taps(windows, partial(_in_ring, lines, x * along.stride - panel, width))
                for channel, lanes in tiling.across_panel(panel * width, channels):
                    _filter_block(sink, filters, along, taps, (n, y, x), channel, lanes)


def _in_ring(
    lines: Sequence[Pointer], start: Size, width: int, tap: tuple[int, ...], column: int
) -> Pointer:
    return lines[tap[0]] + (start + column) * width
