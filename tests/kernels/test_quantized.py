"""The kernels on quantised numbers against their composites' bodies."""

from dataclasses import replace

import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit import dsl
from onnxjit.core.layout import Window
from tests.functions import check, every_width, noise

pytestmark = every_width
with_and_without_vnni = pytest.mark.parametrize(
    "hidden", [(), ("avx512vnni", "avxvnni", "dotprod")]
)


def extremes(dtype, *shape):
    limits = np.iinfo(dtype)
    return (
        np.random.default_rng(shape)
        .choice([limits.min, limits.max, limits.max, 3], shape)
        .astype(dtype)
    )


@with_and_without_vnni
@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_integer_product(target, hidden, left, right):
    weights, zeros = extremes(right, 2101, 70), extremes(right, 70)

    def product(x, zero):
        return g.integer_matmul(x, g.constant(weights), zero, g.constant(zeros))

    target = replace(target, features=target.features - set(hidden))
    compiled = check(
        product, extremes(left, 1, 2101), np.array(9, left), free=[(0, 0)], target=target
    )
    for rows in 0, 5, 31:
        compiled.check(extremes(left, rows, 2101), np.array(0, left))


@with_and_without_vnni
@pytest.mark.parametrize(("channels", "outputs", "groups"), [(3, 20, 1), (10, 6, 2), (21, 21, 21)])
def test_integer_convolution(target, hidden, channels, outputs, groups):
    filters, zeros = (
        extremes(np.int8, 3, 2, channels // groups, outputs),
        extremes(np.int8, outputs),
    )

    def layer(x, zero):
        windows = [Window(3, 2, 1, 1, 1), Window(2, 1, 2, 1, 0)]
        return g.integer_convolve(x, g.constant(filters), zero, g.constant(zeros), windows, groups)

    target = replace(target, features=target.features - set(hidden))
    check(
        layer,
        extremes(np.uint8, 2, 7, 9, channels),
        np.uint8([77]),
        free=[(0, 1), (0, 2)],
        target=target,
    )


@pytest.mark.parametrize(("bits", "block"), [(2, 16), (4, 32), (8, 128)])
def test_block_product(target, bits, block):
    depth, columns = 2176, 37
    packed = np.random.default_rng(0).integers(
        256, size=(columns, depth * bits // 8), dtype=np.uint8
    )
    scales = noise(columns, depth // block, dtype=np.float16)

    def product(x):
        zeros = g.constant(np.uint8(1 << bits - 1))
        return g.block_matmul(x, g.constant(packed), g.constant(scales), zeros, bits, block) + 1

    compiled = check(product, noise(1, depth), free=[(0, 0)], target=target)
    assert compiled.kinds == ["multiply_blocks"]
    for rows in 2, 3, 20:
        compiled.check(noise(rows, depth))


@with_and_without_vnni
@pytest.mark.parametrize(("bits", "block"), [(2, 16), (4, 16), (4, 32), (4, 128), (8, 64)])
def test_block_product_on_rows_that_bytes_hold_exactly(target, hidden, bits, block):
    depth, columns, rng = 4352, 37, np.random.default_rng(0)
    packed = extremes(np.uint8, columns, depth * bits // 8)
    scales = noise(columns, depth // block)
    zeros = rng.integers(1 << bits, size=scales.shape, dtype=np.uint8)

    def rows(count):
        codes = rng.choice([-127, 127, 127, 5, 0], (count, depth // 16, 16))
        codes[..., 0] = 127
        return np.float32(codes.reshape(count, -1, 32) * rng.random((count, depth // 32, 1)))

    def product(x):
        weights = map(g.constant, (packed, scales, zeros))
        return g.block_matmul(g.as_matrix(x, 1), *weights, bits, block, coarse=True) + 1

    target = replace(target, features=target.features - set(hidden))
    compiled = check(product, rows(1), free=[(0, 0)], target=target)
    assert ("round_rows" in compiled.kinds) == dsl.multiplies_codes(target, bits)
    for count in 2, 3, 20:
        compiled.check(rows(count))
    spoilt = rows(3)
    spoilt[0, 5], spoilt[1, 9, 3] = 0, np.nan
    compiled.check(spoilt)
