"""Products too thin to fill a tile."""

from __future__ import annotations

from functools import reduce

import onnxjit.graph as g
from onnxjit.core.sizes import estimate
from onnxjit.graph import Tensor
from onnxjit.rewrite.engine import Rules

THIN = Rules()
_TINY, _FEW_COLUMNS, _LONG_ROW = range(1, 5), range(1, 3), 32


@THIN.on(g.Dot)
def multiply_tiny_matrices(t: Tensor) -> Tensor | None:
    """As when points are transformed. The rows then go side by side in a vector."""
    left, right = t.inputs
    depth, columns = right.shape[-2:]
    if t.is_constant or depth not in _TINY or columns not in _TINY:
        return None
    terms = (left[..., k : k + 1] * right[..., k : k + 1, :] for k in range(estimate(depth)))
    return reduce(Tensor.__add__, terms)


@THIN.on(g.Dot)
def multiply_by_vectors(t: Tensor) -> Tensor | None:
    left, right = t.inputs
    if t.is_constant or t.shape[-1] not in _FEW_COLUMNS or estimate(left.shape[-1]) < _LONG_ROW:
        return None
    columns = g.swap_last(right)
    columns = columns if g.strides_of(columns)[-1] == 1 else g.copy(columns)
    products = g.expand_dims(left, -2) * g.expand_dims(columns, -3)
    return g.reduce(products, "add", [-1], keep=False)
