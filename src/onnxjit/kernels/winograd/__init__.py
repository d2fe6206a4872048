"""3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

A patch of 6x6 pixels and a filter each become 36 numbers. Their products, summed over the
channels, are 36 matrix products, and turn back into 4x4 pixels. Filters are transformed as they
are used: stored that way they would take four times the memory, and the time to read it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT64, UINT8, DType
from onnxjit.core.layout import Window, unflatten
from onnxjit.core.sizes import Size, ceil_divide, minimum, product, round_up, static
from onnxjit.dsl import SIZE, Pointer, Target
from onnxjit.kernels.access import Memory, Sink
from onnxjit.kernels.images import PaddedImage
from onnxjit.kernels.tile import Prefetch, Tiling, multiply_tile
from onnxjit.kernels.winograd import transforms
from onnxjit.kernels.winograd.transforms import BYTES, FLOATS
from onnxjit.kernels.work import THREADS, Work

_BLOCK_BYTES = 464 * 1024
_SLAB_DEPTH = 32
_SHORT_SLAB_DEPTH = 16
_FEW_PATCHES = _MOST_ROWS = 8
_STAGGER = 16  # floats, so that planes of round sizes do not share cache sets


def tiling_for(target: Target) -> Tiling:
    """Narrow panels, which keep the 36 planes of filters and of sums small."""
    tiling = Tiling.of(target, FLOAT32, 2 * target.lanes(FLOAT32))
    return replace(tiling, rows=min(tiling.rows, _MOST_ROWS), even=True)


@dataclass(frozen=True)
class _Block:
    """Transformed patches, [patch, 36, channel], and room for their sums, [patch, 36, column]."""

    tiling: Tiling
    channels: int
    pixels: Pointer
    sums: Pointer
    count: Size

    @property
    def pitch(self) -> int:
        return _pitch(self.channels, self.tiling)


def _pitch(channels: int, tiling: Tiling) -> int:
    return -(-channels // tiling.lanes) * tiling.lanes + _STAGGER


def convolve_winograd(
    work: Work,
    sink: Sink,
    image: Memory,
    filters: Memory,
    tiling: Tiling,
    windows: Sequence[Window],
) -> None:
    """`filters` is [1, panel, channel * 9, column]."""
    batch, height, length, outputs = sink.shape
    [channels], width = static(image.shape[-1:]), tiling.columns
    grid = batch, ceil_divide(height, 4), ceil_divide(length, 4)
    patches, panels, pitch = product(grid), filters.shape[1], _pitch(channels, tiling)
    # A block of patches is transformed once and stays in cache. Threads that lack a block share one.
    most = max(_BLOCK_BYTES // (36 * 4 * channels), dsl.target().registers * 3 // 4)
    least = ceil_divide(patches, most)
    blocks = minimum(round_up(least, THREADS), least * least)
    size, shares = ceil_divide(patches, blocks), minimum(ceil_divide(THREADS, blocks), panels)
    pixels, sums = (
        work.scratch(FLOAT32, 36 * (most + tiling.rows) * row) for row in (pitch, width + _STAGGER)
    )
    padded, sources = (
        PaddedImage(work, image, dsl.constant(0, FLOAT32)),
        work.scratch(INT64, 36 * most),
    )
    results = dsl.local(FLOAT32, 16 * width)
    for number, share in work.grid(
        [ceil_divide(patches, size), shares], patches * 36 * channels * panels * tiling.vectors
    ):
        first = dsl.let(number * size)
        block = _Block(tiling, channels, pixels, sums, dsl.let(minimum(patches - first, size)))
        for patch in dsl.loop(block.count):
            n, y, x = map(dsl.let, unflatten(first + patch, grid))
            for down in dsl.loop(6):
                for step in range(6):
                    place = n, windows[0].source(4 * y, down), windows[1].source(4 * x, step)
                    sources[36 * patch + 6 * down + step] = padded.pixel(place).integer
            whole = channels % tiling.lanes == 0
            transforms.transform_pixels(
                sources + 36 * patch, channels, pixels + patch * 36 * pitch, pitch, whole=whole
            )
        for panel in dsl.loop((share + 1) * panels // shares, share * panels // shares):
            weights = filters.base + filters.offset((0, panel, 0, 0))
            # The two ways round differently, so the choice rests on the image and not on the threads.
            few = dsl.truth_of(dsl.target().registers >= 32 and patches <= _FEW_PATCHES)
            with dsl.when(few):
                _multiply_few(block, weights)
            with dsl.when(~few):
                _multiply_many(work, block, weights)
            for patch in dsl.loop(block.count):
                with dsl.when(
                    transforms.transform_sums(
                        sums + patch * _sums_pitch(tiling), results, tiling=tiling
                    ).equals(0)
                ):
                    transforms.convolve_directly(
                        sources + 36 * patch,
                        channels,
                        weights,
                        results,
                        tiling=tiling,
                        stored=weights.dtype,
                    )
                n, y, x = map(dsl.let, unflatten(first + patch, grid))
                for down in dsl.loop(minimum(height - 4 * y, 4)):
                    for across in dsl.loop(minimum(length - 4 * x, 4)):
                        place = n, dsl.let(4 * y + down, height), dsl.let(4 * x + across, length)
                        for column, lanes in tiling.across_panel(
                            panel * width, outputs, unrolled=True
                        ):
                            value = (results + ((4 * down + across - panel) * width + column)).load(
                                lanes.width
                            )
                            sink.store((*place, column), value, lanes)


def _sums_pitch(tiling: Tiling) -> int:
    return 36 * tiling.columns + _STAGGER


def _multiply_many(work: Work, block: _Block, filters: Pointer) -> None:
    weights = work.scratch(FLOAT32, 6 * (_SLAB_DEPTH * block.tiling.columns + _STAGGER))
    _multiply_slabs(
        block.pixels, block.count, block.channels, block.pitch, filters, weights, block.sums,
        tiling=block.tiling, stored=filters.dtype,
    )  # fmt: skip


@dsl.subroutine(FLOATS, SIZE, SIZE, SIZE, BYTES, FLOATS, FLOATS)
def _multiply_slabs(
    pixels: Pointer,
    count: Size,
    channels: Size,
    pitch: Size,
    filters: Pointer,
    weights: Pointer,
    sums: Pointer,
    *,
    tiling: Tiling,
    stored: DType,
) -> None:
    """Six points of a slab of filters fit the first-level cache, and serve every patch."""
    width, tiles = tiling.columns, ceil_divide(count, tiling.rows)
    plane, row_bytes = _SLAB_DEPTH * width + _STAGGER, 9 * width * stored.itemsize
    rows, run = dsl.local(INT64, tiling.rows), dsl.local(INT64, 2)
    step = dsl.let(minimum(ceil_divide(row_bytes, 36 * tiles), 64))
    # The tiles are of even heights, and as near as can be of one.
    pairs = ceil_divide(count, 2)
    short, longer = dsl.let(pairs // tiles), dsl.let(pairs % tiles)
    for start in dsl.loop(channels, step=_SLAB_DEPTH):
        slab, depth = filters + start * row_bytes, minimum(channels - start, _SLAB_DEPTH)
        for line in dsl.loop(6):
            transforms.transform_filters(
                slab, depth, line, weights, tiling=tiling, stored=stored, plane=plane
            )
            for along in dsl.loop(6):
                point = 6 * line + along
                run[0], run[1] = dsl.value_of(point * pitch + start), dsl.value_of(depth)
                for tile in dsl.loop(tiles):
                    top, end = (2 * (n * short + minimum(n, longer)) for n in (tile, tile + 1))
                    for row in range(tiling.rows):
                        rows[row] = (pixels + (top + row) * 36 * pitch).integer
                    multiply_tile(
                        tiling,
                        end,
                        top,
                        rows=rows,
                        runs=(run, 1),
                        panel=weights + along * plane,
                        sums=(
                            sums + (top * _sums_pitch(tiling) + point * width),
                            _sums_pitch(tiling),
                        ),
                        resume=start,
                        prefetch=Prefetch(
                            slab + depth * (row_bytes + (point * tiles + tile) * step), step
                        ),
                    )


def _multiply_few(block: _Block, filters: Pointer) -> None:
    """Too few patches to pay for a pass through scratch: filters are transformed in registers."""
    tiling, row_bytes = block.tiling, 9 * block.tiling.columns * filters.dtype.itemsize
    for start in dsl.loop(block.channels, step=_SHORT_SLAB_DEPTH):
        slab, depth = (
            filters.to(UINT8) + start * row_bytes,
            minimum(block.channels - start, _SHORT_SLAB_DEPTH),
        )
        for patch in dsl.loop(block.count, step=4):
            for vector in dsl.loop(tiling.vectors):
                column = vector * tiling.lanes
                _multiply_four(
                    block.pixels + (patch * 36 * block.pitch + start),
                    slab.to(filters.dtype) + column,
                    depth,
                    block.sums + (patch * _sums_pitch(tiling) + column),
                    start,
                    slab
                    + (
                        2 * _SHORT_SLAB_DEPTH * row_bytes
                        + vector * depth * (row_bytes // tiling.vectors)
                    ),
                    tiling=tiling,
                    pitch=block.pitch,
                    stored=filters.dtype,
                )


@dsl.subroutine(FLOATS, BYTES, SIZE, FLOATS, SIZE, BYTES)
def _multiply_four(
    pixels: Pointer,
    filters: Pointer,
    depth: Size,
    sums: Pointer,
    resume: Size,
    upcoming: Pointer,
    *,
    tiling: Tiling,
    pitch: int,
    stored: DType,
) -> None:
    """Four patches by one vector of columns, six points at a time."""
    lanes, width = tiling.lanes, tiling.columns
    step = 9 * lanes * stored.itemsize // 6
    for row in range(6):
        cells = [(patch, 6 * row + point) for point in range(6) for patch in range(4)]
        places = [sums + (patch * _sums_pitch(tiling) + point * width) for patch, point in cells]
        totals = [dsl.Variable(dsl.constant(0, FLOAT32, lanes)) for _ in cells]
        with dsl.when(resume > 0):
            for total, place in zip(totals, places):
                total.value = place.load(lanes)
        for k in dsl.loop(depth):
            weights = transforms.line_of_filter(filters.to(stored) + k * 9 * width, tiling, row)
            for line in range(0, step, 64):
                (upcoming + ((row * depth + k) * step + line)).prefetch(near=False)
            for total, (patch, point) in zip(totals, cells):
                left = pixels[(patch * 36 + point) * pitch + k]
                total.value = dsl.multiply_add(left, weights[point % 6], total.value)
        for total, place in zip(totals, places):
            place.store(total.value)
