"""Weights in 12 bits, which decoders get."""

import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit.compiler.tightening import loosen, tighten
from tests.functions import Compiled, every_width, noise, trace


def weights(depth=2104, columns=77):
    matrix = noise(depth, columns) * np.exp2(np.arange(columns, dtype=np.float32) % 9 - 8)
    matrix[::97, 3], matrix[5, 70], matrix[:, 9], matrix[-1, -1] = 0, 1e-39, 0, -1e-9
    return matrix.astype("bfloat16").astype(np.float32)


def decoder(matrix, target=None):
    def step(x, past):
        heads = g.stack([x[:, :8], x[:, 8:16]], 0)
        cache = g.concat([past, heads], 1)
        return [x @ g.constant(matrix), g.softmax(heads @ g.swap_last(cache), -1) @ cache]

    return Compiled(trace(step, noise(1, len(matrix)), noise(2, 2, 8), free=[(0, 0)]), target)


def test_packing_loses_nothing():
    matrix = weights()
    parts = tighten(matrix, 32)
    assert len(parts[3]) > 20
    np.testing.assert_array_equal(loosen(parts, 77), matrix)


@every_width
def test_products(target):
    compiled = decoder(matrix := weights(), target)
    assert "multiply_tight" in compiled.kinds
    for rows in 1, 2, 3, 20:
        compiled.check(noise(rows, len(matrix)), noise(2, 2, 8))
    for picked in [5], [97, -1], [0, 5, 97, 1000, -1]:  # each weight comes out as it went in
        x = np.eye(len(matrix), dtype=np.float32)[picked]
        np.testing.assert_array_equal(compiled(x, noise(2, 2, 8))[0], matrix[picked])


@pytest.mark.parametrize("spoiler", [0, np.inf, np.nan, 2.0**100])
def test_weights_that_do_not_suit_are_left_as_they_are(spoiler):
    matrix = weights()
    matrix[::3] = spoiler
    assert "multiply_tight" not in decoder(matrix).kinds


def test_infinity_meets_strays():
    matrix = weights()
    x = noise(2, len(matrix))
    x[0, 97], x[1, -1] = np.inf, np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(decoder(matrix)(x, noise(2, 2, 8))[0], x @ matrix)
