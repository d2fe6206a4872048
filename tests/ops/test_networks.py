"""Whole small networks as exporters write them, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

from tests.functions import assert_close, noise
from tests.models import agree, compilations, kernel_kinds, load, parse

DECODER = """
decoder (int64[batch, new] ids, float[batch, 2, past, 8] keys, float[batch, 2, past, 8] values)
    => (float[batch, new, 50] logits, float[batch, 2, total, 8] all_keys, float[batch, 2, total, 8] all_values)
<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[4] heads = {0, 0, -1, 8}, int64[3] merged = {0, 0, 16},
 int64[1] last = {1}, float scale = {0.35}, float masked = {-1e30}>
{
    key_shape = Shape(keys)
    id_shape = Shape(ids)
    past = Gather(key_shape, two)
    new = Gather(id_shape, one)
    total = Add(past, new)
    positions = Range(past, total, one)
    words = Gather(embedding, ids)
    places = Gather(position_embedding, positions)
    x = Add(words, places)
    normed = LayerNormalization(x, gain, bias)
    qkv = MatMul(normed, qkv_weights)
    split = Reshape(qkv, heads)
    turned = Transpose<perm = [0, 2, 1, 3]>(split)
    q, k, v = Split<axis = 1, num_outputs = 3>(turned)
    all_keys = Concat<axis = 2>(keys, k)
    all_values = Concat<axis = 2>(values, v)
    kt = Transpose<perm = [0, 1, 3, 2]>(all_keys)
    raw = MatMul(q, kt)
    scaled = Mul(raw, scale)
    seen = Range(zero, total, one)
    column = Unsqueeze(positions, last)
    causal = LessOrEqual(seen, column)
    scores = Where(causal, scaled, masked)
    weights = Softmax(scores)
    mixed = MatMul(weights, all_values)
    back = Transpose<perm = [0, 2, 1, 3]>(mixed)
    joined = Reshape(back, merged)
    activated = Gelu(joined)
    y = Add(x, activated)
    tied = Transpose(embedding)
    logits = MatMul(y, tied)
}
"""


def test_decoding_200_tokens_compiles_nothing_after_the_first_step():
    weights = {
        "embedding": noise(50, 16),
        "position_embedding": noise(256, 16),
        "qkv_weights": noise(16, 48) / 4,
    }
    model = parse(DECODER, gain=noise(16), bias=noise(16, seed=1), **weights)
    ours, theirs = load(model), load(model, onnxruntime)
    empty = np.zeros((1, 2, 0, 8), np.float32)
    feeds, counts = {"ids": np.array([[3, 1, 4, 1, 5]]), "keys": empty, "values": empty}, []
    for _ in range(200):
        logits, keys, values = results = ours.run(None, feeds)
        counts.append(compilations(ours))
        for got, want in zip(results, theirs.run(None, feeds)):
            assert_close(got, want)
        feeds = {"ids": logits[:, -1:].argmax(-1), "keys": keys, "values": values}
    assert keys.shape == (1, 2, 204, 8)
    assert set(counts) == {1}
    assert "attend" in kernel_kinds(ours)


@pytest.mark.parametrize("opset", [11, 21])
def test_a_convolutional_network_takes_any_image_size(opset):
    model = parse(
        """
        net (float[batch, 3, height, width] image) => (float[batch, 10] scores) {
            stem = Conv<strides = [2, 2], auto_pad = "SAME_UPPER">(image, stem_filters, bias)
            normed = BatchNormalization(stem, bias, bias, bias, variance)
            active = Relu(normed)
            pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(active)
            spatial = Conv<group = 20, pads = [1, 1, 1, 1]>(pooled, depthwise)
            smooth = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(spatial)
            mixed = Conv(smooth, pointwise)
            residual = Add(mixed, pooled)
            summary = GlobalAveragePool(residual)
            flat = Flatten(summary)
            logits = Gemm<transB = 1, alpha = 0.1>(flat, head)
            scores = Softmax(logits)
        }
        """,
        opset,
        stem_filters=noise(20, 3, 3, 3) / 5,
        bias=noise(20),
        variance=noise(20, seed=1) ** 2 + 1,
        depthwise=noise(20, 1, 3, 3),
        pointwise=noise(20, 20, 1, 1) / 5,
        head=noise(10, 20),
    )
    shapes = (1, 3, 32, 32), (3, 3, 17, 45), (2, 3, 9, 8)
    assert compilations(agree(model, *({"image": noise(*shape)} for shape in shapes))) == 1
