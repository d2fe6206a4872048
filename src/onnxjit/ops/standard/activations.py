"""Activation functions."""

from __future__ import annotations

import math

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return g.maximum(x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return g.where(x < 0, alpha * x, x)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return g.clip(alpha * x + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + g.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * (x * x))))
    return 0.5 * x * (1 + g.erf(x * math.sqrt(0.5)))


@operator("Softmax", since=13)
def softmax(x: Tensor, *, axis: int) -> Tensor:
    return g.softmax(x, axis)


@operator("Softmax")
def softmax_of_flattened(x: Tensor, *, axis: int) -> Tensor:
    axis = g.normal_axis(axis, x.rank)
    return g.reshape(g.softmax(g.merge_axes(x, axis), -1), x.shape)
