"""Products in pairs, on any processor, against float64."""

import pickle
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit.api import builder
from tests.functions import Compiled, every_width, noise, target_with, trace
from tests.models import agree, image_of, kernel_kinds, load, one_node, parse

X, W = noise(23, 200), noise(200, 150) / 20
SEVENTH = np.arange(200) == 7
SPREAD = 10.0 ** np.random.default_rng(0).uniform(-5, 1, 200)


@pytest.fixture(autouse=True)
def with_spare_adders(monkeypatch):
    monkeypatch.setattr(builder, "host", lambda: replace(target_with(16), spare_adders=True))


def multiplied(x, weights):
    model, feeds = one_node("MatMul", [np.float32(x), np.float32(weights)], constant=[1])
    session = load(model)
    return session.run(None, feeds)[0], "multiply_paired" in kernel_kinds(session)


def assert_rounds_like_a_sum(got, x, weights):
    """Within a few units in the last place of the sum of the terms' magnitudes."""
    x, weights = np.float64(np.float32(x)), np.float64(np.float32(weights))
    assert (abs(got - x @ weights) <= 1e-6 * (abs(x) @ abs(weights))).all()


@every_width
@pytest.mark.parametrize(("depth", "columns"), [(96, 128), (97, 131), (1100, 200)])
def test_any_shape(target, depth, columns):
    weights, target = noise(depth, columns), replace(target, spare_adders=True)
    function = trace(lambda x: x @ g.constant(weights), noise(2, depth), free=[(0, 0)])
    compiled = Compiled(function, target)
    assert compiled.kinds == ["balance_rows", "multiply_paired"]
    for rows in 0, 1, 3, 16, 301:
        assert_rounds_like_a_sum(compiled(noise(rows, depth))[0], noise(rows, depth), weights)


@pytest.mark.parametrize(
    ("x", "weights"),
    [
        (np.maximum(X, 0), W),
        (X + 100, W),
        (X * 10.0 ** np.linspace(-33, 33, 23)[:, None], W),
        (X / SPREAD, W * SPREAD[:, None] * SPREAD[:150]),
        (X * (np.arange(23) % 2)[:, None], W * (np.arange(150) != 7)),
        (X + 1e20 * SEVENTH, W * ~SEVENTH[:, None]),
        (X + 1e20 * SEVENTH, W * np.where(SEVENTH, 1e-30, 1)[:, None]),
        (X, np.float16(W)),
        (X, W.astype(ml_dtypes.bfloat16)),
    ],
    ids=["positive", "offset", "rows", "features", "zeros", "dead", "faint", "float16", "bfloat16"],
)
def test_scales_cost_no_accuracy(x, weights):
    got, is_paired = multiplied(x, weights)
    assert is_paired
    assert_rounds_like_a_sum(got, x, weights)


def test_what_is_not_finite_keeps_its_sign_and_its_row():
    x = X.copy()
    x[1, 0], x[2, 199], x[9, 4], x[22, 7:9] = np.inf, -np.inf, np.nan, np.inf
    got, spoilt = multiplied(x, W)[0], ~np.isfinite(x).all(1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got[spoilt], (x[spoilt, :, None] * W).sum(1))
    np.testing.assert_array_equal(got[~spoilt], multiplied(X[~spoilt], W)[0])


@pytest.mark.parametrize(
    "weights",
    [
        np.eye(200, 150),
        np.tril(W),
        np.rint(200 * W),
        np.sign(W),
        W * ~(SEVENTH[:150] & (SPREAD > 1)[:, None]),
        np.where(W > 0.19, np.inf, W),
    ],
    ids=["identity", "triangle", "whole", "signs", "gaps", "infinite"],
)
def test_weights_that_are_not_like_trained_ones_are_multiplied_plainly(weights):
    assert not multiplied(X, weights)[1]


@pytest.mark.parametrize("stride", [1, 2])
def test_a_pointwise_convolution(stride):
    inputs = [noise(2, 100, 7, 9), noise(130, 100, 1, 1), noise(130)]
    model, feeds = one_node("Conv", inputs, constant=[1, 2], strides=[stride] * 2)
    assert "multiply_paired" in kernel_kinds(agree(model, feeds, tolerance=2e-6))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_packed_weights_give_back_the_original(dtype):
    weights = np.float32(dtype(W * SPREAD[:, None] ** 0.3))
    text = "g (float[n, 200] x) => (y) { y = MatMul(x, w) copy = Identity(w) }"
    session = load(parse(text, w=weights))
    stored = sum(x.nbytes for x in image_of(session).constants.values())
    assert stored < 1.4 * dtype(weights).nbytes
    assert len(pickle.dumps(session)) < stored + weights.nbytes / 2
    np.testing.assert_array_equal(session.run(["copy"], {"x": X})[0], weights)
