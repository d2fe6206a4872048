import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from tests.functions import assert_close, noise
from tests.models import kernel_kinds, load, one_node, parse

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:onnx.reference")


def random_blocks(format, rows, columns):
    """Any bytes at all, so a few scales are subnormal, infinite or NaN."""
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[format]]
    return np.random.default_rng(size).integers(0, 256, rows * columns // elements * size, np.uint8)


def check(format, shape, constant=(), **attributes):
    attributes.update(opset=29, constant=constant, format=format, shape=shape)
    model, feeds = one_node("DequantizePacked", [random_blocks(format, *shape)], **attributes)
    session = load(model)
    [got], [want] = session.run(None, feeds), ReferenceEvaluator(model).run(None, feeds)
    assert got.dtype == want.dtype
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    return session


@pytest.mark.parametrize("constant", [(), (0,)], ids=["fed", "weight"])
@pytest.mark.parametrize("format", GGUF_FORMATS)
def test_each_format_is_exact_in_one_kernel(format, constant):
    assert len(kernel_kinds(check(format, [37, 768], constant))) == 1


@pytest.mark.parametrize("format", GGUF_FORMATS)
def test_a_lone_block_folds(format):
    check(format, [1, GGUF_BLOCK_SIZES[GGUF_FORMATS[format]][0]], constant=[0])


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE])
def test_output_types(dtype):
    check("gguf:q4_k", [9, 512], output_dtype=dtype)


@pytest.mark.parametrize("shape", [[0, 256], [3, 0]])
@pytest.mark.parametrize("format", ["gguf:q4_0", "gguf:iq2_xs", "gguf:tq1_0"])
def test_empty(format, shape):
    check(format, shape)


def test_as_the_weight_of_a_product():
    text = """product (float[N, 256] x) => (float[N, 96] y) {
        w = DequantizePacked<format="gguf:q4_k", shape=[96, 256]>(packed)
        y = Gemm<transB=1>(x, w)
    }"""
    packed = random_blocks("gguf:q4_k", 96, 256) & 0xBF  # which keeps the scales finite
    model, feeds = parse(text, opset=29, packed=packed), {"x": noise(5, 256)}
    assert_close(load(model).run(None, feeds)[0], ReferenceEvaluator(model).run(None, feeds)[0])


@pytest.mark.parametrize(
    ("given", "attributes", "message"),
    [
        ([18], {"format": "gguf:Q4_0"}, "'gguf:Q4_0' is none of"),
        ([18], {"output_dtype": TensorProto.INT32}, "not int32"),
        ([18], {"shape": [2, 16]}, "whole blocks of 32"),
        ([18], {"shape": [-1, -32]}, "whole blocks of 32"),
        ([17], {}, r"18 bytes, not \[17\]"),
        ([1, 18], {}, "vector of 18 bytes"),
    ],
)
def test_faults(given, attributes, message):
    attributes = {"format": "gguf:q4_0", "shape": [32]} | attributes
    model, feeds = one_node("DequantizePacked", [np.zeros(given, np.uint8)], opset=29, **attributes)
    with pytest.raises(Exception, match=message):
        load(model).run(None, feeds)
