"""The weight packers that `onnxruntime.quantization` expects of the native library.

They prepare model files and take no part in a run. Each fills the arrays that it is given.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from onnxjit.core.code_books import FP4_MAGNITUDES, NF4
from onnxjit.core.dtypes import Array


def _blocks(values: Array, size: int) -> Array:
    """Cuts the last axis into blocks, and fills up the last one with zeros."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % size)]
    return np.pad(values, padding).reshape(*values.shape[:-1], -1, size)


def _pack(codes: Array, bits: int) -> Array:
    """Packs the last axis into bytes, from the lowest bits up."""
    fields = _blocks(codes.astype(np.int32) & (1 << bits) - 1, 8 // bits)
    return np.asarray((fields << np.arange(0, 8, bits, dtype=np.int32)).sum(-1), np.uint8)


def _round(x: Array) -> Array:
    """Halves go away from zero."""
    return np.asarray(np.trunc(x + np.copysign(np.nextafter(np.float32(0.5), np.float32(0)), x)))


def _reciprocal(scales: Array) -> Array:
    scales = scales.astype(np.float32)
    return np.asarray(np.divide(1, scales, out=np.zeros_like(scales), where=scales != 0))


def _scale(weights: Array, size: int, bits: int, symmetric: bool) -> tuple[Array, Array, Array]:
    """Each column's blocks in units of their scales, those scales, and the zero points."""
    blocks = _blocks(weights.T.astype(np.float32), size)
    low, high = (f(blocks, axis=-1, keepdims=True, initial=0) for f in (np.min, np.max))
    middle, top = 1 << bits - 1, (1 << bits) - 1
    if symmetric:  # the largest magnitude takes the lowest code, which has no positive twin
        scales, zeros = np.where(high > -low, high, low) / -middle, np.full_like(low, middle)
    else:
        scales = (high - low) / top
        zeros = _round(-low / np.where(scales == 0, 1, scales)).clip(0, top)
    scales = scales.astype(weights.dtype)
    return blocks * _reciprocal(scales), scales, zeros


def _fill(target: Array, values: Array) -> None:
    target[...] = values.reshape(target.shape)


def _quantize_matmul(
    bits: int,
    packed: Array,
    weights: Array,
    scales: Array,
    zero_points: Array,
    block_size: int,
    columns: int,
    rows: int,
    is_symmetric: bool,
) -> None:
    """For MatMulNBits, which stores each column's blocks together."""
    units, steps, zeros = _scale(weights[:rows, :columns], block_size, bits, is_symmetric)
    _fill(packed, _pack(_round(units + zeros).clip(0, (1 << bits) - 1), bits))
    _fill(scales, steps)
    if not is_symmetric:
        _fill(zero_points, _pack(zeros[..., 0], bits))


def _quantize_qdq_matmul(
    bits: int,
    packed: Array,
    weights: Array,
    scales: Array,
    zero_points: Array,
    block_size: int,
    columns: int,
    rows: int,
    is_symmetric: bool,
) -> bool:
    """For DequantizeLinear, which keeps the weights' layout. Says whether the codes are signed."""
    units, steps, zeros = _scale(weights, block_size, bits, is_symmetric)
    codes = (_round(units) + zeros).clip(0, (1 << bits) - 1) - (zeros if is_symmetric else 0)
    _fill(packed, _pack(codes.reshape(columns, -1)[:, :rows].T.ravel(), bits))
    _fill(scales, steps.T)
    if not is_symmetric:
        _fill(zero_points, _pack(zeros.T.ravel(), bits))
    return is_symmetric


def _nearest(values: Array, levels: Array) -> Array:
    order = np.argsort(levels)
    borders = (levels[order][1:] + levels[order][:-1]) / 2
    return np.asarray(order[np.searchsorted(borders.astype(np.float32), values)])


def quantize_matmul_bnb4(
    packed: Array,
    weights: Array,
    maxima: Array,
    block_size: int,
    kind: int,
    columns: int,
    rows: int,
) -> None:
    """For MatMulBnb4. Kind 0 is FP4 and kind 1 is NF4."""
    blocks = _blocks(weights.astype(np.float32).ravel(), block_size)
    peaks = np.abs(blocks).max(axis=-1, keepdims=True)
    units = (blocks * _reciprocal(peaks)).ravel()
    codes = (
        _nearest(units, NF4) if kind else _nearest(np.abs(units), FP4_MAGNITUDES) + 8 * (units < 0)
    )
    pairs = codes.reshape(-1, 2)[: (rows * columns + 1) // 2]
    _fill(packed, _pack(pairs[:, ::-1], 4))
    _fill(maxima, peaks)


quantize_matmul_2bits = partial(_quantize_matmul, 2)
quantize_matmul_4bits = partial(_quantize_matmul, 4)
quantize_matmul_8bits = partial(_quantize_matmul, 8)
quantize_qdq_matmul_4bits = partial(_quantize_qdq_matmul, 4)
