"""The opt-in reduced precision: products with weights in 16-bit integers.

Each row and each column is scaled to a Euclidean norm that, by Cauchy-Schwarz, keeps every sum
within 32 bits. The error is like float16's, and the instruction does twice the work of float32's.
"""

from __future__ import annotations

import math

import onnxjit.graph as g
from onnxjit.compiler.lowering import packing
from onnxjit.core.dtypes import FLOAT32, INT16, INT32
from onnxjit.dsl import Target
from onnxjit.graph import Tensor
from onnxjit.kernels.tile import Tiling

# Below this, converting the rows costs as much as it saves. Above, the error passes float16's.
_DEPTHS, _FEWEST_COLUMNS = range(128, 1 << 15), 128
_TINY = 1e-30


def lower_reduced(target: Target, t: Tensor) -> Tensor | None:
    if (operands := packing.rows_and_weights(t)) is None:
        return None
    x, weights = operands
    depth, columns = g.static(weights.shape)
    if depth not in _DEPTHS or columns < _FEWEST_COLUMNS:
        return None
    rounding = math.sqrt(depth) + 16  # what rounding to integers, and in the norm itself, may add
    row_step = _norm(x, -1) / (2**15 - rounding)
    largest = g.reduce(abs(weights), "maximum", [0])
    column_step = g.copy(g.maximum(_norm(weights, 0) / (2**16 - rounding), largest / (2**15 - 1)))
    left, right = (
        g.cast(g.rint(values * (1 / step)), INT16)
        for values, step in ((x, row_step), (weights, column_step))
    )
    sums = packing.packed_product(left, right, Tiling.of(target, INT32, columns, INT16))
    return g.cast(sums, FLOAT32) * column_step * row_step


def _norm(x: Tensor, axis: int) -> Tensor:
    return g.sqrt(g.reduce(x * x, "add", [axis]) + _TINY)
