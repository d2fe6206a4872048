"""The attributes that convolutions and poolings share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnxjit.graph as g
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Shape, Size, ceil_divide, maximum, minimum
from onnxjit.graph.folds import checked_windows

Numbers = Sequence[int] | None


def windows_of(
    space: Shape,
    sizes: Sequence[int],
    strides: Numbers,
    dilations: Numbers,
    pads: Numbers,
    auto_pad: str,
) -> list[Window]:
    """A window for each of the lengths in `space`."""
    count = len(space)
    strides, dilations, pads = (
        strides or [1] * count,
        dilations or [1] * count,
        pads or [0] * 2 * count,
    )
    if not count == len(sizes) == len(strides) == len(dilations) == len(pads) / 2:
        raise ValueError(
            f"its kernel, strides, dilations and pads do not suit {count} spatial axes"
        )
    if min(pads, default=0) < 0:
        raise ValueError("its pads cannot be negative")
    windows = checked_windows(map(Window, sizes, strides, dilations, pads[:count], pads[count:]))
    if auto_pad in ("NOTSET", ""):
        return list(windows)
    if auto_pad not in ("VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"{auto_pad!r} is not a kind of auto_pad")
    result = []
    for window, length in zip(windows, space):
        covered = (ceil_divide(length, window.stride) - 1) * window.stride + window.span
        padding = 0 if auto_pad == "VALID" else maximum(covered - length, 0)
        before = padding // 2 if auto_pad == "SAME_UPPER" else padding - padding // 2
        result.append(replace(window, before=before, after=padding - before))
    return result


def rounded_up(window: Window, length: Size) -> Window:
    """Padded further, so that a last partial window counts, unless it would start in the padding."""
    last = minimum(
        ceil_divide(length + window.before + window.after - window.span, window.stride),
        (length + window.before - 1) // window.stride,
    )
    return replace(window, after=last * window.stride + window.span - length - window.before)


def tap_positions(windows: Sequence[Window], counts: Sequence[Size]) -> list[g.Tensor]:
    """For each axis, the position that each tap of each window reads, as [*taps, *windows]."""
    shape = [*(window.size for window in windows), *counts]
    return [
        g.positions(shape, len(windows) + axis) * window.stride
        + (g.positions(shape, axis) * window.dilation - window.before)
        for axis, window in enumerate(windows)
    ]
