"""Resizing, one axis at a time. Positions and weights are tables along that axis alone.

Each gather keeps the image's axes in place, so that it runs in the layout that the image has.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, FLOAT64, INT64
from onnxjit.core.sizes import Size, ceil_divide, equal, estimate, maximum
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.sampling import REACH, filter_weight, known_mode, pixel, real, restored

_EXACT_TERMS = 256
"""A scale that is a ratio of such small numbers multiplies a length without rounding."""
_MOST_UNROLLED = 4
_TIE = 1e-6
"""A coordinate this near to a half is one, but for the rounding of its scale."""
_ROUNDINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "round_prefer_floor": lambda at, _: (
        g.floor(at) + g.cast(at - g.floor(at) > 0.5 + _TIE, at.dtype)
    ),
    "round_prefer_ceil": lambda at, _: (
        g.floor(at) + g.cast(at - g.floor(at) >= 0.5 - _TIE, at.dtype)
    ),
    "floor": lambda at, _: g.floor(at),
    "ceil": lambda at, _: g.ceil(at),
    # Opset 10 does not say how it rounds, and this is onnxruntime's way.
    "simple": lambda at, scale: g.where(scale < 1, g.ceil(at), g.floor(at)),
}
_REPEATING = {
    *itertools.product(["asymmetric", "tf_half_pixel_for_nn"], ["floor", "simple"]),
    *itertools.product(
        ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"],
        ["round_prefer_floor", "round_prefer_ceil"],
    ),
}
"""The coordinates and roundings with which a whole scale repeats each pixel."""


@dataclass(frozen=True)
class _Axis:
    number: int
    old: Size
    new: Size
    scale: Tensor

    @property
    def whole_scale(self) -> int:
        """The scale if it is a whole number, and otherwise zero."""
        scale = self.scale.scalar if self.scale.is_constant else None
        return int(scale) if scale and scale % 1 == 0 and self.new == self.old * int(scale) else 0

    def coordinates(self, mode: str, crop: Tensor | None) -> Tensor:
        """Where in the old axis each position of the new one lies."""
        scale, dtype = self.scale, self.scale.dtype
        x = g.cast(g.iota(self.new), dtype)
        several, steps = g.sizes(self.new) > 1, maximum(self.new - 1, 1)
        centred = (x + 0.5) / scale - 0.5
        match mode:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                # From centre to centre: the specification's formula, with whole results exact.
                old, new = (g.constant(length - 1, dtype) for length in (self.old, self.new))
                return (x - new / 2) / scale + old / 2
            case "pytorch_half_pixel":
                return g.where(several, centred, 0)
            case "align_corners":
                return x * (self.old - 1) / steps
            case "asymmetric":
                return x / scale
            case "tf_half_pixel_for_nn":
                return (x + 0.5) / scale
            case "tf_crop_and_resize" if crop is not None:
                start, end = (g.cast(crop[side], dtype) for side in (0, 1))
                spread = start * (self.old - 1) + x * (end - start) * (self.old - 1) / steps
                return g.where(several, spread, 0.5 * (start + end) * (self.old - 1))
        raise ValueError(f"{mode!r} is not a transformation of coordinates, or it lacks its roi")

    def along(self, table: Tensor, rank: int) -> Tensor:
        """A table whose last axis is the new one, made to broadcast against the image."""
        return g.expand_dims(table, *range(table.rank, table.rank + rank - 1 - self.number))


def _scaled(length: Size, scale: Tensor) -> Size:
    """The product is rounded to float32 first, so that 10 times 0.7 is 7."""
    if scale.is_constant:
        if not 0 < (number := float(g.value_of(scale))) < FLOAT32.highest:
            raise ValueError(f"a scale must be positive, not {number}")
        numerator, denominator = number.as_integer_ratio()
        if max(numerator, denominator) <= _EXACT_TERMS:
            return length * numerator // denominator
    else:
        g.check(scale > 0, "a scale must be positive")
    return g.length_of(g.cast(scale * length, INT64))


def _by_scales(x: Tensor, axes: Sequence[int], scales: Tensor) -> list[_Axis]:
    result = []
    for position, axis in enumerate(axes):
        scale, old = scales[position], x.shape[axis]
        if _is_plain(x, axis) and g.assume(g.size_of(scale.equals(1)) >= 1):
            scale = g.constant(1, FLOAT32)
        result.append(_Axis(axis, old, _scaled(old, scale), scale))
    return result


def _by_sizes(x: Tensor, axes: Sequence[int], sizes: Tensor, policy: str) -> list[_Axis]:
    dtype = FLOAT64 if x.dtype is FLOAT64 else FLOAT32
    result = []
    for axis, new in zip(axes, g.lengths_of(sizes)):
        old = x.shape[axis]
        if new == old or (_is_plain(x, axis) and g.assume(equal(new, old))):
            result.append(_Axis(axis, old, old, g.constant(1, dtype)))
        else:
            ratio = new // old if old != 0 else None
            exact = isinstance(ratio, int) and new == ratio * old
            scale = g.constant(ratio, dtype) if exact else g.constant(new, dtype) / old
            result.append(_Axis(axis, old, new, scale))
    if choice("aspect policy", policy, "stretch", "not_larger", "not_smaller") == "stretch":
        return result
    scale = reduce(g.minimum if policy == "not_larger" else g.maximum, (a.scale for a in result))
    return [
        _Axis(a.number, a.old, g.length_of(g.cast(scale * a.old + 0.5, INT64)), scale)
        for a in result
    ]


def _is_plain(x: Tensor, axis: int) -> bool:
    """Whether it is the batch or the channels, which are seldom resized."""
    return axis < 2 < x.rank


def _taken(x: Tensor, tables: dict[_Axis, Tensor]) -> Tensor:
    key: list[Tensor | int] = list(range(x.rank))
    shape = list(x.shape)
    for axis, table in tables.items():
        key[axis.number], shape[axis.number] = axis.along(table, x.rank), axis.new
    return g.gather(x, key, shape)


def _interpolated(
    x: Tensor, axis: _Axis, at: Tensor, mode: str, a: float, antialias: int, exclude_outside: int
) -> Tensor:
    reach: Size = REACH[mode]
    if antialias:  # a scale is at least new / old, whichever way the new length was rounded
        reach *= maximum(ceil_divide(2 * axis.old, maximum(2 * axis.new - 1, 1)), 1)
    taps = g.floor(at) + (g.positions([2 * reach, 1], 0, at.dtype) + (1 - reach))
    distances = (taps - at) * g.minimum(axis.scale, 1) if antialias else taps - at
    weights = filter_weight(distances, mode, a)
    if exclude_outside:
        weights = g.where((taps >= 0) & (taps < axis.old), weights, 0)
    if antialias or exclude_outside:
        total = g.reduce(weights, "add", [0])
        weights /= g.where(total.equals(0), 1, total)
    indices, weights = pixel(taps, axis.old), g.cast(weights, x.dtype)
    if isinstance(reach, int) and 2 * reach <= _MOST_UNROLLED:
        terms = (
            _taken(x, {axis: indices[tap]}) * axis.along(weights[tap], x.rank)
            for tap in range(2 * reach)
        )
        return reduce(Tensor.__add__, terms)
    values = g.take(x, indices, axis.number)
    return g.reduce(values * axis.along(weights, x.rank), "add", [axis.number], keep=False)


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    axes, mode = g.normal_axes(axes or range(x.rank), x.rank), known_mode(mode)
    if sizes is not None and g.assume(sizes.size >= 1):
        g.require(scales is None or equal(scales.size, 0), "it takes scales or sizes, not both")
        resized = _by_sizes(x, axes, g.reshape(sizes, [len(axes)]), keep_aspect_ratio_policy)
    elif scales is not None:
        resized = _by_scales(x, axes, g.reshape(scales, [len(axes)]))
    else:
        raise ValueError("it needs scales or sizes")
    cropping = coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None
    coordinates = {}
    for position, axis in enumerate(resized):
        crop = g.reshape(roi, [2, len(axes)])[:, position] if roi is not None and cropping else None
        whole = crop is None or (crop.is_constant and g.value_of(crop).tolist() == [0, 1])
        if not (whole and axis.scale.is_constant and axis.scale.scalar == 1):
            coordinates[axis] = axis.coordinates(coordinate_transformation_mode, crop)
    if not coordinates:
        return x
    if mode == "nearest":
        rounding, y, tables = _ROUNDINGS[choice("nearest_mode", nearest_mode, *_ROUNDINGS)], x, {}
        for axis, at in coordinates.items():
            if (coordinate_transformation_mode, nearest_mode) in _REPEATING and axis.whole_scale:
                y = g.repeat(y, axis.whole_scale, axis.number)
            else:
                tables[axis] = pixel(rounding(at, axis.scale), axis.old)
        y = _taken(y, tables) if tables else y
    else:
        y = real(x)
        for axis in sorted(
            coordinates, key=partial(_turn, is_photo=any(n in (1, 3, 4) for n in x.shape[1:]))
        ):
            settings = mode, cubic_coeff_a, antialias, exclude_outside
            y = _interpolated(y, axis, coordinates[axis], *settings)
        y = restored(y, x.dtype)
    for axis, at in coordinates.items() if cropping else ():
        y = g.where(axis.along((at < 0) | (at > axis.old - 1), x.rank), extrapolation_value, y)
    return y


def _turn(axis: _Axis, *, is_photo: bool) -> int:
    """Shrinking comes first, and the innermost axis is done while the image is smallest."""
    side = (
        1024 if is_photo else 16
    )  # a photograph is usually shrunk, and a map of features enlarged
    return axis.number if estimate(axis.new, side) < estimate(axis.old, side) else 100 - axis.number


@operator("Resize", since=10)
@operator("Upsample", since=9)
def resize_from_the_corner(x: Tensor, scales: Tensor, *, mode: str) -> Tensor:
    return resize(
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="simple",
    )


@operator("Upsample", since=7)
def upsample(x: Tensor, *, mode: str, scales: Sequence[float]) -> Tensor:
    return resize_from_the_corner(x, g.constant(scales, FLOAT32), mode=mode)


@operator("Upsample")
def upsample_image(x: Tensor, *, mode: str, height_scale: float, width_scale: float) -> Tensor:
    return upsample(x, mode=mode, scales=[1, 1, height_scale, width_scale])
