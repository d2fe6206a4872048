"""Prepares a matrix of weights for `kernels.paired`, if it is of the kind that suits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.kernels.paired import NORM
from onnxjit.kernels.tile import TRIPLE

_ROW_NORM, _MOST_ROW_GAIN, _MOST_COLUMN_GAIN = 2.0**8, 2.0**120, 2.0**48
_FAINT, _STRAY_ZEROS = 2.0**-80, 2e-5
_BLOCK_ELEMENTS, _SAMPLE_SIDE = 1 << 16, 96
_SMALL, _FEWEST_SMALL, _MOST_SMALL = 1 / 64, 0.002, 0.08


class Balance(NamedTuple):
    row_gains: Array
    column_gains: Array
    """Powers of two that the matrix is multiplied by."""
    factors: Array
    """As `balance_rows` takes them."""
    columns: Array
    """[2, column]: the surplus, and the scale that undoes the gain."""


def balance(matrix: Array) -> Balance | None:
    depth, length = matrix.shape
    # Every other pair is negated, or the surplus of numbers that are all positive would mount up.
    signs = np.resize(np.array([1, 1, 1, 1, -1, 1], np.float32), depth)
    row_gains, (squares, surplus) = np.empty(depth, np.float32), np.zeros((2, length))
    norms, zeros = np.empty(depth), 0
    height = TRIPLE * max(_BLOCK_ELEMENTS // (TRIPLE * length), 16)
    with np.errstate(all="ignore"):
        for start in range(0, depth, height):
            block, rows = matrix[start : start + height], slice(start, start + height)
            norms[rows], zeros = _row_norms(block), zeros + int(np.count_nonzero(block == 0))
            row_gains[rows] = signs[rows] * _gains(_ROW_NORM / norms[rows], _MOST_ROW_GAIN)
            block = block * row_gains[rows, None]
            seconds = block[1::TRIPLE]
            squares += np.einsum("ij,ij->j", block, block)
            surplus += np.einsum("ij,ij->j", block[::TRIPLE][: len(seconds)], seconds)
        column_gains = _gains(NORM / np.sqrt(squares), _MOST_COLUMN_GAIN)
    grows = (abs(row_gains) >= 1).all() and (column_gains >= 1).all()
    if not (grows and _is_dense(matrix, row_gains, column_gains)):
        return None
    factors, scales = np.zeros((2, depth), np.float32), 1 / column_gains
    factors[0] = (norms > 0) / row_gains  # a feature without weights may be as large as it likes
    factors[1, : depth - 1 : TRIPLE] = factors[0, 1::TRIPLE]
    faint = np.flatnonzero(squares == 0)
    scales[faint] *= matrix[:, faint].any(0)
    # A zero elsewhere than in a line of them may be meant to keep a huge number out of a sum.
    in_lines = matrix.size - np.count_nonzero(norms) * np.count_nonzero(scales)
    if zeros - in_lines > 1 + _STRAY_ZEROS * matrix.size:
        return None
    columns = np.stack([surplus * column_gains.astype(np.float64) ** 2, scales], dtype=np.float32)
    return Balance(row_gains, column_gains, factors, columns)


def _row_norms(block: Array) -> Array:
    squares = np.einsum("ij,ij->i", block, block).astype(np.float64)
    faint = np.flatnonzero(squares < _FAINT)
    squares[faint] = np.square(block[faint], dtype=np.float64).sum(1)
    return np.asarray(np.sqrt(squares))


def _gains(wanted: Array, most: float) -> Array:
    return np.asarray(np.minimum(np.exp2(np.rint(np.log2(wanted))), most), np.float32)


def _is_dense(matrix: Array, row_gains: Array, column_gains: Array) -> bool:
    """Whether its numbers are spread through zero, as trained ones are.

    Each result then depends on the whole row, so an error in proportion to the row's norm is no
    loss. With a sparse, triangular or whole-numbered matrix, a plain sum may be much more exact.
    """
    rows, columns = (slice(None, None, n // _SAMPLE_SIDE | 1) for n in matrix.shape)
    sample = abs(matrix[rows, columns] * row_gains[rows, None] * column_gains[columns])
    is_small = sample < _SMALL * NORM / len(matrix) ** 0.5
    return bool(is_small.mean() < _MOST_SMALL and (is_small & (sample > 0)).mean() > _FEWEST_SMALL)
