"""Pooling over regions, and choosing among boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT64
from onnxjit.core.limits import MOST_SORTED
from onnxjit.core.sizes import Size, clamp, equal
from onnxjit.graph import Tensor
from onnxjit.graph.suppression import Suppress
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.sampling import filter_weight, pixel, weighted

_FARTHEST = 1024
"""A bin may be this much longer than the image. It bounds the work that a wild region causes."""


def _regions(rois: Tensor, columns: int) -> Tensor:
    for claim in rois.rank == 2, equal(rois.shape[-1], columns):
        g.require(claim, f"the regions must be [count, {columns}], not {{}}", rois.shape)
    return g.widen(rois)


def _channels_last(x: Tensor) -> Tensor:
    """Laid out afresh, so that each tap is a run of memory."""
    return g.copy(g.move_axis(g.widen(x), 1, -1))


def _one_by_one(pool: Callable[..., Tensor], *rows: Tensor) -> Tensor:
    """Pool each region in a step of its own, so that it has only as many taps as it needs."""
    count, going = rows[0].shape[0], g.constant(True)

    def body(step: Tensor) -> list[Tensor]:
        return [going, pool(*(g.take(x, g.reshape(step, [1]), 0) for x in rows))[0]]

    return g.loop(g.sizes(count), going, [], body, steps=count)[0]


@operator("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    if mode not in ("avg", "max") or min(output_height, output_width) < 1 or sampling_ratio < 0:
        raise ValueError("it takes 'avg' or 'max', a positive output size and no negative ratio")
    _, channels, *space = x.shape
    image, bins = _channels_last(x), (output_height, output_width)
    centred = coordinate_transformation_mode == "half_pixel"
    corners = _regions(rois, 4) * spatial_scale - (0.5 if centred else 0)

    def pool(corners: Tensor, owners: Tensor) -> Tensor:
        """The axes are the region, its bins (2), their samples (2), their taps (2), the channel."""
        starts = [g.expand_dims(corners[:, side], *range(1, 8)) for side in (1, 0)]
        ends = [g.expand_dims(corners[:, side], *range(1, 8)) for side in (3, 2)]
        extents = [b - a if centred else g.maximum(b - a, 1) for a, b in zip(starts, ends)]
        widths = [extent / count for extent, count in zip(extents, bins)]
        samples: Sequence[Size] = [sampling_ratio] * 2
        if not sampling_ratio:
            samples = g.lengths_of(g.cast(g.maximum(g.ceil(g.concat(widths, 0)), 0), INT64))
        shape = [corners.shape[0], *bins, *samples, 2, 2, channels]
        key, weights = [], g.constant(1, image.dtype)
        for axis, (start, width, count, length) in enumerate(zip(starts, widths, samples, space)):
            if not sampling_ratio:
                g.require(count <= length + _FARTHEST, "a region is far larger than the image")
            cell, part, tap = (g.positions(shape, axis + n, image.dtype) for n in (1, 3, 5))
            at = start + cell * width + (part + 0.5) * width / count
            near = g.clip(at, 0, length - 1)
            taps = g.floor(near) + tap
            key.append(pixel(taps, length))
            weights *= g.where((at >= -1) & (at <= length), filter_weight(taps - near, "linear"), 0)
        values = g.gather(image, [g.expand_dims(owners, *range(1, 8)), *key, 7], shape)
        count = samples[0] * samples[1]
        if mode == "avg":
            total = g.reduce(weighted(values, weights), "add", range(3, 7), keep=False)
            return total / g.maximum(g.constant(count, image.dtype), 1)
        points = g.reduce(weighted(values, weights), "add", [5, 6], keep=False)
        return g.where(g.sizes(count) > 0, g.reduce(points, "maximum", [3, 4], keep=False), 0)

    owners = g.reshape(batch_indices, corners.shape[:1])
    y = pool(corners, owners) if sampling_ratio else _one_by_one(pool, corners, owners)
    return g.narrow(g.move_axis(y, -1, 1), x.dtype)


@operator("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float
) -> Tensor:
    if x.rank != 4 or len(pooled_shape) != 2 or min(pooled_shape) < 1:
        raise ValueError("it takes images, and two positive lengths as its pooled shape")
    image = _channels_last(x)

    def pool(region: Tensor) -> Tensor:
        """The axes are the region, its bins (2), their pixels (2) and the channel."""
        scaled = region[0, 1:] * spatial_scale
        corners = g.where(scaled < 0, g.ceil(scaled - 0.5), g.floor(scaled + 0.5))
        shape: list[Size] = [1, *pooled_shape, 1, 1, x.shape[1]]
        key, empty = [], g.constant(False)
        for axis, length in enumerate(x.shape[2:]):
            start, cell = corners[1 - axis], g.positions(shape, 1 + axis, corners.dtype)
            width = g.maximum(corners[3 - axis] - start + 1, 1) / pooled_shape[axis]
            first = g.clip(g.floor(cell * width) + start, 0, length)
            stop = g.clip(g.ceil((cell + 1) * width) + start, 0, length)
            shape[3 + axis] = g.length_of(g.cast(g.reduce(stop - first, "maximum"), INT64))
            taps = first + g.positions(shape, 3 + axis, corners.dtype)
            key.append(pixel(g.minimum(taps, stop - 1), length))  # a smaller bin repeats its last
            empty |= stop <= first
        values = g.gather(image, [g.cast(region[0, 0], INT64), *key, 5], shape)
        largest = g.reduce(values, "maximum", [3, 4])
        return g.squeeze(g.where(empty, 0, largest), 3, 4)

    return g.narrow(g.move_axis(_one_by_one(pool, _regions(rois, 5)), -1, 1), x.dtype)


def _scalar(x: Tensor | None) -> Tensor | None:
    """An empty tensor stands for one that is left out."""
    return g.reshape(x, []) if x is not None and g.assume(x.size >= 1) else None


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    message, shapes = "the boxes {} do not suit the scores {}", (boxes.shape, scores.shape)
    g.require(boxes.rank == scores.rank == 3, message, *shapes)
    batch, classes, count = scores.shape
    for length, wanted in zip(boxes.shape, (batch, count, 4)):
        g.require(equal(length, wanted), message, *shapes)
    g.require(
        count <= MOST_SORTED, f"there are {{}} boxes, and the limit is {MOST_SORTED:,}", count
    )
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        corners = [first - second / 2, first + second / 2]
    else:
        corners = [g.minimum(first, second), g.maximum(first, second)]
    limit, overlap, threshold = map(_scalar, (limit, overlap, threshold))
    op = Suppress(0 if limit is None else clamp(g.size_of(limit), 0, count))
    overlap = g.constant(0, FLOAT32) if overlap is None else overlap
    chosen = g.apply(op, scores, *corners, overlap, *([] if threshold is None else [threshold]))

    # Close the gaps: each row of the result finds the list that it comes from.
    chosen = g.as_matrix(chosen, 2)
    counts = g.reduce(g.cast(chosen >= 0, INT64), "add", [1], keep=False)
    ends, rows = g.accumulate(counts, "add", 0), g.iota(g.length_of(g.reduce(counts, "add")))
    lists = g.reduce(g.cast(ends <= rows[:, None], INT64), "add", [1], keep=False)
    picked = g.gather(chosen, [lists, rows - g.take(ends - counts, lists, 0)])
    return g.stack([lists // classes, lists % classes, picked], 1)
