"""Matrix products."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    broadcast: int = 0,
) -> Tensor:
    if a.rank != 2 or b.rank != 2:
        raise ValueError(f"it takes matrices, not {list(a.shape)} and {list(b.shape)}")
    y = alpha * ((g.swap_last(a) if transA else a) @ (g.swap_last(b) if transB else b))
    return y if c is None or beta == 0 else y + beta * g.broadcast_to(c, y.shape)
