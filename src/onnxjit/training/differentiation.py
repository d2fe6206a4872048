"""Extends a traced model to give its loss's gradients too."""

from __future__ import annotations

from collections.abc import Sequence

import onnxjit.graph as g
from onnxjit.core import errors
from onnxjit.graph import Function, Tensor
from onnxjit.graph.derivatives import gradients, independent
from onnxjit.graph.derivatives.windows import FilterGradient
from onnxjit.rewrite import Rules, optimize, rewrite, simplify

_RULES = Rules(simplify.RULES)
_SPLITTING = Rules()


@_RULES.on(g.Attention)
def _keep_attention_weights(t: Tensor) -> Tensor:
    """The backward pass needs them, and the fused kernel never stores them."""
    assert isinstance(t.op, g.Attention)
    weights, values = t.op.body(*t.inputs).inputs
    return independent(weights, "not to be raised again") @ values


@_RULES.on(g.Transpose)
def _multiply_the_other_way(t: Tensor) -> Tensor | None:
    """For the gradient of a matrix that is stored transposed."""
    [x] = t.inputs
    return g.apply(x.op, *x.inputs[::-1]) if x.op == FilterGradient((), 1) else None


@_SPLITTING.on(g.Reduce)
def _sum_each_image_first(t: Tensor) -> Tensor | None:
    """Sums by channel are too few to share among threads, and long ones lose precision."""
    match t.op:
        case g.Reduce("add", (0, *others)) if len(others) > 1:
            return g.reduce(g.reduce(t.inputs[0], "add", others), "add", [0])
    return None


def with_gradients(function: Function, positions: Sequence[int]) -> Function:
    """The first result is the loss, and `positions` choose among the parameters.

    The model is optimised first, so that the backward pass inherits its layouts and composites.
    """

    def finish(results: list[Tensor]) -> list[Tensor]:
        graph = g.current()
        if graph.parent is not None or not results:  # a body, or a trace that needs a run
            return results
        if not results[0].dtype.is_float:
            raise errors.error(errors.InvalidGraph, f"the loss must be a float, not {results[0]}")
        try:
            found = gradients(results[0], [graph.parameters[n] for n in positions])
        except NotImplementedError as failure:
            raise errors.error(errors.NotImplemented, f"{graph.origin}: {failure}") from None
        graph.effects += _earliest_first([x for x in found if not x.is_constant])
        return [*results, *found]

    return rewrite(rewrite(optimize(function), _RULES, finish), _SPLITTING)


def _earliest_first(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Effects run in order. In this one, a layer's memory is free once the sweep has passed it."""
    depths: dict[Tensor, int] = {}
    for t in g.ancestry(tensors):
        depths[t] = 1 + max(map(depths.__getitem__, t.inputs), default=0)
    return sorted(tensors, key=depths.__getitem__)
