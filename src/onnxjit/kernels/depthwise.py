"""Convolution with one filter for each channel, channels last."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from onnxjit import dsl
from onnxjit.core.layout import Window
from onnxjit.core.sizes import ceil_divide, product
from onnxjit.dsl import Value
from onnxjit.kernels.access import Memory, Sink, fitting_width, vectors
from onnxjit.kernels.images import PaddedImage
from onnxjit.kernels.work import Work

MOST_TAPS = 128
"""The window is unrolled, so there is a limit."""
_PIXELS = 4  # neighbours computed together, which share most of their loads


def convolve_depthwise(
    work: Work, sink: Sink, image: Memory, filters: Memory, windows: Sequence[Window], fill: Value
) -> None:
    """`filters` is [*window, 1, channels]. A pixel in the padding is read from a row of `fill`."""
    *outer, length, channels = sink.shape
    *across, along = windows
    dtype = sink.dtype
    width = fitting_width(channels, dsl.target().lanes(dtype))
    padded = PaddedImage(work, image, fill)
    taps = list(itertools.product(*(range(window.size) for window in across)))
    columns = sorted(
        {
            p * along.stride + tap * along.dilation
            for p in range(_PIXELS)
            for tap in range(along.size)
        }
    )
    blocks = ceil_divide(length, _PIXELS)
    cycles = product(sink.shape) * len(taps) * along.size // width
    for batch, *position, block in work.grid([*outer, blocks], cycles):
        first = block * _PIXELS
        pixels = {
            (tap, column): padded.pixel(
                (batch, *map(Window.source, across, position, tap), along.source(first, 0) + column)
            )
            for tap in taps
            for column in columns
        }
        for channel, lanes in vectors(channels, width):
            sums = [dsl.constant(0, dtype, width)] * _PIXELS
            for tap in taps:
                inputs = {
                    column: dsl.cast(lanes.load(pixels[tap, column], channel), dtype)
                    for column in columns
                }
                for last in range(along.size):
                    weight = lanes.load(filters.base, filters.offset((*tap, last, 0, channel)))
                    for p in range(_PIXELS):
                        value = inputs[p * along.stride + last * along.dilation]
                        sums[p] = dsl.multiply_add(value, weight, sums[p])
            for p, total in enumerate(sums):
                with dsl.when(p == 0 or length % _PIXELS == 0 or first + p < length):
                    sink.store((batch, *position, first + p, channel), total, lanes)
