"""Reading an image between its pixels, at coordinates that are data."""

from __future__ import annotations

from collections.abc import Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from onnxjit.core.sizes import Size, equal, product
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator

REACH = {"nearest": 0, "linear": 1, "cubic": 2}
"""How far from a point each kind of interpolation looks."""
_FEW_CHANNELS = 4


def known_mode(mode: str) -> str:
    """Older opsets say "bilinear" and "bicubic"."""
    return choice("mode", mode.removeprefix("bi"), *REACH)


def filter_weight(distance: Tensor, mode: str, a: float = -0.75) -> Tensor:
    """The tent, or Keys's cubic with the coefficient `a`."""
    d = abs(distance)
    if mode == "linear":
        return g.maximum(1 - d, 0)
    far = g.minimum(d, 2)
    return g.where(
        d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (far - 1) * (far - 2) * (far - 2)
    )


def pixel(position: Tensor, length: Size) -> Tensor:
    """A whole number as an index, moved to the nearest edge if it is outside the axis."""
    return g.clip(g.cast(position, INT32), 0, length - 1)


def real(x: Tensor) -> Tensor:
    """The tensor in the floats that it is interpolated in."""
    return g.widen(x) if x.dtype.is_float else g.cast(x, FLOAT32 if x.dtype.bits <= 16 else FLOAT64)


def restored(y: Tensor, dtype: DType) -> Tensor:
    """The inverse of `real`. Integers are rounded to the nearest."""
    return g.narrow(y, dtype) if dtype.is_float else g.cast(g.rint(y), dtype)


def weighted(values: Tensor, weights: Tensor) -> Tensor:
    """A weight of zero hides even an infinity, since it may stand for a pixel outside the image."""
    return g.where(weights.equals(0), 0, values * weights)


def _reflected(position: Tensor, length: Size, align_corners: bool) -> Tensor:
    """Mirrored in the centres of the outermost pixels, or else in their far edges."""
    low, span = (0.0, length - 1) if align_corners else (-0.5, length)
    period = g.maximum(g.constant(2 * span, position.dtype), 1)
    phase = abs(position - low)
    phase -= g.floor(phase / period) * period
    return g.minimum(phase, period - phase) + low


def sample(
    x: Tensor, coordinates: Sequence[Tensor], mode: str, padding: str, align_corners: bool = False
) -> Tensor:
    """[batch, channels, *space] at [batch, points] for each axis, as [batch, channels, points].

    Vectors run along the channels, which makes each tap a run of memory, unless they are few.
    """
    count, reach, channels = len(coordinates), REACH[mode], x.shape[1]
    batch, points = coordinates[0].shape
    few = isinstance(channels, int) and channels <= _FEW_CHANNELS
    inner, spot = ((channels, points), (1, points)) if few else ((points, channels), (points, 1))
    shape = [batch, *[max(2 * reach, 1)] * count, *inner]
    area = product(x.shape[2:])
    whole = INT32 if g.assume(area < 2**31) else INT64
    place, weights = g.constant(0, whole), g.constant(1, coordinates[0].dtype)
    for axis, (coordinate, length) in enumerate(zip(coordinates, x.shape[2:]), 1):
        at = g.reshape(coordinate, [batch, *[1] * count, *spot])
        if reach:
            taps = g.floor(at) + (g.positions(shape, axis, at.dtype) + (1 - reach))
            weight = filter_weight(taps - at, mode)
        else:
            taps, weight = g.rint(at), g.constant(1, at.dtype)
        if padding == "zeros":
            weight = g.where((taps >= 0) & (taps < length), weight, 0)
        elif padding == "reflection":
            taps = _reflected(taps, length, align_corners)
        place = place * length + g.cast(pixel(taps, length), whole)
        weights *= weight
    if few:
        values = g.gather(g.merge_axes(x, 2), [0, count + 1, place], shape)
    else:
        pixels = g.reshape(g.copy(g.move_axis(x, 1, -1)), [batch, area, channels])
        values = g.gather(pixels, [0, place, count + 2], shape)
    if reach:
        terms = weighted(real(values), g.cast(weights, real(values).dtype))
        y = restored(g.reduce(terms, "add", range(1, count + 1), keep=False), x.dtype)
    else:
        blank = g.constant("" if x.dtype.kind == "handle" else 0, x.dtype)
        y = g.squeeze(g.where(weights > 0, values, blank), *range(1, count + 1))
    return y if few else g.swap_last(y)


@operator("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int, mode: str, padding_mode: str
) -> Tensor:
    choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    batch, channels, *space = x.shape
    for claim in (
        grid.rank == x.rank > 2,
        equal(grid.shape[0], batch),
        equal(grid.shape[-1], len(space)),
    ):
        g.require(claim, "the grid {} does not suit the input {}", grid.shape, x.shape)
    coordinates = []
    for axis, length in enumerate(space):
        unit = g.merge_axes(g.widen(grid)[..., -1 - axis], 1) + 1
        at = unit / 2 * (length - 1) if align_corners else (unit * length - 1) / 2
        # Far enough out for every tap to be at the border, and near enough to be finite.
        coordinates.append(g.clip(at, -2, length + 1) if padding_mode == "border" else at)
    y = sample(x, coordinates, known_mode(mode), padding_mode, bool(align_corners))
    return g.reshape(y, [batch, channels, *grid.shape[1:-1]])


@operator("AffineGrid")
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int) -> Tensor:
    _, _, *space = g.lengths_of(size)
    count = len(space)
    matrix = g.reshape(g.widen(theta), [theta.shape[0], *[1] * count, count, count + 1])
    grid = matrix[..., count]
    for axis, length in enumerate(space):
        steps = 2 * g.positions([*space, 1], axis, grid.dtype)
        last = g.maximum(g.constant(length - 1, grid.dtype), 1)
        unit = steps / last - 1 if align_corners else (steps + 1) / length - 1
        grid += matrix[..., count - 1 - axis] * unit
    return g.narrow(grid, theta.dtype)
