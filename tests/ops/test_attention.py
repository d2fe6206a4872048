"""The attention operators of every domain, and the other fused ones, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import onnxjit
from tests.functions import assert_close, noise
from tests.models import agree, compilations, kernel_kinds, load, one_node

ANGLES = noise(32, 8)
TABLES = np.cos(ANGLES), np.sin(ANGLES)


def contrib(name, inputs, outputs=1, **attributes):
    return one_node(name, inputs, outputs, 1, "com.microsoft", **attributes)


def ints(*numbers):
    return np.array(numbers, np.int32)


def projections(batch, length, widths=(64, 32, 32)):
    return [noise(batch, length, width, seed=seed) for seed, width in enumerate(widths)]


def caches(batch, length, count=2):
    return [noise(batch, count, length, 16, seed=seed) for seed in range(2)]


def fused(model, *feeds):
    session = agree(model, *feeds)
    assert "attend" in kernel_kinds(session)
    return session


@pytest.mark.parametrize("mask", [None, noise(5, 8), noise(2, 1, 5, 8) > -1])
def test_standard_attention_is_one_kernel(mask):
    inputs = [*projections(2, 5), mask, *caches(2, 3)]
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": 3.0}
    fused(*one_node("Attention", inputs, 3, 23, **attributes))


def test_standard_attention_hides_masked_rows_but_not_nan():
    q, k, v = (noise(1, 2, 3, 4, seed=seed) for seed in range(3))
    q[0, 0, 1, 0] = np.nan
    model, feeds = one_node("Attention", [q, k, v, np.tri(3, k=-1, dtype=bool)], opset=23)
    [y] = load(model).run(None, feeds)
    assert not y[0, :, 0].any()
    assert np.isnan(y).sum() == np.isnan(y[0, 0, 1]).sum() == 4


def grouped(batch, length, past, ends, total, *extras, packed=False, outputs=3, **attributes):
    q, k, v = projections(batch, length)
    first = [np.concatenate([q, k, v], 2), None, None] if packed else [q, k, v]
    stored = caches(batch, past)
    for cache in stored:
        for row, end in zip(cache, ends):
            row[:, max(end - length, 0) :] = 0
    inputs = [*first, *stored, ints(*ends) - 1, np.array(total, np.int32), *extras]
    return contrib(
        "GroupQueryAttention", inputs, outputs, num_heads=4, kv_num_heads=2, **attributes
    )


@pytest.mark.parametrize(
    ("extras", "attributes"),
    [
        ((), {"packed": True, "scale": 0.1}),
        (TABLES, {"do_rotary": 1, "local_window_size": 3, "softcap": 2.0}),
        (TABLES, {"do_rotary": 1, "rotary_interleaved": 1, "smooth_softmax": 1}),
        ((None, None, None, None, noise(4)), {}),
    ],
)
@pytest.mark.parametrize("capacity", [None, 20])
def test_group_query_attention_through_a_conversation(extras, attributes, capacity):
    steps = [
        grouped(1, length, capacity or past, [past + length], past + length, *extras, **attributes)
        for past, length in [(0, 6), (6, 1), (7, 5), (12, 1)]
    ]
    session = fused(steps[0][0], *(feeds for _, feeds in steps))
    assert compilations(session) == 1


@pytest.mark.parametrize("past", [7, 12])
def test_group_query_attention_on_sequences_of_different_lengths(past):
    positions = np.array([[20], [3]])
    agree(*grouped(2, 1, past, [8, 4], 8, *TABLES, positions, noise(2, 1, 1, 8), do_rotary=1))


@pytest.mark.parametrize(("length", "end"), [(1, 5), (1, 7), (1, 14), (9, 9), (4, 13)])
def test_group_query_attention_with_a_sliding_cache(length, end):
    attributes = {"local_window_size": 4, "sliding_window_cache": 1, "do_rotary": 1}
    model, feeds = grouped(1, length, 6, [end], end, *TABLES, **attributes)
    resident = end - 3 * max(-((6 - end) // 3), 0)
    ours, theirs = (load(model, runtime).run(None, feeds) for runtime in (onnxjit, onnxruntime))
    assert_close(ours[0], theirs[0])
    for got, want in zip(ours[1:], theirs[1:]):
        assert_close(got[:, :, :resident], want[:, :, :resident])


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_shows_its_scores(stage):
    agree(
        *grouped(
            1,
            3,
            2,
            [5],
            5,
            None,
            None,
            None,
            noise(1, 4, 3, 5),
            outputs=4,
            qk_output=stage,
            softcap=2.0,
        )
    )


def test_group_query_attention_counts_a_prompt_from_its_first_position():
    agree(*grouped(2, 3, 0, [3, 3], 3, *TABLES, np.array([[4, 5, 6], [1, 2, 3]]), do_rotary=1))


def test_group_query_attention_checks_its_lengths():
    model, feeds = grouped(1, 1, 4, [9], 5)
    with pytest.raises(Exception, match="seqlens_k"):
        load(model).run(None, feeds)


MASKS = [
    None,
    ints(7, 4),
    (noise(2, 8) > -1).astype(np.int32),
    (noise(2, 5, 8) > -1).astype(np.int32),
]


@pytest.mark.parametrize(("mask", "causal"), list(zip(MASKS, [1, 0, 0, 0])))
def test_multi_head_attention(mask, causal):
    inputs = [*projections(2, 5, [64] * 3), noise(192), mask, noise(1, 4, 5, 8), *caches(2, 3, 4)]
    fused(*contrib("MultiHeadAttention", inputs, 3, num_heads=4, unidirectional=causal))


def test_multi_head_attention_shows_its_scores():
    inputs = [*projections(2, 5, [64] * 3), None, MASKS[1], noise(1, 4, 5, 8), *caches(2, 3, 4)]
    model, feeds = contrib("MultiHeadAttention", inputs, 4, num_heads=4)
    model.graph.output[3].type.tensor_type.elem_type = 1
    agree(model, feeds)


def test_multi_head_attention_across_to_a_cache():
    inputs = [noise(2, 5, 64), *caches(2, 7, 4), noise(192)]
    fused(*contrib("MultiHeadAttention", inputs, num_heads=4, scale=0.3))


@pytest.mark.parametrize("mask", [*MASKS[1:], ints(8, 6, 1, 2)])
def test_attention_with_its_projection(mask):
    inputs = [noise(2, 5, 24), noise(24, 96) / 5, noise(96), mask, np.stack(caches(2, 3))]
    fused(*contrib("Attention", inputs, 2, constant=[1, 2], num_heads=2, unidirectional=1))


CODES = np.random.default_rng(0).integers(0, 100, (24, 96)).astype(np.uint8)
STEP, ZERO = np.float32(0.01), np.uint8(50)
X, BIAS = noise(2, 5, 16), noise(16)
TOKENS = ints([3, 1, 4, 1], [5, 9, 2, 6])
EMBEDDED = [TOKENS, TOKENS % 2, noise(10, 16), noise(6, 16), noise(2, 16), BIAS, -BIAS]
PADDING = (TOKENS < 6).astype(np.int32)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "attributes"),
    [
        ("Gelu", [X], 1, {}),
        ("BiasGelu", [X, BIAS], 1, {}),
        ("FastGelu", [X, BIAS], 1, {}),
        ("QuickGelu", [X], 1, {}),
        ("FusedMatMul", [X, X], 1, {"transA": 1, "alpha": 0.5}),
        ("FusedMatMul", [X, X], 1, {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        (
            "FusedGemm",
            [X[0], X[1]],
            1,
            {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2},
        ),
        (
            "FusedConv",
            [X, noise(5, 5, 1), BIAS[:5], X],
            1,
            {"activation": "Clip", "activation_params": [0.0, 2.0]},
        ),
        ("SkipLayerNormalization", [X, X[:1] ** 2, BIAS, -BIAS, BIAS], 4, {}),
        ("SkipSimplifiedLayerNormalization", [X, X**2, BIAS], 4, {"epsilon": 1e-3}),
        ("EmbedLayerNormalization", [*EMBEDDED, PADDING, TOKENS % 6], 3, {}),
        ("EmbedLayerNormalization", EMBEDDED, 2, {}),
        (
            "RotaryEmbedding",
            [noise(2, 4, 48), TOKENS.astype(np.int64), *TABLES],
            1,
            {"interleaved": 1},
        ),
        (
            "RotaryEmbedding",
            [noise(2, 3, 4, 24), np.array([5]), *TABLES],
            1,
            {"rotary_embedding_dim": 16, "num_heads": 3},
        ),
        (
            "Attention",
            [X, noise(16, 40) / 4, noise(40)],
            1,
            {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 24]},
        ),
        (
            "QAttention",
            [CODES[None, :5, :24], CODES, noise(96), STEP, STEP, ints(4), ZERO, ZERO],
            1,
            {"num_heads": 2},
        ),
        (
            "QEmbedLayerNormalization",
            [
                TOKENS,
                TOKENS % 2,
                CODES,
                CODES[2:],
                CODES[5:7],
                *CODES[:2],
                PADDING,
                *[STEP] * 5,
                *[ZERO] * 5,
            ],
            2,
            {},
        ),
    ],
)
def test_fused_operators(name, inputs, outputs, attributes):
    weights = range(2, len(inputs)) if "Embed" in name else ()
    agree(*contrib(name, inputs, outputs, constant=weights, **attributes))
