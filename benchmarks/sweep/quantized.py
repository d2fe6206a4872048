"""Quantising, and the operators on quantised numbers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.cases import Case, Random, Sizes, below, fixed, flags, unit, weight

_CONTRIB = "com.microsoft."
_STEP, _WIDE, _MIDDLE = np.float32(0.03), np.float32(1), np.uint8(128)
_CODING, _WEIGHTS = (_STEP, _MIDDLE), (_STEP, np.int8(0))


def _bytes(*shape: int) -> Random:
    return below(256, *shape, dtype="uint8")


def _signed(*shape: int) -> Random:
    """In seven bits, so that no peer's sums saturate."""
    return Random(shape, "int8", (-64, 64), is_weight=True)


def cases(sizes: Sizes) -> Iterator[Case]:
    yield from _elementwise(sizes)
    yield from _products(sizes)
    *places, features = sizes.tokens
    ids = (below(count, *places, dtype="int32") for count in (8000, 2))
    tables = (fixed(_bytes(*rows, features)) for rows in ([8000], [512], [2], [], []))
    codings = *[_STEP] * 5, *[_MIDDLE] * 5
    yield Case(_CONTRIB + "QEmbedLayerNormalization", *ids, *tables, None, *codings, outputs=2)


def _elementwise(sizes: Sizes) -> Iterator[Case]:
    image, codes, steps = sizes.image, _bytes(*sizes.image), fixed(unit(sizes.image[1]))
    coded = codes, *_CODING
    yield from (Case("QuantizeLinear", image, *_CODING), Case("QuantizeLinear", image, steps))
    yield from (Case("DequantizeLinear", *coded), Case("DequantizeLinear", codes, steps))
    yield Case("DynamicQuantizeLinear", sizes.tokens, outputs=3)
    for name in "Add", "Mul":
        yield Case(f"{_CONTRIB}QLinear{name}", *coded, *coded, *_CODING)
    for name in "Sigmoid", "LeakyRelu", "GlobalAveragePool":
        yield Case(f"{_CONTRIB}QLinear{name}", *coded, *_CODING)
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield Case(_CONTRIB + "QLinearAveragePool", *coded, *_CODING, **halving)
    yield Case(_CONTRIB + "QLinearWhere", flags(*image), *coded, *coded, _WIDE, _MIDDLE)
    yield Case(_CONTRIB + "QLinearConcat", _WIDE, _MIDDLE, *coded, *coded, axis=1)
    shares = np.float32(1 / 256), np.uint8(0)
    softmax = Case(_CONTRIB + "QLinearSoftmax", _bytes(*sizes.table), *_CODING, *shares, axis=1)
    softmax.attributes["opset"] = 13
    yield softmax


def _products(sizes: Sizes) -> Iterator[Case]:
    (_, length, width), (_, channels, height, _) = sizes.tokens, sizes.image
    tokens, matrix, result = (1, length, width), _signed(width, width), (_WIDE, _MIDDLE)
    rows, image = _bytes(length, width), _bytes(1, channels, height // 2, height // 2)
    yield from (Case("MatMulInteger", x, matrix, _MIDDLE) for x in (rows, _bytes(1, width)))
    yield Case("QLinearMatMul", rows, *_CODING, matrix, *_WEIGHTS, *result)
    yield Case(_CONTRIB + "QGemm", rows, *_CODING, matrix, *_WEIGHTS, None, *result)
    yield Case(_CONTRIB + "MatMulIntegerToFloat", rows, matrix, _STEP, _STEP, _MIDDLE)
    yield Case(_CONTRIB + "DynamicQuantizeMatMul", tokens, matrix, _STEP)
    yield Case(_CONTRIB + "MatMulInteger16", *[below(99, length, length, dtype="int16")] * 2)
    yield Case("ConvInteger", image, fixed(_bytes(channels, channels, 3, 3)), _MIDDLE)
    for depth, side in (channels, 3), (channels, 1), (1, 3):
        filters, settings = _signed(channels, depth, side, side), {"group": channels // depth}
        yield Case("QLinearConv", image, *_CODING, filters, *_WEIGHTS, *result, **settings)
    outputs, blocks = 4 * width, width // 32
    steps, form = fixed(unit(outputs * blocks)), {"K": width, "N": outputs, "block_size": 32}
    for x in (1, 1, width), tokens:
        for bits, level in (4, 0), (4, 4), (8, 4):
            codes = fixed(_bytes(outputs, blocks, 4 * bits))
            yield Case(
                _CONTRIB + "MatMulNBits", x, codes, steps, bits=bits, accuracy_level=level, **form
            )
        codes = fixed(_bytes(outputs * width // 2))
        yield Case(_CONTRIB + "MatMulBnb4", x, codes, steps, quant_type=1, **form)
    embeddings, ids = fixed(_bytes(8000, width // 2)), below(8000, *sizes.tokens[:2])
    yield Case(
        _CONTRIB + "GatherBlockQuantized", embeddings, ids, fixed(unit(8000, blocks)), block_size=32
    )
    projection = _signed(width, 3 * width), weight(3 * width), _STEP, np.float32(0.001)
    yield Case(
        _CONTRIB + "QAttention", _bytes(*tokens), *projection, None, _MIDDLE, num_heads=width // 64
    )
    hidden = sizes.table[1]
    gates, coding = _signed(1, hidden, 4 * hidden), [np.float32([0.001]), np.int8([0])] * 2
    inputs = (length, 1, hidden), gates, gates, *[None] * 5, *coding
    yield Case(_CONTRIB + "DynamicQuantizeLSTM", *inputs, hidden_size=hidden)
