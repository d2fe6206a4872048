"""Each function's error, in units in the last place, against NumPy in a wider type."""

import math

import numpy as np
import pytest

import onnxjit.graph as g
from tests.functions import Compiled, every_width, trace

SPECIALS = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    2,
    -2,
    3,
    np.inf,
    -np.inf,
    np.nan,
    1e-40,
    -1e-40,
    88.7,
    -103,
    1e30,
    -1e30,
]
REFERENCES = {
    "exp": (np.exp, 2),
    "expm1": (np.expm1, 3),
    "log": (np.log, 2),
    "log1p": (np.log1p, 3),
    "sin": (np.sin, 2),
    "cos": (np.cos, 2),
    "atan": (np.arctan, 3),
    "tanh": (np.tanh, 7),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 4),
    "erf": (np.vectorize(math.erf), 7),
    "sqrt": (np.sqrt, 0.5),
}


def samples(dtype):
    rng = np.random.default_rng(0)
    spread = np.exp(rng.uniform(-30, 30, 4000)) * rng.choice([-1, 1], 4000)
    return np.concatenate(
        [SPECIALS, spread, rng.uniform(-10, 10, 20000), rng.uniform(-760, 760, 4000)]
    ).astype(dtype)


def assert_within_ulps(got, exact, limit):
    want = exact.astype(got.dtype)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    error = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(want[finite]))
    assert error.max() <= limit


@every_width
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_limits(target, dtype):
    x = samples(dtype)
    results = Compiled(trace(lambda x: [g.elementwise(name, x) for name in REFERENCES], x), target)(
        x
    )
    with np.errstate(all="ignore"):
        for got, (name, (reference, limit)) in zip(results, REFERENCES.items()):
            exact = reference(x.astype(np.float64 if name == "erf" else np.longdouble))
            slack = dtype is np.float64  # the reference may have no more bits than the result
            assert_within_ulps(got, exact, limit + slack)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_power_and_remainders(dtype):
    values = np.concatenate([SPECIALS, np.random.default_rng(0).uniform(-20, 20, 60)]).astype(dtype)
    x, y = values[:, None], values[None]
    results = Compiled(trace(lambda x, y: [x**y, g.remainder(x, y), x % y], x, y))(x, y)
    with np.errstate(all="ignore"):
        for got, reference in zip(results, (np.power, np.fmod, np.mod)):
            assert_within_ulps(got, reference(x.astype(np.float64), y.astype(np.float64)), 1)


@every_width
@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -80), (np.float64, -690)])
def test_the_exponential_of_softmax(target, dtype, lowest):
    """Beside one zero, a weight so small that it leaves the sum at one is the exponential itself."""
    x = np.zeros((500, 8), dtype)
    x[:, 1:] = np.random.default_rng(0).uniform(lowest, -40, (500, 7))
    [got] = Compiled(trace(lambda x: g.softmax(x, -1), x), target)(x)
    assert_within_ulps(got, np.exp(x.astype(np.longdouble)), 4)
