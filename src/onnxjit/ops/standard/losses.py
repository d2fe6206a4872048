"""Classification losses."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.core.dtypes import INT64
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator


@operator("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> Tensor:
    g.normal_axis(1, x.rank)
    g.require_shape(labels.shape, x.shape[:1] + x.shape[2:], "its labels are {}, and not {}")
    labels = g.cast(labels, INT64)
    counted = g.constant(True) if ignore_index is None else ~labels.equals(ignore_index)
    labels = g.where(counted, labels, 0)
    picked = g.gather(x, [0, labels, *range(1, labels.rank)], labels.shape)
    weight = g.full(labels.shape, 1, x.dtype) if weights is None else g.gather(weights, [labels])
    losses = g.where(counted, -picked * weight, 0)
    if choice("reduction", reduction, "none", "sum", "mean") == "none":
        return losses
    total = g.reduce(losses, "add", keep=False)
    if reduction == "sum":
        return total
    return total / g.reduce(g.where(counted, weight, 0), "add", keep=False)


@operator("SoftmaxCrossEntropyLoss")
def cross_entropy(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> list[Tensor]:
    logarithms = g.log_softmax(x, 1)
    loss = negative_log_likelihood(
        logarithms, labels, weights, reduction=reduction, ignore_index=ignore_index
    )
    return [loss, logarithms]
