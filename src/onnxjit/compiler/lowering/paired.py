"""Large float32 products with weights, on processors where `kernels.paired` is the quickest."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.compiler.constants import Constants
from onnxjit.compiler.lowered import BalancedRows, Gained, PairedProduct
from onnxjit.compiler.lowering import packing
from onnxjit.core.dtypes import FLOAT32
from onnxjit.dsl import Target
from onnxjit.graph import Tensor
from onnxjit.kernels.paired import record_length
from onnxjit.kernels.tile import TRIPLE, Tiling

# Below these, preparing the rows and finishing the tiles costs as much as is saved.
_LEAST_DEPTH, _FEWEST_COLUMNS = 96, 128


def lower_paired(target: Target, constants: Constants, t: Tensor) -> Tensor | None:
    if (operands := packing.rows_and_weights(t)) is None:
        return None
    x, weights = operands
    depth, length = g.static(weights.shape)
    if depth < _LEAST_DEPTH or length < _FEWEST_COLUMNS:
        return None
    if (parts := constants.balanced(weights)) is None:
        return None
    row_gains, column_gains, factors, columns = map(g.stored, parts)
    tiling = Tiling.in_pairs(target)
    compact = packing.compact(target, constants, weights)
    matrix = packing.extended(g.apply(Gained(), compact, row_gains, column_gains), 0, TRIPLE)
    kind = g.Type(FLOAT32, (*x.shape[:-1], record_length(depth)))
    records = g.apply(BalancedRows(kind), packing.with_contiguous_rows(x), factors)
    return g.apply(
        PairedProduct(t.type, tiling, 0),
        records[..., : matrix.shape[0]],
        packing.panels(matrix[None], tiling.columns),
        packing.panels(columns[None], tiling.columns),
    )
