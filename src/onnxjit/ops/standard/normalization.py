"""Normalisation layers."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator


def per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return g.reshape(vector, [x.shape[1], *[1] * (x.rank - 2)])


@operator("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
) -> Tensor:
    scale, bias, mean, variance = (
        g.cast(per_channel(v, x), x.dtype.arithmetic) for v in (scale, bias, mean, variance)
    )
    factor = scale / g.sqrt(variance + epsilon)
    return g.narrow(g.widen(x) * factor + (bias - mean * factor), x.dtype)


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    y = (
        g.reshape(g.normalize(g.merge_axes(x, g.normal_axis(axis, x.rank)), epsilon), x.shape)
        * scale
    )
    return y if bias is None else y + bias
