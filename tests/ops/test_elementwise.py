"""Elementwise operators over their whole range, against NumPy in a wider type."""

import math

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from tests.dsl.test_maths import assert_within_ulps, samples
from tests.models import kernel_kinds, load, one_node, parse

COMPOSED = {
    "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Sinh": np.sinh, "Cosh": np.cosh,
    "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh, "Sign": np.sign,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}  # fmt: skip


def run(op_type, *inputs, opset=24, **attributes):
    model, feeds = one_node(op_type, inputs, opset=opset, **attributes)
    return load(model).run(None, feeds)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", COMPOSED)
def test_composed_functions_stay_accurate(name, dtype):
    near_one = 1 + np.outer([-1, 1], np.logspace(-15, 0, 200)).ravel()
    x = np.concatenate([samples(dtype), near_one, -near_one, [89.3, 710.3]]).astype(dtype)
    if name == "Mish":  # further down, exp(x) is subnormal and has few bits
        x = x[x > -80]
    with np.errstate(all="ignore"):
        assert_within_ulps(run(name, x), COMPOSED[name](x.astype(np.longdouble)), 8)


@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 3e-7), (np.float64, 1e-15)])
def test_gelu_keeps_its_negative_tail(dtype, unit):
    x = np.linspace(-12, 14, 20001).astype(dtype)
    wide = x.astype(np.float64)
    want = wide * np.vectorize(math.erfc)(-wide / math.sqrt(2)) / 2
    assert (abs(run("Gelu", x) - want) <= unit * (1 + np.maximum(-wide, 1) ** 3) * abs(want)).all()
    specials = run("Gelu", np.array([np.nan, np.inf, 1e30, -1e30], dtype))
    np.testing.assert_array_equal(specials, np.array([np.nan, np.inf, 1e30, 0], dtype))


def test_old_opsets_broadcast_from_an_axis():
    x, y = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4), np.float32([1, 2, 3])
    np.testing.assert_array_equal(run("Sub", x, y, opset=6, broadcast=1, axis=1), x - y[:, None])
    np.testing.assert_array_equal(run("PRelu", x, y, opset=6), np.where(x < 0, x * y[:, None], x))


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, [2.0**-127, 2.0**-127, 1, 2, 2, 2.0**127, np.nan]),
        ({"round_mode": "down"}, [2.0**-127, 2.0**-127, 1, 1, 1, 2.0**127, np.nan]),
        ({"round_mode": "nearest", "saturate": 0}, [np.nan, np.nan, 1, 1, 2, np.nan, np.nan]),
    ],
)
def test_casts_to_powers_of_two_follow_the_specification(options, want):
    x = np.float32([0, 1e-42, 1, 1.25, 1.5, np.inf, np.nan])
    y = run("Cast", x, to=TensorProto.FLOAT8E8M0, **options)
    np.testing.assert_array_equal(y.astype(np.float64), want)


def test_integers_saturate_to_8_bit_floats():
    y = run("Cast", np.int64([-(2**40), 3, 449]), to=TensorProto.FLOAT8E4M3FN)
    np.testing.assert_array_equal(y, np.array([-448, 3, 448], ml_dtypes.float8_e4m3fn))


def test_casts_through_text():
    text = run("Cast", np.float32([1.5, -np.inf, 1000]), to=TensorProto.STRING)
    assert text.tolist() == ["1.5", "-INF", "1000"]
    assert run("Cast", text, to=TensorProto.FLOAT8E4M3FN).tolist() == [1.5, -448, 448]


def test_a_spelled_out_log_softmax_is_one_kernel():
    session = load(
        parse(
            """f (float[n, m] x) => (float[n, m] y) {
                peak = ReduceMax<axes=[1]>(x)  shifted = Sub(x, peak)  powers = Exp(shifted)
                total = ReduceSum<axes=[1]>(powers)  logarithm = Log(total)  y = Sub(shifted, logarithm)
            }""",
            opset=11,
        )
    )
    [y] = session.run(None, {"x": np.float32([[0, -30, -np.inf]])})
    np.testing.assert_allclose(y, [[-math.exp(-30), -30, -np.inf]], rtol=1e-6)
    assert kernel_kinds(session) == ["log_softmax"]


def test_a_formula_of_constants_is_not_rounded_on_the_way():
    x = np.float16([3, 12, 300])
    model, _ = one_node("Mish", [x], constant=[0])
    np.testing.assert_array_equal(load(model).run(None, {})[0], run("Mish", x))
    np.testing.assert_array_equal(run("Mish", x)[1:], x[1:])


@pytest.mark.parametrize("constant", [[1], [0, 1]])
def test_a_power_of_one_half_is_not_quite_a_square_root(constant):
    model, feeds = one_node(
        "Pow", [np.float32([-np.inf, -0.0, 4]), np.float32(0.5)], constant=constant
    )
    assert load(model).run(None, feeds)[0].tobytes() == np.float32([np.inf, 0, 2]).tobytes()
