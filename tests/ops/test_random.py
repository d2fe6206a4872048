import math

import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32
from onnxjit.ops.standard.random import uniform
from tests.functions import Compiled, trace
from tests.models import load, one_node
from tests.ops.test_elementwise import run

COUNT = 40_000
SLACK = 2 / math.sqrt(COUNT)
"""Kolmogorov's statistic exceeds this for one seed in a thousand."""


def draws(**seed):
    model, feeds = one_node("RandomUniformLike", [np.zeros(8, np.float32)], **seed)
    session = load(model)
    return [session.run(None, feeds)[0].tolist() for _ in range(2)]


def test_runs_differ_and_a_seed_repeats_them():
    first, second = draws(seed=1.0)
    assert first != second
    assert draws(seed=1.0) == [first, second] != draws(seed=1.5)
    assert draws() != draws()


def test_each_step_of_a_loop_draws_afresh():
    def steps(count):
        def body(_):
            return [g.constant(True), uniform([4], FLOAT32, 0.0)]

        return g.loop(count, g.constant(True), [], body)

    [rows] = Compiled(trace(steps, np.array(3)))(np.array(3))
    assert len(np.unique(rows)) == 12


@pytest.mark.parametrize("dtype", [1, 11])
def test_distributions(dtype):
    common = {"shape": [COUNT], "dtype": dtype, "seed": 0.0}
    flat = (run("RandomUniform", low=-1.0, high=3.0, **common) + 1) / 4
    bell = (run("RandomNormal", mean=1.0, scale=2.0, **common) - 1) / 2
    for shares in flat, np.vectorize(math.erfc)(-bell / math.sqrt(2)) / 2:
        assert abs(np.sort(shares) - np.linspace(0, 1, COUNT)).max() < SLACK
        assert abs(np.corrcoef(shares[1:], shares[:-1])[0, 1]) < 2 * SLACK


def test_classes_come_in_proportion():
    chances = np.float32([[0.1, 0, 0.6, 0.3, 0], [0, 0, 0, 0.5, 0.5]])
    with np.errstate(divide="ignore"):
        classes = run("Multinomial", np.log(chances) + 500, sample_size=COUNT, seed=0.0)
    shares = np.array([np.bincount(row, minlength=5) for row in classes]) / COUNT
    np.testing.assert_allclose(shares, chances, rtol=0.05)
    heads = run("Bernoulli", np.tile(chances[0], (COUNT, 1)), seed=0.0)
    np.testing.assert_allclose(heads.mean(0), chances[0], rtol=0.05)


def test_dropout_scales_what_it_keeps():
    x = np.ones(COUNT, np.float32)
    model, feeds = one_node("Dropout", [x, np.float32(0.75), True], 2, seed=0)
    session = load(model)
    y, kept = session.run(None, feeds)
    assert abs(kept.mean() - 0.25) < SLACK
    np.testing.assert_array_equal(y, 4 * kept)
    np.testing.assert_array_equal(session.run(None, feeds | {"x2": np.array(False)})[0], x)
