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
OVERLAPPING = [Window(2), Window(3, 2, before=1, after=1)]


def convolved(x, y, window, groups):
    filters = g.reshape(y, [-1, 2 // groups, 2])[: window.size]
    return g.convolve(g.reshape(x, [2, 6, 2]), filters, [window], groups)


def repeated(count, x, function):
    going = g.constant(True)
    return g.loop(g.constant(count), going, [x], lambda *state: [going, function(*state)])[0]


def looped(x, y):
    """It stops early, carries an integer, branches, and reads a row of `x` in each step."""

    def body(step, row, count):
        [scaled] = g.branch(count < 1, lambda: [row * y[1]], lambda: [row + y[2]])
        row = g.tanh(scaled + g.take(x, step, 0))
        return [count < 2, row, count + 1, row * row]

    last, _, stack = g.loop(g.constant(9), g.constant(True), [y[0], g.constant(0)], body)
    return stack * last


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
    "second pool": lambda x, y: gradients(g.sin(g.window_reduce(x * y, "add", OVERLAPPING)), [x])[
        0
    ],
    "second convolve": lambda x, y: gradients(g.sin(convolved(x, y, Window(2, 2), 1)), [y])[0],
    "overlapping pool": lambda x, y: g.window_reduce(x * y, "minimum", OVERLAPPING),
    "strided convolve": lambda x, y: convolved(x, y, Window(3, 2, before=1, after=1), 1),
    "cropping convolve": lambda x, y: convolved(x, y, Window(1, 3, before=2), 1),
    "depthwise": lambda x, y: convolved(x, y, Window(3, before=1), 2),
    "strided depthwise": lambda x, y: convolved(x, y, Window(3, 2, 2, 2, 1), 2),
    "rectifier": lambda x, y: g.clip(x, -0.5, 1) * y[1:2],
    "activation": lambda x, y: x * (g.erf(x / 1.4) + 1) * 0.5 * y,
    "variance": lambda x, y: g.mean((x - g.mean(x, [0])) * (x - g.mean(x, [0])), [0]) * y,
    "root mean square": lambda x, y: g.normalize(x * y, 0.1, centre=False),
    "running extremes": lambda x, y: g.accumulate(x, "maximum", 1) * g.accumulate(y, "minimum", 0),
    "running product": lambda x, y: g.accumulate(g.maximum(x, -1) + 1, "multiply", 1) * y,
    "linear scan": lambda x, y: g.log_cumulative_sum_exp(x * y, 0),
    "combining scatter": lambda x, y: sum(
        g.scatter(x, [g.constant([[3], [1], [3], [0]]), 1], y, combiner)
        for combiner in ("add", "multiply", "minimum", "maximum")
    ),
    "fourier": lambda x, y: g.concat(g.fourier(x, y, 4), 0),
    "branch": lambda x, y: sum(
        g.branch(test, lambda: [x * y, x], lambda: [g.sin(x), g.exp(x)])[0]
        for test in (x[0, 0] > 0, x[0, 0] < 0)
    ),
    "loop": lambda x, y: looped(x, y),
    "nested loop": lambda x, y: repeated(2, x, lambda step, z: looped(z, y)[:1] * z),
    "no steps": lambda x, y: repeated(0, x, lambda step, z: z * y) * y,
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


@pytest.mark.parametrize("groups", [1, 2])
def test_filter_gradients_of_any_batch(groups):
    def derivatives(x, filters):
        y = g.convolve(x, filters, [Window(3, 2, before=1), Window(2, after=1)], groups)
        return gradients(g.sin(y), [x, filters])

    filters = noise(3, 2, 6 // groups, 64) / 4
    compiled = check(derivatives, noise(9, 15, 12, 6), filters, free=[(0, 0), (0, 1)])
    assert "correlate" in compiled.kinds
    assert "scatter_into" not in compiled.kinds
    for shape in (1, 4, 12, 6), (0, 5, 12, 6):
        compiled.check(noise(*shape), filters)


def test_a_variance_keeps_no_deviations():
    def derivative(x):
        deviations = x - g.reshape(g.reshape(g.reduce(x, "add", [0]), [6]) / 4, [1, 6])
        [found] = gradients(g.reduce(deviations * deviations, "add", [0]), [x])
        assert deviations not in g.ancestry([found])
        return found

    x = noise(4, 6)
    np.testing.assert_allclose(check(derivative, x)(x)[0], 2 * (x - x.mean(0)), atol=1e-6)
