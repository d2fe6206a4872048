import numpy as np
import pytest
from onnxruntime.capi import _pybind_state as oracle

from onnxjit.api import packers

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float16]),
    pytest.mark.parametrize(("rows", "columns"), [(128, 8), (70, 12), (45, 7)]),
]


@pytest.fixture
def weights(rng, rows, columns, dtype):
    weights = rng.standard_normal((rows, columns)).astype(dtype)
    weights[:, 0], weights[:, 1], weights[:, 2] = 0, abs(weights[:, 1]), -abs(weights[:, 2])
    return weights


def both(name, weights, packed, others, *settings):
    """What each library's packer leaves in the arrays that it is given."""
    for library in (packers, oracle):
        arrays = [np.zeros(packed, np.uint8), *(np.zeros(*x) for x in others)]
        getattr(library, name)(arrays[0], weights, *arrays[1:], *settings)
        yield arrays


def fields(packed, bits, count):
    parts = packed[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
    return parts.reshape(len(packed), -1)[:, :count]


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_blocks_of_integers(weights, rows, columns, dtype, bits, symmetric):
    blocks = -(-rows // 32)
    others = [((columns, blocks), dtype), ((columns, -(-blocks * bits // 8)), np.uint8)]
    name, shape = f"quantize_matmul_{bits}bits", (columns, blocks, 4 * bits)
    ours, theirs = both(name, weights, shape, others, 32, columns, rows, symmetric)
    np.testing.assert_array_equal(ours[1], theirs[1])
    for index, count in ((0, rows), (2, blocks)):  # what pads a block is never read
        np.testing.assert_array_equal(*(fields(x[index], bits, count) for x in (ours, theirs)))


@pytest.mark.parametrize("symmetric", [False, True])
def test_weights_for_dequantize_linear(weights, rows, columns, dtype, symmetric):
    blocks = -(-rows // 32)
    others = [((blocks, columns), dtype), (-(-blocks * columns // 2), np.uint8)]
    name, size = "quantize_qdq_matmul_4bits", -(-rows * columns // 2)
    np.testing.assert_equal(*both(name, weights, size, others, 32, columns, rows, symmetric))


@pytest.mark.parametrize("kind", [0, 1])
def test_four_bit_floats(weights, rows, columns, dtype, kind):
    size, others = -(-weights.size // 2), [(-(-weights.size // 16), dtype)]
    results = both("quantize_matmul_bnb4", weights.T.copy(), size, others, 16, kind, columns, rows)
    np.testing.assert_equal(*results)
