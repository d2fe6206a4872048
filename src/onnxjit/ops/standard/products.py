"""Matrix products and determinants."""

from __future__ import annotations

from functools import reduce
from itertools import pairwise

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT64, INT64
from onnxjit.core.sizes import equal, product
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator

_MOST_GROUPS = 512


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    opset: int,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    broadcast: int = 0,
) -> Tensor:
    if b.rank != 2 or (a.rank != 2 and opset < 29):
        raise ValueError(f"it takes matrices, not {list(a.shape)} and {list(b.shape)}")
    y = (g.swap_last(a) if transA and a.rank > 1 else a) @ (g.swap_last(b) if transB else b)
    terms = [(alpha, y)]
    if c is not None and beta != 0:
        terms.append((beta, g.broadcast_to(c, y.shape)))
    if y.dtype.is_integer and any(factor % 1 for factor, _ in terms):
        terms = [(factor, g.cast(x, FLOAT64)) for factor, x in terms]
    return g.cast(reduce(Tensor.__add__, (factor * x for factor, x in terms)), y.dtype)


@operator("GroupedMatMul")
def grouped_matmul(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int
) -> Tensor:
    """Rows are sorted by group, so that each group is one product with its own packed weights."""
    if (x.rank, weights.rank, groups.rank) != (2, 3, 2):
        raise ValueError("its input, weights and indices must have ranks 2, 3 and 2")
    weights = g.swap_last(weights) if transB else weights
    (count, depth, columns), (rows, picks) = weights.shape, groups.shape
    g.require_shape(x.shape, [rows, depth], "its input is {}, and not {}")
    if isinstance(count, int) and 1 <= count <= _MOST_GROUPS:
        flat = g.reshape(g.cast(groups, INT64), [rows * picks])
        order = g.sort_order(flat)
        before = g.cast(flat < g.iota(count + 1)[:, None], INT64)
        bounds = g.lengths_of(g.reduce(before, "add", [1], keep=False))
        g.require(equal(bounds[-1] - bounds[0], flat.size), f"a group is outside 0 to {count - 1}")
        lengths = [stop - start for start, stop in pairwise(bounds)]
        pieces = g.split(g.take(x, order / picks, 0), lengths, 0)
        products = g.concat([piece @ weights[n] for n, piece in enumerate(pieces)], 0)
        y = g.reshape(g.take(products, g.inverse_order(order), 0), [rows, picks, columns])
    else:
        y = g.reduce(x[:, None, :, None] * g.take(weights, groups, 0), "add", [2], keep=False)
    return y if bias is None else y + g.take(bias, groups, 0)


@operator("Det")
def determinant(x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting, on all the matrices at once."""
    if x.rank < 2:
        raise ValueError(f"it takes matrices, not {list(x.shape)}")
    size = g.same_size(x.shape[-2], x.shape[-1], "the matrices of {} are not square", x.shape)
    shape, rows = (product(x.shape[:-2]), size, size), g.iota(size)

    def eliminate(step: Tensor, matrices: Tensor, result: Tensor) -> list[Tensor]:
        column = g.take(matrices, step, 2)
        best = g.arg_reduce(g.where(rows < step, -1, abs(column)), "maximum", 1)
        pivot = g.gather(column, [0, best], best.shape)
        top = g.gather(matrices, [0, best[..., None], 2], g.replaced(shape, 1, 1))
        swapped = g.where(rows.equals(best), step, rows)  # the pivot's row is not needed again
        factors = g.where(pivot.equals(0), 0, g.gather(column, [0, swapped], shape[:2]) / pivot)
        rest = g.gather(matrices, [0, swapped[..., None], 2], shape) - factors[..., None] * top
        return [g.constant(True), rest, result * g.where(best.equals(step), pivot, -pivot)]

    state = [g.reshape(g.widen(x), shape), g.full([shape[0], 1], 1, x.dtype.arithmetic)]
    if not g.assume(size >= 1):
        return g.full(x.shape[:-2], 1, x.dtype)
    result = g.loop(g.sizes(size), g.constant(True), state, eliminate)[1]
    return g.narrow(g.reshape(result, x.shape[:-2]), x.dtype)
