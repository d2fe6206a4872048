"""Values that shortcuts get wrong, against NumPy.

Each case runs with its operands as feeds and as weights, which takes it through generated code and
through folding.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.functions import assert_close, noise
from tests.models import load, one_node, parse

NAN, INF, MOST = np.nan, np.inf, 2**63 - 1


def results(op_type, inputs, **attributes):
    for constant in (), range(1, len(inputs)), range(len(inputs)):
        model, feeds = one_node(op_type, inputs, constant=constant, **attributes)
        with np.errstate(all="ignore"):
            yield load(model).run(None, feeds)[0]


def check(op_type, inputs, want, **attributes):
    for got in results(op_type, inputs, **attributes):
        np.testing.assert_array_equal(got, want, strict=True)


def with_a_nan_in_each_row(dtype):
    x = noise(37, 37).astype(dtype)
    np.fill_diagonal(x, NAN)
    return x


@pytest.mark.parametrize(
    "op_type",
    [
        "Relu",
        "LeakyRelu",
        "Elu",
        "Selu",
        "Celu",
        "HardSigmoid",
        "HardSwish",
        "Softplus",
        "Softsign",
        "Gelu",
        "Mish",
        "Sigmoid",
        "Tanh",
        "Erf",
        "Exp",
        "Sign",
        "Round",
        "Clip",
    ],
)
def test_activations_keep_nan(op_type):
    x = with_a_nan_in_each_row(np.float32)
    for y in results(op_type, [x]):
        np.testing.assert_array_equal(np.isnan(y), np.isnan(x))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_extremes_keep_nan_wherever_it_stands(dtype):
    x, zero = with_a_nan_in_each_row(dtype), np.zeros((), dtype)
    for name, pick in ("Max", np.maximum), ("Min", np.minimum):
        check(name, [x, zero], pick(x, zero))
        check(name, [zero, x], pick(x, zero))
        for axis in 0, 1:
            check(f"Reduce{name}", [x, [axis]], pick.reduce(x, axis, keepdims=True))
    check("Clip", [x, zero - 1, zero + 1], np.clip(x, -1, 1))
    check("ArgMax", [x], np.arange(37)[None])
    check("GlobalMaxPool", [x[None]], np.full((1, 37, 1), NAN, dtype))
    check("MaxPool", [x[None]], sliding_window_view(x[None], 3, 2).max(-1), kernel_shape=[3])
    base, places = np.zeros((1, 37), dtype), np.zeros(x.shape, np.int64)
    check("ScatterElements", [base, places, x], base + dtype(NAN), reduction="max")


@pytest.mark.parametrize("bad", [NAN, INF])
@pytest.mark.parametrize(("groups", "size"), [(1, 1), (1, 3), (32, 3)])
def test_a_fused_convolution_spreads_a_bad_pixel_only_over_its_windows(groups, size, bad):
    text = f"g (float[1, 32, 24, 24] x) => (y) {{ t = Conv<group = {groups}>(x, w)\n y = Relu(t) }}"
    x, w = noise(1, 32, 24, 24), abs(noise(32, 32 // groups, size, size))
    x[0, :, 11, 13] = bad
    [y] = load(parse(text, w=w)).run(None, {"x": x})
    touched = np.zeros(y.shape, bool)
    touched[..., 12 - size : 12, 14 - size : 14] = True
    np.testing.assert_array_equal(np.where(np.isfinite(y), 0, y), np.where(touched, bad, 0))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_all_64_bits_count(dtype):
    x = (2**62 + np.random.default_rng(0).permutation(37 * 9).reshape(9, 37)).astype(dtype)
    other, small = x[::-1].copy(), np.full((37, 2), [1, 3], dtype)
    for name, function in {
        "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum,
        "Mod": np.mod, "Div": np.floor_divide, "Less": np.less, "Equal": np.equal,
    }.items():  # fmt: skip
        check(name, [x, other], function(x, other))
    for name, function in {"Sum": np.sum, "Max": np.max, "Prod": np.prod, "L1": np.sum}.items():
        check(f"Reduce{name}", [x, [1]], function(x, 1), keepdims=0)
    check("ReduceMean", [x[:, :1], [1]], x[:, :1])
    check("CumSum", [x, np.array(1)], x.cumsum(1))
    check("MatMul", [x, small], x @ small)
    check("ArgMin", [x], x.argmin(0), keepdims=0)
    check("TopK", [x, [3]], np.sort(x)[:, :-4:-1], outputs=2)
    check("Clip", [x, x[0, 0], x[0, 0] + 9], np.clip(x, x[0, 0], x[0, 0] + 9))
    check("Pow", [[3, 7], np.array([39, 21], dtype)], np.array([3**39, 7**21]))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_integer_division_never_traps(dtype):
    least = np.iinfo(dtype).min
    a, b = np.array([[7, least, -7] * 13, [0, -1, 2] * 13], dtype)
    for name, attributes, last in ("Div", {}, -3), ("Mod", {}, 1), ("Mod", {"fmod": 1}, -1):
        first, *others = results(name, [a, b], **attributes)
        assert first[2] == last
        np.testing.assert_array_equal(others, [first, first])


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize("right", [np.uint8, np.int8])
def test_quantised_sums_do_not_saturate(left, right):
    x, w = (
        np.array([[np.iinfo(t).min], [np.iinfo(t).max]], t).repeat(64, 1) for t in (left, right)
    )
    want = x.astype(np.int32) @ w.T.astype(np.int32)
    check("MatMulInteger", [x, w.T.copy()], want)
    check("ConvInteger", [x.reshape(2, 16, 2, 2), w.reshape(2, 16, 2, 2)], want[..., None, None])


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(1, MOST, 3), (~MOST, MOST, 1), (MOST, ~MOST, -1), (1, MOST, MOST), (MOST, ~MOST, ~MOST)],
)
def test_slices_at_the_ends_of_int64(start, end, step):
    x = noise(9)
    check("Slice", [x, [start], [end], [0], [step]], x[start:end:step])


def test_empty_axes():
    x = noise(2, 0)
    for name, identity in {"Min": INF, "L2": 0, "SumSquare": 0, "LogSumExp": -INF}.items():
        check(f"Reduce{name}", [x, [1]], np.full((2, 1), identity, np.float32))
    check("MatMul", [x, noise(0, 3)], np.zeros((2, 3), np.float32))
    check("Gemm", [x, noise(0, 3), noise(3)], np.tile(noise(3), (2, 1)))
    check("Pad", [x, [0, 1, 0, 1]], np.zeros((2, 2), np.float32))
    check("Softmax", [x], x)


@pytest.mark.parametrize(
    ("op_type", "shape", "attributes"),
    [
        ("LayerNormalization", (2, 999), {}),
        ("InstanceNormalization", (2, 1, 999), {}),
        ("GroupNormalization", (2, 1, 999), {"num_groups": 1}),
    ],
)
def test_normalising_far_from_zero(op_type, shape, attributes):
    x = 3000 + noise(*shape)
    wide, one = x.astype(np.float64), np.ones(1, np.float32)
    want = (wide - wide.mean(-1, keepdims=True)) / wide.std(-1, keepdims=True) + 1
    for got in results(op_type, [x, one, one], **attributes):
        assert_close(got, want.astype(np.float32), 1e-3)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [([(1 << 30) + 999], [0]), ([(1 << 25) + 5, 2], [0]), ([3, 1 << 25, 2], [0, 1])],
)
def test_long_sums_go_on_growing(shape, axes):
    """Adding 1 to a float32 of 2 ** 24 changes nothing."""
    text = "g (float[1] x) => (y) { t = Expand(x, s)\n y = ReduceSum(t, a) }"
    [y] = load(parse(text, s=shape, a=axes)).run(None, {"x": np.ones(1, np.float32)})
    np.testing.assert_allclose(y, np.prod(np.take(shape, axes)), 1e-6)


@pytest.mark.parametrize("shape", [(20_000_003,), (20_000_003, 2)])
def test_long_sums_of_symbolic_length_stay_accurate(shape):
    declared = ", ".join(["n", *map(str, shape[1:])])
    session = load(parse(f"g (float[{declared}] x) => (y) {{ y = ReduceMean(x, a) }}", a=[0]))
    np.testing.assert_allclose(session.run(None, {"x": np.full(shape, 0.7, "f4")})[0], 0.7, 1e-4)


def test_long_reductions_see_every_element():
    x = -np.arange(1, 5_000_003)[::-1].copy()
    for name, function in {"Sum": np.sum, "Max": np.max, "Min": np.min}.items():
        session = load(parse(f"g (int64[{x.size}] x) => (y) {{ y = Reduce{name}(x) }}"))
        assert session.run(None, {"x": x}) == [function(x)]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i8"])
def test_feeds_in_any_layout(dtype):
    x = (noise(6, 40) * 99).astype(dtype)
    session = load(one_node("Neg", [x])[0])
    unaligned = np.frombuffer(b"." + x.tobytes(), dtype, offset=1).reshape(x.shape)
    swapped = x.astype(x.dtype.newbyteorder())
    for feed in x.T, x[::-1, ::3], np.broadcast_to(x[0], x.shape), unaligned, swapped, swapped.T:
        np.testing.assert_array_equal(session.run(None, {"x0": feed})[0], -feed)
