"""Finds the composites that exporters spell out, so that every spelling meets one kernel."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.graph import Dot, Map, Reduce, Softmax, Tensor
from onnxjit.rewrite.engine import Rules

RULES = Rules()


def _averaged(t: Tensor) -> Tensor | None:
    """What a tensor is the mean of, along the last axis."""
    match t:
        case Tensor(Map("divide"), (Tensor(Reduce("add", axes), (x,)), count)):
            return (
                x
                if axes == (x.rank - 1,) and count.scalar == x.shape[-1] and count.rank <= x.rank
                else None
            )
    return None


@RULES.on(Map)
def raise_normalization(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(Map("divide"), (x, root)):
            pass
        case Tensor(Map("multiply"), (x, Tensor(Map("divide"), (one, root)))) if one.scalar == 1:
            pass
        case Tensor(Map("multiply"), (Tensor(Map("divide"), (one, root)), x)) if one.scalar == 1:
            pass
        case _:
            return None
    match root:
        case Tensor(Map("sqrt"), (Tensor(Map("add"), (variance, epsilon)),)) if (
            epsilon.scalar is not None
        ):
            squares = _averaged(variance)
        case _:
            return None
    if squares is None or (squares.op, squares.inputs, t.shape) != (
        Map("multiply"),
        (x, x),
        x.shape,
    ):
        return None
    match x:
        case Tensor(Map("subtract"), (original, mean)) if (
            _averaged(mean) is original and original.shape == x.shape
        ):
            return g.normalize(original, epsilon.scalar)
    return g.normalize(x, epsilon.scalar, centre=False)


def _is_batched_product(t: Tensor) -> bool:
    return isinstance(t.op, Dot) and t.inputs[1].rank == t.rank


@RULES.on(Dot)
def raise_attention(t: Tensor) -> Tensor | None:
    weights, values = t.inputs
    zero_masked = False
    match weights:
        case Tensor(Map("where"), (Tensor(Map("is_nan"), (tested,)), zero, plain)):
            if tested is plain and zero.scalar == 0 and plain.shape == weights.shape:
                weights, zero_masked = plain, True
    if weights.op != Softmax(weights.rank - 1) or values.rank != t.rank:
        return None
    if (found := g.Formula.find(weights.inputs[0], _is_batched_product)) is None:
        return None
    adjust, product, operands = found
    queries, keys = product.inputs
    return g.apply(g.Attention(adjust, zero_masked), queries, g.swap_last(keys), values, *operands)
