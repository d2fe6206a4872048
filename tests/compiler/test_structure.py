"""What gets fused, shared, folded and stored."""

import numpy as np

import onnxjit.graph as g
from onnxjit.compiler.memory import plan_stage
from onnxjit.core.dtypes import UINT8
from onnxjit.core.layout import Window
from tests.functions import Compiled, check, noise, trace


def test_a_chain_of_elementwise_work_and_movement_is_one_kernel():
    compiled = check(
        lambda x: g.tanh(g.pad(x[:, 1::2], [0, 1], [0, 0]) * 2) + 1, noise(4, 9), free=[(0, 0)]
    )
    assert compiled.kinds == ["fill"]


def test_work_fuses_on_both_sides_of_a_reduction():
    assert check(lambda x: g.sqrt(g.reduce(x * x, "add", [1])), noise(4, 40)).kinds == ["reduce"]


def test_a_value_with_several_readers_is_computed_once():
    def function(x):
        shared = g.exp(x)
        return [g.reduce(shared, "add", [0]), g.reduce(shared, "maximum", [1])]

    assert check(function, noise(20, 20)).kinds == ["fill", "reduce", "reduce"]


def test_dead_code_and_repeats_cost_nothing():
    def function(x):
        g.softmax(x, 1)
        assert g.exp(x) is g.exp(x)
        return g.exp(x) + g.exp(x)

    assert check(function, noise(3, 3)).kinds == ["fill"]


def test_equal_layers_share_one_kernel():
    def function(x):
        for layer in range(12):
            x = g.tanh(x @ g.constant(noise(32, 32, seed=layer) / 6) * (0.8 + layer / 100))
        return x

    compiled = check(function, noise(3, 32), free=[(0, 0)])
    assert (len(compiled.kinds), len(compiled.image.kernels)) == (12, 1)


def test_constants_fold_unless_they_grow():
    weights = noise(300, 300)
    folded = check(lambda x: x + g.exp(g.constant(weights)), noise(300, 300))
    grown = check(lambda x: x + g.broadcast_to(g.constant(weights[0]), [900, 300]), noise(900, 300))
    assert [a.shape for a in folded.image.constants.values()] == [(300, 300)]
    np.testing.assert_allclose(*folded.image.constants.values(), np.exp(weights))
    assert [a.shape for a in grown.image.constants.values()] == [(300,)]


def test_a_network_stays_channels_last_between_its_convolutions():
    def convolve(x, seed):
        y = g.convolve(
            g.move_axis(x, 1, -1), g.constant(noise(1, 1, 16, 16, seed=seed)), [Window()] * 2
        )
        return g.move_axis(y, -1, 1)

    def function(x):
        y = g.maximum(convolve(x, 0) + g.constant(noise(16, 1, 1)), 0)
        pooled = g.window_reduce(
            y + convolve(y, 1), "maximum", [Window(), Window(), Window(2, 2), Window(2, 2)]
        )
        return g.mean(convolve(pooled, 2), [2, 3], keep=False)

    kinds = check(function, noise(1, 16, 8, 8), free=[(0, 2), (0, 3)]).kinds
    assert kinds.count("fill") <= 2  # the first transpose, and the count of pixels
    assert kinds.count("convolve") == 3


def test_spelled_out_normalisations_are_raised():
    def function(x):
        centred = x - g.mean(x, [-1])
        return [
            centred / g.sqrt(g.mean(centred**2, [-1]) + 1e-5),
            x * (1 / g.sqrt(g.mean(x**2, [-1]) + 1e-6)),
        ]

    assert check(function, noise(5, 24), free=[(0, 0)]).kinds == ["normalize", "normalize"]


def test_half_precision_stays_wide_between_operations():
    x = np.float16([[300, 2], [1, 1]])
    [y] = Compiled(trace(lambda x: g.swap_last(x * x) / g.swap_last(x), x))(x)
    np.testing.assert_array_equal(y, x.T)


def test_a_chain_needs_two_slots():
    function = trace(lambda x: [x + n for n in range(1, 9)], noise(100))
    slots = plan_stage({tensor: (step, step + 1) for step, tensor in enumerate(function.results)})
    assert [len(slot.tensors) for slot in slots] == [4, 4]


def test_long_chains_need_no_deep_recursion():
    def function(x):
        for _ in range(3000):
            x = g.swap_last(x)[::-1] + 1
        return x

    check(function, noise(2, 2))


def test_what_is_quantised_is_stored_in_bytes_even_before_padding():
    def padded_codes(x):
        codes = g.saturate(x @ g.constant(noise(8, 64)) * 9, None, UINT8)
        return g.pad(codes, [1, 0], [1, 0])

    compiled = check(padded_codes, np.eye(8, dtype=np.float32))
    product, padding = compiled.image.launches.values()
    assert (product.kind, padding.traffic) == ("multiply", (8 + 10) * 64)


def test_an_empty_product_is_not_compiled_behind_a_reshape():
    def reshaped(x, y, shape):
        return g.reshape(x @ y, g.lengths_of(shape))

    assert check(reshaped, noise(0, 0, 9), noise(0, 9, 9), np.array([0, 5])).kinds == []
