"""Small codes laid end to end in words, lowest bit first."""

from __future__ import annotations

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import INT64, UINT8, UINT32, UINT64, DType
from onnxjit.core.sizes import Size, ceil_divide, equal
from onnxjit.graph import Tensor
from onnxjit.graph.bits import in_runs, recut_bits
from onnxjit.ops.registry import operator
from onnxjit.ops.tensors import element_type


@operator("Pack", since=29)
def pack(
    x: Tensor,
    *,
    axis: int,
    output_type: int,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    radix, digits, width = _grouping(bits, radix, group_size)
    if (word := element_type(output_type)) not in (UINT8, UINT32):
        raise ValueError(f"output_type must be uint8 or uint32, not {word}")
    groups = g.move_axis(x, axis, -1)
    if digits > 1:
        places = g.constant(radix ** np.arange(digits), _holder(width))
        terms = g.cast(in_runs(groups, digits), places.dtype) * places
        groups = g.reduce(terms, "add", [-1], keep=False)
    words = g.cast(recut_bits(groups, width, word.bits), word)
    return g.move_axis(_first(words, ceil_divide(groups.shape[-1] * width, word.bits)), -1, axis)


@operator("Unpack", since=29)
def unpack(
    x: Tensor,
    count: Tensor,
    *,
    axis: int,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    radix, digits, width = _grouping(bits, radix, group_size)
    if count.rank:
        raise ValueError(f"count must be a scalar, but has rank {count.rank}")
    words, length = g.move_axis(x, axis, -1), g.length_of(count)
    needed, given = ceil_divide(ceil_divide(length, digits) * width, x.dtype.bits), words.shape[-1]
    g.require(equal(given, needed), "{} codes take {} words, not {}", length, needed, given)
    codes = recut_bits(words, x.dtype.bits, width)
    if digits > 1:
        places = g.constant(radix ** np.arange(digits), codes.dtype)
        codes = g.merge_axes(g.remainder(codes[..., None] / places, radix), x.rank - 1)
    return g.move_axis(_first(g.cast(codes, UINT8), length), -1, axis)


def _grouping(bits: int | None, radix: int | None, digits: int | None) -> tuple[int, int, int]:
    """The radix, and how many digits and how many bits a group has."""
    if bits is not None and radix is None and digits is None:
        if not 1 <= bits <= 8:
            raise ValueError(f"bits must be from 1 to 8, not {bits}")
        return 1 << bits, 1, bits
    if bits is not None or radix is None or digits is None:
        raise ValueError("give either bits, or both radix and group_size")
    if not 2 <= radix <= 256:
        raise ValueError(f"radix must be from 2 to 256, not {radix}")
    if not 1 <= digits < INT64.bits or radix**digits > INT64.highest:
        raise ValueError(f"group_size must be positive, and {radix} ** {digits} must fit in int64")
    return radix, digits, (radix**digits - 1).bit_length()


def _holder(width: int) -> DType:
    return UINT32 if width <= 32 else UINT64


def _first(x: Tensor, length: Size) -> Tensor:
    return g.window_of(x, [0] * x.rank, [*x.shape[:-1], length])
