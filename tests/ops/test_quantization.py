"""Quantised operators against exact arithmetic, and on what onnxruntime's quantisers write."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from tests.functions import assert_close, noise
from tests.models import agree, image_of, kernel_kinds, load, one_node, parse

MICROSOFT = {"domain": "com.microsoft", "opset": 1}
NET = """
net (float[n, 3, h, w] image) => (float[n, 10] scores) {
    stem = Conv<pads = [1, 1, 1, 1]>(image, stem_filters, bias)
    active = LeakyRelu(stem)
    pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)
    spatial = Conv<group = 24, pads = [1, 1, 1, 1]>(pooled, depthwise)
    gate = Sigmoid(spatial)
    gated = Mul(gate, pooled)
    sum = Add(gated, pooled)
    smooth = AveragePool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(sum)
    both = Concat<axis = 1>(smooth, pooled)
    summary = GlobalAveragePool(both)
    flat = Flatten(summary)
    hidden = MatMul(flat, first)
    logits = Gemm<transB = 1>(hidden, second, last_bias)
    scores = Softmax(logits)
}
"""


def codes(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    values = np.random.default_rng([seed, *shape]).integers(limits.min - 60, limits.max + 60, shape)
    return values.clip(limits.min, limits.max).astype(dtype)


def network():
    shapes = {
        "stem_filters": (24, 3, 3, 3),
        "bias": (24,),
        "depthwise": (24, 1, 3, 3),
        "first": (48, 20),
    }
    shapes |= {"second": (10, 20), "last_bias": (10,)}
    return parse(NET, **{name: noise(*shape) / 5 for name, shape in shapes.items()})


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"image": noise(4, 3, 12, 12, seed=seed)} for seed in range(3)])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize("right", [np.uint8, np.int8])
@pytest.mark.parametrize("constant", [(), (1, 3)])
def test_integer_products_are_exact(left, right, constant):
    a, b, a_zero, b_zero = (
        codes(left, 2, 7, 301),
        codes(right, 301, 19),
        codes(left, 7),
        codes(right, 19),
    )
    model, feeds = one_node("MatMulInteger", [a, b, a_zero, b_zero], constant=constant)
    exact = (a.astype(np.int32) - a_zero[:, None]) @ (b.astype(np.int32) - b_zero)
    np.testing.assert_array_equal(load(model).run(None, feeds)[0], exact)


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
@pytest.mark.parametrize(("activations", "per_channel"), [("QUInt8", False), ("QInt8", True)])
def test_statically_quantised_networks_run_on_integers(tmp_path, form, activations, per_channel):
    quantization.quantize_static(
        network(),
        tmp_path / "model.onnx",
        Calibration(),
        form,
        per_channel=per_channel,
        reduce_range=True,  # or the oracle's sums saturate on processors without VNNI
        activation_type=quantization.QuantType[activations],
    )
    feeds = ({"image": noise(*shape)} for shape in [(1, 3, 12, 12), (3, 3, 9, 20)])
    session = agree(
        onnx.load(tmp_path / "model.onnx"), *feeds, tolerance=0.03
    )  # a few steps of the output
    constants = image_of(session).constants.values()
    assert max(constants, key=lambda array: array.size).dtype == np.int8


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_EXTENDED"])
def test_dynamically_quantised_networks(tmp_path, level):
    quantization.quantize_dynamic(
        network(), tmp_path / "plain.onnx", weight_type=quantization.QuantType.QUInt8
    )
    level = getattr(onnxruntime.GraphOptimizationLevel, level)
    saved = str(tmp_path / "saved.onnx")
    load(
        onnx.load(tmp_path / "plain.onnx"),
        onnxruntime,
        graph_optimization_level=level,
        optimized_model_filepath=saved,
    )
    agree(onnx.load(saved), {"image": noise(2, 3, 12, 12)}, tolerance=0.01)


@pytest.mark.parametrize(
    ("bits", "block", "depth"), [(4, 32, 96), (4, 128, 700), (8, 16, 40), (2, 64, 128)]
)
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
def test_matmul_nbits(bits, block, depth, zeros):
    columns, blocks = 70, -(-depth // block)
    if zeros == "float" and bits != 4:
        pytest.skip("onnxruntime takes these zero points for 4 bits only")
    zero = {
        "packed": codes(np.uint8, columns, -(-blocks * bits // 8)),
        "float": 8 + noise(columns, blocks),
    }.get(zeros)
    inputs = [
        noise(1, depth),
        codes(np.uint8, columns, blocks, block * bits // 8),
        noise(columns, blocks),
        zero,
        None,
        noise(columns),
    ]
    model, _ = one_node(
        "MatMulNBits",
        inputs,
        constant=range(1, 6),
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
        **MICROSOFT,
    )
    session = agree(model, *({"x0": noise(rows, depth)} for rows in (1, 2, 3, 40)))
    assert "multiply_blocks" in kernel_kinds(session)


@pytest.mark.parametrize(
    ("dtype", "shape", "attributes"),
    [
        ("int4", (3, 20), "axis = 0, block_size = 32"),
        ("int8", (20,), "axis = 1"),
        ("uint8", (), "axis = 0"),
    ],
)
def test_dequantised_weights_stay_packed(dtype, shape, attributes):
    nodes = f"w = DequantizeLinear<{attributes}>(q, s, z)\n y = MatMul(x, w)"
    text = f"g (float[n, 80] x) => (float[n, 20] y) {{ {nodes} }}"
    model = parse(
        text,
        q=codes(np.int8, 80, 20).astype(dtype),
        s=noise(*shape),
        z=codes(np.int8, *shape, seed=1).astype(dtype),
    )
    assert "multiply_blocks" in kernel_kinds(agree(model, {"x": noise(1, 80)}, {"x": noise(9, 80)}))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_gather_block_quantized(bits, with_zeros):
    zeros = codes(np.uint8, 30, 4 * bits // 8) if with_zeros else None
    inputs = [codes(np.uint8, 30, 64 * bits // 8), np.array([[3, 29], [0, 3]]), noise(30, 4), zeros]
    agree(
        *one_node(
            "GatherBlockQuantized",
            inputs,
            constant=(0, 2, 3),
            bits=bits,
            block_size=16,
            **MICROSOFT,
        )
    )


@pytest.mark.parametrize(
    ("bits", "block", "depth"), [(4, 32, 96), (4, 128, 700), (4, 16, 40), (8, 32, 64), (2, 64, 128)]
)
def test_matmul_nbits_with_int8_activations(bits, block, depth):
    """Each activation may move by half a step of its block, and by no more."""
    blocks = -(-depth // block)
    inputs = [noise(1, depth), codes(np.uint8, 70, blocks, block * bits // 8), noise(70, blocks)]
    settings = {"K": depth, "N": 70, "bits": bits, "block_size": block, **MICROSOFT}
    exact, coarse = (
        one_node("MatMulNBits", inputs, constant=[1, 2], accuracy_level=level, **settings)[0]
        for level in (1, 4)
    )
    [weights] = load(exact, onnxruntime).run(None, {"x0": np.eye(depth, dtype=np.float32)})
    session = load(coarse)
    for x in (noise(rows, depth) for rows in (1, 3, 40)):
        whole = np.rint(20 * x).clip(-127, 127)
        whole[:, ::16] = 127  # so that a step is one, and nothing is rounded
        assert_close(session.run(None, {"x0": whole})[0], whole @ weights)
        bound = abs(x).max(1, keepdims=True) / 254 * abs(weights).sum(0)
        assert (abs(session.run(None, {"x0": x})[0] - x @ weights) <= bound).all()
