"""Convolution with one filter for each channel, channels last."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from onnxjit import dsl
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Index, Size, ceil_divide, minimum, product
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Memory, Sink, fitting_width, vectors
from onnxjit.kernels.images import PaddedImage
from onnxjit.kernels.work import Work

MOST_TAPS = 128
"""The window is unrolled, so there is a limit."""

Taps = dict[tuple[tuple[int, ...], int], Pointer]
"""The pixels that a block of neighbours reads, by tap on the outer axes and by column."""


def neighbours(along: Window) -> int:
    """How many pixels are computed together, sharing their loads and overlapping their sums."""
    return 8 if along.size > 3 and along.dilation == 1 and dsl.target().registers >= 32 else 4


def taps_of(windows: Sequence[Window], pixel: Callable[[tuple[int, ...], int], Pointer]) -> Taps:
    *across, along = windows
    count = neighbours(along)
    columns = sorted(
        {p * along.stride + tap * along.dilation for p in range(count) for tap in range(along.size)}
    )
    outer = itertools.product(*(range(window.size) for window in across))
    return {(tap, column): pixel(tap, column) for tap in outer for column in columns}


def filter_block(
    sink: Sink,
    filters: Memory,
    along: Window,
    taps: Taps,
    first: Index,
    channel: Size,
    lanes: Lanes,
) -> None:
    """Compute the neighbours from the pixel `first` on. `taps` point at channel zero."""
    count = neighbours(along)
    sums, length = [dsl.constant(0, sink.dtype, lanes.width)] * count, sink.shape[-2]
    for tap in dict.fromkeys(tap for tap, _ in taps):
        inputs = {
            c: dsl.cast(lanes.load(pixel, channel), sink.dtype)
            for (t, c), pixel in taps.items()
            if t == tap
        }
        for last in range(along.size):
            weight = lanes.load(filters.base, filters.offset((*tap, last, 0, channel)))
            for p in range(count):
                sums[p] = dsl.multiply_add(
                    inputs[p * along.stride + last * along.dilation], weight, sums[p]
                )
    if length % count == 0:
        for p, total in enumerate(sums):
            sink.store((*first[:-1], first[-1] + p, channel), total, lanes)
        return
    # Stored behind a test each, the sums would be computed there too, from spilt operands.
    kept = dsl.local(sink.dtype, count * lanes.width)
    for p, total in enumerate(sums):
        (kept + p * lanes.width).store(total)
    for step in dsl.loop(minimum(length - first[-1], count)):
        sink.store(
            (*first[:-1], first[-1] + step, channel),
            (kept + step * lanes.width).load(lanes.width),
            lanes,
        )


def convolve_depthwise(
    work: Work, sink: Sink, image: Memory, filters: Memory, windows: Sequence[Window], fill: Value
) -> None:
    """`filters` is [*window, 1, channels]. A pixel in the padding is read from a row of `fill`."""
    *outer, length, channels = sink.shape
    count = neighbours(windows[-1])
    width, padded = (
        fitting_width(channels, dsl.target().lanes(sink.dtype)),
        PaddedImage(work, image, fill),
    )

    def pixel(first: Index, tap: tuple[int, ...], column: int) -> Pointer:
        place = map(Window.source, windows, first[1:-1], tap)
        return padded.pixel((first[0], *place, windows[-1].source(first[-1], 0) + column))

    cycles = product(sink.shape) * product(window.size for window in windows) // width
    for *position, block in work.grid([*outer, ceil_divide(length, count)], cycles):
        first = *position, block * count
        taps = taps_of(windows, partial(pixel, first))
        for channel, lanes in vectors(channels, width):
            filter_block(sink, filters, windows[-1], taps, first, channel, lanes)
