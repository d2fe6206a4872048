"""Packs weights that are exact in bfloat16 into 12 bits. `kernels/tight.py` has the format."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxjit.core.dtypes import Array

_MOST_STRAYS = 1 / 200
_EXPONENTS = range(127 - 60, 127 + 60)
_CHUNK = 1 << 17  # elements, so that NumPy's passes stay in cache


def tighten(matrix: Array, width: int) -> list[Array] | None:
    """Words, scales, each panel's first stray, and the strays' places and values.

    None if the weights do not suit the format. They are float32, in a multiple of 8 rows.
    """
    depth, columns = matrix.shape
    panels, step = -(-columns // width), max(_CHUNK // (depth * width), 1)
    words = np.empty((panels, depth // 8, 3, width), np.uint32)
    scales, places, values = np.empty((panels, width), np.uint32), [], []
    for first in range(0, panels, step):
        part = matrix[:, first * width : (first + step) * width]
        part = np.pad(part, [(0, 0), (0, spare)]) if (spare := -part.shape[1] % width) else part
        halves = (part.view(np.uint32) >> 16).astype(np.uint16)
        halves = np.ascontiguousarray(halves.reshape(depth, -1, width).swapaxes(0, 1))
        codes = halves & 0x7FFF
        largest = codes.max(1, keepdims=True)
        tops = largest >> 7
        if not ((largest == 0) | (tops >= _EXPONENTS.start) & (tops < _EXPONENTS.stop)).all():
            return None
        codes -= tops - 15 << 7  # what falls below the window wraps round to above it
        strays = np.flatnonzero(codes > 0x7FF)
        places.append(strays + first * depth * width)
        values.append(halves.flat[strays].astype(np.uint32) << 16)
        if sum(map(len, places)) > _MOST_STRAYS * (first + step) * depth * width + 64:
            return None
        codes.flat[strays] = 0
        codes |= halves >> 4 & 0x800
        scales[first : first + step] = tops[:, 0].astype(np.uint32) << 23
        eights = codes.reshape(len(codes), depth // 8, 4, 2, width).astype(np.uint32)
        pairs = eights[..., 0, :] << 20 | eights[..., 1, :] << 8
        for n in range(3):
            words[first : first + step, :, n] = pairs[:, :, n] | pairs[:, :, 3] >> 24 - 8 * n & 0xFF
    everywhere = np.concatenate(places)
    starts = np.searchsorted(everywhere, np.arange(panels + 1) * depth * width)
    return [
        words,
        scales.view(np.float32),
        starts,
        (everywhere % (depth * width)).astype(np.int32),
        np.concatenate(values).view(np.float32),
    ]


def loosen(parts: Sequence[Array], columns: int) -> Array:
    """The inverse of `tighten`."""
    words, scales, starts, places, values = parts
    panels, groups, _, width = words.shape
    fourth = sum((words[:, :, n] & 0xFF) << 24 - 8 * n for n in range(3))
    pairs = np.concatenate([words, np.expand_dims(fourth, 2)], 2)
    codes = np.stack([pairs >> 20, pairs >> 8 & 0xFFF], 3)
    bits = (codes & 0x800) << 20 | (codes & 0x7FF) << 16 | 0x38000000
    matrix = bits.view(np.float32).reshape(panels, 8 * groups, width) * scales[:, None]
    owners, count = np.repeat(np.arange(panels), np.diff(starts)), starts[-1]
    matrix.reshape(panels, -1)[owners, places[:count]] = values[:count]
    return np.asarray(matrix.swapaxes(0, 1).reshape(8 * groups, -1)[:, :columns])
