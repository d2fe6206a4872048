"""The chains of standard operators that onnxruntime's optimisers fuse into one node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import onnxjit.graph as g
from onnxjit.core.dtypes import INT32
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.contrib.quantized import contrib
from onnxjit.ops.standard import activations
from onnxjit.ops.standard.convolution import conv
from onnxjit.ops.standard.normalization import normalize_layer
from onnxjit.ops.standard.products import gemm

_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "": lambda x: x,
    "Relu": activations.relu,
    "Tanh": g.tanh,
    "Sigmoid": g.sigmoid,
    "Softplus": activations.softplus,
    "Softsign": activations.softsign,
    "HardSwish": activations.hard_swish,
    "Clip": g.clip,
    "LeakyRelu": lambda x, alpha=0.01: activations.leaky_relu(x, alpha=alpha),
    "Elu": lambda x, alpha=1.0: activations.elu(x, alpha=alpha),
    "Selu": lambda x, alpha, gamma: activations.selu(x, alpha=alpha, gamma=gamma),
    "ThresholdedRelu": lambda x, alpha=1.0: activations.thresholded_relu(x, alpha=alpha),
    "HardSigmoid": lambda x, alpha, beta: activations.hard_sigmoid(x, alpha=alpha, beta=beta),
    "ScaledTanh": lambda x, alpha, beta: alpha * g.tanh(beta * x),
    "ParametricSoftplus": lambda x, alpha, beta: alpha * activations.softplus(beta * x),
}


def _activated(x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    return _ACTIVATIONS[choice("activation", name, *_ACTIVATIONS)](x, *parameters)


@contrib("Gelu", "BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(x if bias is None else x + bias)


@contrib("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(x if bias is None else x + bias, approximate="tanh")


@contrib("QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return activations.swish(x, alpha=alpha)


@contrib("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def turned(x: Tensor, batch: int, matrix: int) -> Tensor:
        x = g.move_axis(x, 0, -2) if batch else x
        return g.swap_last(x) if matrix and x.rank > 1 else x

    return alpha * (turned(a, transBatchA, transA) @ turned(b, transBatchB, transB))


@contrib("FusedGemm")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB, opset=13)
    parameters = activation_alpha, activation_beta, activation_gamma
    return _activated(y, activation, [number for number in parameters if number is not None])


@contrib("FusedConv")
def fused_conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    y = conv(x, filters, bias, **attributes)
    return _activated(y if residual is None else y + residual, activation, activation_params)


def _skip_normalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    centre: bool,
) -> tuple[Tensor, ...]:
    total = (x if bias is None else x + bias) + g.broadcast_to(skip, x.shape)
    return *normalize_layer(total, scale, shift, epsilon, centre=centre), total


@contrib("SkipLayerNormalization")
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    return _skip_normalization(x, skip, scale, shift, bias, epsilon, centre=True)


@contrib("SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    return _skip_normalization(x, skip, scale, None, bias, epsilon, centre=False)


@contrib("EmbedLayerNormalization")
def embed_layer_normalization(
    tokens: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """The second result is the number of ones in each row of the mask."""
    batch, length = tokens.shape
    total = g.take(word_table, tokens, 0)
    total += g.take(position_table, g.iota(length) if positions is None else positions, 0)
    if segments is not None and segment_table is not None:
        total += g.take(segment_table, segments, 0)
    counts = g.full([batch], 0, INT32)
    if mask is not None:
        counts = g.reduce(g.cast(mask.equals(1), INT32), "add", [1], keep=False)
    return normalize_layer(total, scale, shift, epsilon, centre=True)[0], counts, total


@contrib("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    tokens: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None,
    word_step: Tensor,
    position_step: Tensor,
    segment_step: Tensor | None,
    scale_step: Tensor,
    shift_step: Tensor,
    word_zero: Tensor,
    position_zero: Tensor,
    segment_zero: Tensor | None,
    scale_zero: Tensor,
    shift_zero: Tensor,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    if segment_table is not None and segment_step is not None:
        segment_table = g.dequantize(segment_table, segment_step, segment_zero)
    return embed_layer_normalization(
        tokens,
        segments,
        g.dequantize(word_table, word_step, word_zero),
        g.dequantize(position_table, position_step, position_zero),
        segment_table,
        g.dequantize(scale, scale_step, scale_zero),
        g.dequantize(shift, shift_step, shift_zero),
        mask,
        epsilon=epsilon,
    )[:2]
