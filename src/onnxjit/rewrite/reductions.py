"""Reductions with too few results to share among threads."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.core.sizes import estimate, product
from onnxjit.graph import Tensor
from onnxjit.graph.folds import reduce_in_stages
from onnxjit.rewrite.engine import Rules

SHARED = Rules()
_FEW_RESULTS, _MANY_TERMS = 4, 1 << 18


@SHARED.on(g.Reduce)
def share_reduction(t: Tensor) -> Tensor | None:
    assert isinstance(t.op, g.Reduce)
    [x], axes = t.inputs, t.op.axes
    terms = estimate(product(x.shape[axis] for axis in axes))
    if t.is_constant or estimate(t.size) > _FEW_RESULTS or terms < _MANY_TERMS:
        return None
    return reduce_in_stages(x, t.op.combiner, axes)
