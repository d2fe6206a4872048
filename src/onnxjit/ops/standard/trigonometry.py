"""Circular and hyperbolic functions, in forms that neither cancel nor overflow early."""

from __future__ import annotations

import math

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator

_HUGE = 2.0**30
"""Beside the square of this, 1 is lost even in float64."""


@operator("Tan")
def tan(x: Tensor) -> Tensor:
    return g.sin(x) / g.cos(x)


@operator("Asin")
def asin(x: Tensor) -> Tensor:
    return g.atan(x / g.sqrt((1 - x) * (1 + x)))


@operator("Acos")
def acos(x: Tensor) -> Tensor:
    return 2 * g.atan(g.sqrt((1 - x) / (1 + x)))


@operator("Sinh")
def sinh(x: Tensor) -> Tensor:
    """Twice the product of sinh and cosh at half the angle."""
    excess = g.expm1(0.5 * abs(x))
    inverse = 1 / (excess + 1)
    return g.copy_sign(0.5 * excess * (1 + inverse) * (excess + 1 + inverse), x)


@operator("Cosh")
def cosh(x: Tensor) -> Tensor:
    root = g.exp(0.5 * abs(x))
    half = 0.5 * root * root
    return half + 0.25 / half


def _area(x: Tensor, excess: Tensor) -> Tensor:
    """log(1 + excess), where that sum tends to twice `x`."""
    huge = x > _HUGE
    logarithm = g.log1p(g.where(huge, x - 1, excess))
    return g.where(huge, logarithm + math.log(2), logarithm)


@operator("Asinh")
def asinh(x: Tensor) -> Tensor:
    return g.copy_sign(_area(abs(x), abs(x) + x * x / (1 + g.sqrt(1 + x * x))), x)


@operator("Acosh")
def acosh(x: Tensor) -> Tensor:
    return _area(x, (x - 1) + g.sqrt(x - 1) * g.sqrt(x + 1))


@operator("Atanh")
def atanh(x: Tensor) -> Tensor:
    return g.copy_sign(0.5 * g.log1p(2 * abs(x) / (1 - abs(x))), x)
