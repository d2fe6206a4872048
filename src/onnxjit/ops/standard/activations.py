"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Callable

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT64
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.arithmetic import aligned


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


@operator("PRelu", since=7)
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return g.where(x < 0, slope * x, x)


@operator("PRelu")
def parametric_relu_by_channel(x: Tensor, slope: Tensor) -> Tensor:
    return parametric_relu(x, aligned(slope, x.rank, 1) if slope.rank == 1 < x.rank else slope)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return g.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float) -> Tensor:
    return g.where(x < 0, alpha * g.expm1(x), x)


@operator("Selu")
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return g.where(x < 0, alpha * g.expm1(x / alpha), x)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return relu(x) + g.log1p(g.exp(-abs(x)))


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    """tanh(softplus(x)) is a rational function of exp(x), and rounds to 1 from 20 on."""
    power = g.exp(g.minimum(x, 20))
    above = power * (power + 2)
    return x * (above / (above + 2))


@operator("Shrink")
def shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    wide = x if x.dtype.is_float else g.cast(x, FLOAT64)
    # Float64 does not hold every integer of 64 bits.
    exact = x.dtype.is_integer and x.dtype.bits == 64 and bias % 1 == 0 and 0 <= bias < 2**53
    values = x if exact else wide
    shrunk = g.where(wide < -lambd, values + bias, g.where(wide > lambd, values - bias, 0))
    return g.cast(shrunk, x.dtype)


@operator("Swish")
def swish(x: Tensor, *, alpha: float) -> Tensor:
    return x * g.sigmoid(alpha * x)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    """Neither form adds 1 to a number near -1, which would lose the negative tail."""
    if choice("approximate", approximate, "none", "tanh") == "tanh":
        slope = math.sqrt(8 / math.pi)
        return x * g.sigmoid(x * (slope + slope * 0.044715 * (x * x)))
    return x * g.elementwise("normal_cdf", x)


def _gated(gate: Tensor, value: Tensor) -> Tensor:
    g.require_shape(gate.shape, value.shape, "the shapes {} and {} differ")
    return gate * value


@operator("SwiGLU")
def swish_gated(gate: Tensor, value: Tensor, *, alpha: float) -> Tensor:
    return _gated(swish(gate, alpha=alpha), value)


@operator("GeGLU")
def gelu_gated(gate: Tensor, value: Tensor, *, approximate: str) -> Tensor:
    return _gated(gelu(gate, approximate=approximate), value)


def hardmax(x: Tensor, axis: int) -> Tensor:
    if not g.assume(x.shape[g.normal_axis(axis, x.rank)] >= 1):
        return x
    return g.cast(g.positions(x.shape, axis).equals(g.arg_reduce(x, "maximum", axis)), x.dtype)


def _define_along_axis(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operator(name, since=13)
    def along_axis(x: Tensor, *, axis: int) -> Tensor:
        return function(x, axis)

    @operator(name)
    def of_flattened(x: Tensor, *, axis: int) -> Tensor:
        return g.reshape(function(g.merge_axes(x, g.normal_axis(axis, x.rank)), -1), x.shape)


_define_along_axis("Softmax", g.softmax)
_define_along_axis("LogSoftmax", g.log_softmax)
_define_along_axis("Hardmax", hardmax)
