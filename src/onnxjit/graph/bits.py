"""Small numbers laid end to end along the last axis, lowest bit first."""

from __future__ import annotations

import math

import numpy as np

from onnxjit.core.dtypes import UINT8, UINT32, UINT64
from onnxjit.core.sizes import ceil_divide
from onnxjit.graph.arrays import merge_axes
from onnxjit.graph.folds import reduce
from onnxjit.graph.indexing import take
from onnxjit.graph.ir import Tensor
from onnxjit.graph.maps import cast
from onnxjit.graph.movement import broadcast_to, pad, reshape
from onnxjit.graph.sources import constant


def in_runs(x: Tensor, run: int) -> Tensor:
    """The last axis as two, filled up with zeros."""
    *outer, length = x.shape
    count = ceil_divide(length, run)
    whole = pad(x, [0] * x.rank, [*[0] * len(outer), count * run - length])
    return reshape(whole, [*outer, count, run])


def recut_bits(x: Tensor, old: int, new: int) -> Tensor:
    """Rows of `old`-bit numbers as the same bits in `new`-bit numbers, perhaps with spare zeros."""
    if old == new:
        return x
    period, dtype = (
        math.lcm(old, new),
        next(kind for kind in (UINT8, UINT32, UINT64) if kind.bits >= max(old, new)),
    )
    # Within a period, each new number has a row of the old ones that it may overlap.
    starts = np.arange(0, period, new)[:, None]
    sources = starts // old + np.arange((starts % old + new - 1).max() // old + 1)
    offsets = sources * old - starts
    runs = in_runs(x, period // old)
    if period in (old, new):
        pieces = broadcast_to(runs[..., None, :], [*runs.shape[:-1], *sources.shape])
    else:  # a source beyond the period lands above the mask, so any other may stand for it
        pieces = take(runs, constant(sources % (period // old)), -1)
    pieces = cast(pieces, dtype)
    if offsets.min() < 0:
        pieces >>= constant(np.maximum(-offsets, 0), dtype)
    if offsets.max() > 0:
        pieces <<= constant(np.maximum(offsets, 0), dtype)
    return merge_axes(reduce(pieces, "add", [-1]) & (1 << new) - 1, x.rank - 1)


def unpack_bits(packed: Tensor, bits: int) -> Tensor:
    return recut_bits(packed, 8, bits)


def pack_bits(codes: Tensor, bits: int) -> Tensor:
    return recut_bits(codes, bits, 8)
