"""A channels-last image with padding that is never copied."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.sizes import Index, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Memory
from onnxjit.kernels.work import Work


class PaddedImage:
    def __init__(self, work: Work, image: Memory, fill: Value) -> None:
        channels, width = image.shape[-1], dsl.target().lanes(fill.dtype)
        self._image, self._padding = image, work.scratch(fill.dtype, round_up(channels, width))
        for channel in dsl.loop(channels, step=width):
            (self._padding + channel).store(dsl.splat(fill, width))

    def pixel(self, index: Index) -> Pointer:
        """The channels at [batch, *space]. Outside the image they are all `fill`."""
        image, inside = self._image, dsl.truth_of(True)
        for position, size in zip(index[1:], image.shape[1:]):
            inside &= dsl.truth_of(position >= 0) & dsl.truth_of(position < size)
        address = (image.base + image.offset((*index, 0))).address
        return Pointer(dsl.select(inside, address, self._padding.address), self._padding.dtype)
