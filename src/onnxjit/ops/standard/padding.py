"""Padding, cropping and tiling."""

from __future__ import annotations

from collections.abc import Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import STRING, DType
from onnxjit.core.sizes import Size, equal, maximum, provably
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator


def blank(dtype: DType) -> Tensor:
    """Zero, false or the empty string."""
    return g.constant("" if dtype is STRING else 0, dtype)


def _run(x: Tensor, axis: int, start: Size, count: Size, step: int = 1) -> Tensor:
    starts, steps = g.replaced([0] * x.rank, axis, start), g.replaced([1] * x.rank, axis, step)
    return g.window_of(x, starts, g.replaced(x.shape, axis, count), steps)


def _pieces(x: Tensor, axis: int, before: Size, after: Size, mode: str) -> list[Tensor]:
    """One axis continued from its own elements, by amounts that are not negative."""
    length = x.shape[axis]
    if not g.assume(length >= 1):
        g.require(equal(before + after, 0), f"an empty axis cannot be padded in {mode} mode")
        return [x]
    room = length - (mode == "reflect")
    if mode == "edge":
        shapes = (g.replaced(x.shape, axis, count) for count in (before, after))
        head, tail = map(g.broadcast_to, (_run(x, axis, n, 1) for n in (0, length - 1)), shapes)
    elif not (g.assume(before <= room) and g.assume(after <= room)):
        places = g.iota(before + length + after) - before
        if mode == "reflect":
            return [g.take(x, room - abs(places % (2 * room) - room), axis)]
        return [g.take(x, places % length, axis)]
    elif mode == "reflect":
        head, tail = _run(x, axis, before, before, -1), _run(x, axis, length - 2, after, -1)
    else:
        head, tail = _run(x, axis, length - before, before), _run(x, axis, 0, after)
    return [head, x, tail]


def _extend(x: Tensor, amounts: Sequence[tuple[int, Size, Size]], mode: str) -> Tensor:
    """Each piece is extended by itself along the later axes, so that all is copied only once."""
    if not amounts:
        return x
    pieces = _pieces(x, *amounts[0], mode)
    return g.concat([_extend(piece, amounts[1:], mode) for piece in pieces], amounts[0][0])


def _pad(
    x: Tensor, pads: Sequence[Size], fill: Tensor, axes: Sequence[int] | None, mode: str
) -> Tensor:
    axes = g.normal_axes(range(x.rank) if axes is None else axes, x.rank)
    if len(pads) != 2 * len(axes):
        raise ValueError(f"{len(axes)} axes need {2 * len(axes)} pads, not {len(pads)}")
    sides = [
        [dict(zip(axes, amounts)).get(axis, 0) for axis in range(x.rank)]
        for amounts in (pads[: len(axes)], pads[len(axes) :])
    ]
    if choice("mode", mode, "constant", "edge", "reflect", "wrap") == "constant":
        return g.pad(x, sides[0], sides[1], fill)
    added = [[maximum(amount, 0) for amount in side] for side in sides]
    cuts = [[0 if g.assume(amount >= 0) else amount for amount in side] for side in sides]
    x = g.pad(x, cuts[0], cuts[1], fill)
    amounts = [
        (axis, before, after)
        for axis, (before, after) in enumerate(zip(*added))
        if not provably(equal(before + after, 0))
    ]
    for stop in range(len(amounts), 0, -2):  # the pieces treble with each axis
        x = _extend(x, amounts[max(stop - 2, 0) : stop], mode)
    return x


@operator("Pad", since=11)
def pad(
    x: Tensor, pads: Tensor, fill: Tensor | None = None, axes: Tensor | None = None, *, mode: str
) -> Tensor:
    fill = blank(x.dtype) if fill is None or fill.size == 0 else fill
    return _pad(x, g.sizes_of(pads), fill, None if axes is None else g.integers_of(axes), mode)


@operator("Pad")
def pad_by_attributes(
    x: Tensor, *, mode: str, value: float, pads: Sequence[int] = (), paddings: Sequence[int] = ()
) -> Tensor:
    return _pad(x, pads or paddings, g.constant(value, x.dtype), None, mode)


@operator("CenterCropPad")
def center_crop_pad(x: Tensor, shape: Tensor, *, axes: Sequence[int] | None = None) -> Tensor:
    axes, lengths = g.normal_axes(axes or range(x.rank), x.rank), g.lengths_of(shape)
    if len(lengths) != len(axes):
        raise ValueError(f"{len(lengths)} lengths do not suit {len(axes)} axes")
    growth = [length - x.shape[axis] for axis, length in zip(axes, lengths)]
    before = [maximum(amount, 0) // 2 - maximum(-amount, 0) // 2 for amount in growth]
    after = [amount - first for amount, first in zip(growth, before)]
    return _pad(x, before + after, blank(x.dtype), axes, "constant")


def _tile(x: Tensor, counts: Sequence[Size]) -> Tensor:
    if len(counts) != x.rank:
        raise ValueError(f"{len(counts)} repeats do not suit rank {x.rank}")
    spread = g.expand_dims(x, *range(0, 2 * x.rank, 2))
    spread = g.broadcast_to(spread, [size for pair in zip(counts, x.shape) for size in pair])
    return g.reshape(spread, [count * length for count, length in zip(counts, x.shape)])


@operator("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return _tile(x, g.lengths_of(repeats))


@operator("Tile")
def tile_one_axis(x: Tensor, count: Tensor, axis: Tensor) -> Tensor:
    position = g.normal_axis(g.fix(g.size_of(axis)), x.rank)
    return _tile(x, g.replaced([1] * x.rank, position, g.length_of(count)))
