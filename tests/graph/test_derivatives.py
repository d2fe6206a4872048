"""Derivatives against central differences."""

import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit.core.layout import Window
from onnxjit.graph.derivatives import gradients, independent
from tests.functions import check, noise, trace

UNARY = [
    "negate", "abs", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "atan", "tanh",
    "sigmoid", "erf", "normal_cdf",
]  # fmt: skip
BINARY = ["subtract", "divide", "power", "minimum", "maximum", "modulo", "copy_sign"]
WINDOW = Window(2, stride=2, dilation=2, before=1)
CASES = {
    "unary": lambda x, y: sum(g.elementwise(name, abs(x)) for name in UNARY) * y,
    "binary": lambda x, y: sum(g.elementwise(name, abs(x), y[0]) for name in BINARY),
    "movement": lambda x, y: g.concat([g.pad(x, [1, -1], [0, 1], y[0, 0]), y[::-2]], 0),
    "gather": lambda x, y: g.take(x, g.constant([1, 1, -1, 0]), 0) * y,
    "scatter": lambda x, y: g.scatter(x, [g.constant([[3], [1]]), 1], y[:2]),
    "reduce": lambda x, y: g.reduce(x, "maximum", [0]) * g.reduce(y, "multiply", [1]),
    "accumulate": lambda x, y: g.accumulate(x * y, "add", 1),
    "dot": lambda x, y: g.reshape(x, [2, 2, 6]) @ g.swap_last(y),
    "composites": lambda x, y: g.softmax(x, 0) * g.normalize(y, 0.1) + g.log_softmax(x, 1),
    "pool": lambda x, y: g.window_reduce(x * y, "maximum", [Window(), WINDOW]),
    "convolve": lambda x, y: g.convolve(x[None], g.reshape(y, [2, 3, 4]), [WINDOW], 2),
    "second": lambda x, y: gradients(g.sin(x * y), [x])[0],
}


@pytest.mark.parametrize("name", CASES)
def test_against_differences(name):
    def loss(x, y):
        return g.reduce(g.sin(CASES[name](x, y)), "add", keep=False)

    def derivatives(*inputs):
        variables = list(map(independent, inputs, "xy"))
        return gradients(loss(*variables), variables)

    x, y, dx, dy = noise(4, 4, 6, dtype=np.float64)
    by_x, by_y = check(derivatives, x, y, tolerance=1e-10)(x, y)
    above, below = (
        g.evaluate(trace(loss, x, y), [x + h * dx, y + h * dy])[0] for h in (1e-8, -1e-8)
    )
    assert (by_x * dx + by_y * dy).sum() == pytest.approx((above - below) / 2e-8, rel=1e-5)
