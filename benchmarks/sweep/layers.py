"""The layers of networks: products, windows, normalisation, attention, resampling and signals."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.cases import Case, Fed, Random, Sizes, below, fixed, floats, unit, weight

_CONTRIB = "com.microsoft."


def cases(sizes: Sizes) -> Iterator[Case]:
    for family in _products, _convolutions, _pools, _norms, _attention, _vision, _sequences:
        yield from family(sizes)


def _products(sizes: Sizes) -> Iterator[Case]:
    tokens, table, (rows, columns), width = sizes.tokens, sizes.table, sizes.table, sizes.tokens[2]
    heads, square = (12, tokens[1], 64), (columns, columns)
    yield Case("MatMul", tokens, weight(width, width))
    yield Case("MatMul", (1, width), weight(width, 4 * width))
    for dtype in "float32", "float16", "float64", "int32":
        yield Case("MatMul", *[below(3, *square, dtype=dtype)] * 2)
    yield Case("MatMul", (sizes.points // 10, 4, 4), (sizes.points // 10, 4, 4))
    yield Case("MatMul", (sizes.points, 3), (3, 3))
    yield Case("MatMul", table, (columns,))
    yield Case("MatMul", table, weight(columns, 1))
    yield Case("MatMul", (1, rows), table)
    yield Case("MatMul", (12, 1, rows // 4), (12, rows // 4, 64))
    yield Case("Gemm", (1, columns), table, transB=1)
    yield Case("Gemm", (8, columns), table, transB=1)
    yield Case("Gemm", table, weight(*square), weight(columns), transB=1)
    yield Case("Gemm", table, table, transA=1)
    yield Case("Einsum", heads, heads, equation="hid,hjd->hij")
    yield Case("Einsum", table, table, equation="ij,ij->i")
    yield Case("Einsum", (rows,), (columns,), equation="i,j->ij")
    for name in "FusedMatMul", "TransposeMatMul":
        yield Case(_CONTRIB + name, heads, heads, transB=1, alpha=0.125)
    yield Case(_CONTRIB + "FusedGemm", table, weight(*square), weight(columns), activation="Relu")
    yield Case(_CONTRIB + "CDist", (columns, 32), (rows, 32), metric="sqeuclidean")
    yield from (Case("Det", shape) for shape in ((sizes.points // 10, 3, 3), (columns // 4,) * 2))


def _convolutions(sizes: Sizes) -> Iterator[Case]:
    image, (_, channels, height, width), same = sizes.image, sizes.image, [1] * 4
    deep, half = (1, 4 * channels, height // 4, width // 4), (1, channels, height // 2, width // 2)
    yield Case("Conv", image, weight(channels, channels, 3, 3), weight(channels), pads=same)
    yield Case("Conv", image, weight(channels, channels, 3, 3), pads=same, strides=[2, 2])
    yield Case("Conv", half, weight(channels, channels, 3, 3), pads=[2] * 4, dilations=[2, 2])
    yield from (Case("Conv", x, weight(x[1], x[1], 1, 1)) for x in (image, deep))
    yield Case("Conv", sizes.photo, weight(32, 3, 7, 7), pads=[3] * 4, strides=[2, 2])
    yield Case("Conv", sizes.photo, weight(channels, 3, 16, 16), strides=[16, 16])
    yield from (Case("Conv", image, weight(n, channels, 3, 3), pads=same) for n in (1, 3))
    yield Case("Conv", image, weight(channels, 4, 3, 3), pads=same, group=channels // 4)
    for side, step in (3, 1), (3, 2), (7, 1):
        settings = {"pads": [side // 2] * 4, "strides": [step] * 2, "group": channels}
        yield Case("Conv", image, weight(channels, 1, side, side), **settings)
    yield Case("Conv", sizes.photo, weight(3, 1, 5, 5), pads=[2] * 4, group=3)
    sound = 1, channels, sizes.table[0]
    yield Case("Conv", sound, weight(channels, channels, 7), dilations=[3])
    yield Case("Conv", sound, weight(channels, 1, 31), pads=[15, 15], group=channels)
    yield Case("Conv", (1, 16, 8, height // 2, width // 2), weight(32, 16, 3, 3, 3))
    yield Case(_CONTRIB + "FusedConv", half, weight(channels, channels, 3, 3), activation="Relu")
    yield Case("ConvTranspose", half, weight(channels, 32, 4, 4), strides=[2, 2], pads=same)
    yield Case("ConvTranspose", half, weight(channels, 32, 2, 2), strides=[2, 2])
    yield Case("ConvTranspose", sound, weight(channels, 32, 16), strides=[8])
    offsets = 1, 18, *half[2:]
    yield Case("DeformConv", half, weight(channels, channels, 3, 3), offsets, pads=same, opset=22)
    yield Case("Col2Im", (1, 144, height * width), [height, width], [3, 3], pads=same)


def _pools(sizes: Sizes) -> Iterator[Case]:
    image, (_, channels, height, _) = sizes.image, sizes.image
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for name in "MaxPool", "AveragePool":
        yield Case(name, image, **halving)
        for step in 1, 2:
            yield Case(name, image, kernel_shape=[3, 3], strides=[step] * 2, pads=[1] * 4)
        yield Case(name, (1, channels, sizes.table[0]), kernel_shape=[4], strides=[4])
    yield Case("MaxPool", (1, 4 * channels, 20, 20), kernel_shape=[13, 13], pads=[6] * 4)
    yield Case("MaxPool", image, outputs=2, kernel_shape=[3, 3], strides=[3, 3])
    yield Case("MaxPool", below(256, *image, dtype="uint8"), **halving)
    yield Case("LpPool", image, **halving)
    places = np.arange(4 * np.prod(image)).reshape(1, channels, 2 * height, -1)[..., ::2, ::2]
    yield Case("MaxUnpool", image, Fed(places.copy()), **halving)
    for name in "Average", "Max", "Lp":
        yield from (Case(f"Global{name}Pool", x) for x in (image, (1, 32 * channels, 7, 7)))


def _norms(sizes: Sizes) -> Iterator[Case]:
    image, tokens, table = sizes.image, sizes.tokens, sizes.table
    channel, feature = weight(image[1]), weight(tokens[2])
    yield Case("BatchNormalization", image, channel, channel, channel, fixed(unit(image[1])))
    yield Case("InstanceNormalization", image, channel, channel)
    yield Case("GroupNormalization", image, channel, channel, num_groups=8)
    yield Case("LayerNormalization", tokens, feature, feature)
    yield Case("LayerNormalization", (sizes.points, 16), weight(16), weight(16))
    yield Case("LayerNormalization", Random(tokens, "float16"), weight(tokens[2], dtype="float16"))
    yield Case("RMSNormalization", tokens, feature, opset=23)
    yield Case("SimplifiedLayerNormalization", tokens, feature)
    for name in "SkipLayerNormalization", "SkipSimplifiedLayerNormalization":
        yield Case(_CONTRIB + name, tokens, tokens, feature)
    tables = (weight(rows, tokens[2]) for rows in (8000, 512, 2))
    ids = (below(n, *tokens[:2], dtype="int32") for n in (8000, 2))
    yield Case(_CONTRIB + "EmbedLayerNormalization", *ids, *tables, feature, feature, outputs=2)
    yield from (Case(_CONTRIB + name, tokens, feature) for name in ("BiasGelu", "FastGelu"))
    yield from (Case("LpNormalization", x, axis=1) for x in (table, image))
    yield Case("MeanVarianceNormalization", image)
    yield Case("LRN", image, size=5)
    for name in "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss":
        yield Case(name, table, below(table[1], table[0]))


def _attention(sizes: Sizes) -> Iterator[Case]:
    tokens, (batch, length, width), past = sizes.tokens, sizes.tokens, sizes.table[0] // 4
    count = width // 64
    heads, step, angles = (batch, count, length, 64), (1, 1, width), weight(512, 32)
    yield from (Case("Attention", heads, heads, heads, is_causal=n, opset=23) for n in (0, 1))
    yield Case("Attention", (1, count, 1, 64), *[(1, count, past, 64)] * 2, opset=23)
    yield Case(_CONTRIB + "MultiHeadAttention", tokens, tokens, tokens, num_heads=count)
    projection = weight(width, 3 * width), weight(3 * width)
    yield Case(_CONTRIB + "Attention", tokens, *projection, num_heads=count)
    new, old = (1, 1, width // 3), (1, count // 3, past, 64)
    lengths = Fed(np.array([past], np.int32)), Fed(np.array(past + 1, np.int32))
    grouping = {"num_heads": count, "kv_num_heads": count // 3}
    yield Case(
        _CONTRIB + "GroupQueryAttention", step, new, new, old, old, *lengths, outputs=3, **grouping
    )
    positions = below(512, batch, length)
    for n in 0, 1:
        yield Case("RotaryEmbedding", heads, angles, angles, positions, interleaved=n, opset=23)
    yield Case(_CONTRIB + "RotaryEmbedding", tokens, positions, angles, angles)


def _boxes(count: int, side: int) -> np.ndarray:
    corners, extents = np.random.default_rng(0).random((2, count, 2), np.float32) * side
    return np.concatenate([0.7 * corners, 0.7 * corners + 0.3 * extents], 1)


def _vision(sizes: Sizes) -> Iterator[Case]:
    image, photo, (_, channels, height, width) = sizes.image, sizes.photo, sizes.image
    half, twice = (1, channels, height // 2, width // 2), floats(1, 1, 2, 2)
    for mode in "nearest", "linear", "cubic":
        yield Case("Resize", half, None, twice, mode=mode)
        yield Case("Resize", photo, None, None, [1, 3, *(n * 2 // 5 for n in photo[2:])], mode=mode)
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    yield Case("Resize", half, None, None, [1, channels, height + 1, width + 1], **corners)
    yield Case("Resize", photo, None, floats(1, 1, 0.375, 0.375), mode="linear", antialias=1)
    pixels = below(256, 1, *photo[2:], 3, dtype="uint8")
    yield Case("Resize", pixels, None, floats(1, 1.5, 1.5, 1), mode="nearest")
    yield Case("Resize", (1, *photo[2:], 3), None, floats(1, 0.5, 0.5, 1), mode="linear")
    yield Case("Upsample", half, twice, opset=9)
    for x, mode in (image, "bilinear"), (image, "nearest"), (photo, "bilinear"):
        grid = Random((1, x[2] // 2, x[3] // 2, 2), limits=(-1, 1))
        yield Case("GridSample", x, grid, mode=mode, opset=16)
    yield Case("AffineGrid", (1, 2, 3), list(photo))
    regions = _boxes(height, height)
    for ratio in 2, 0:
        bins = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
        yield Case("RoiAlign", image, Fed(regions), below(1, height), **bins)
    yield Case("MaxRoiPool", image, Fed(np.pad(regions, [(0, 0), (1, 0)])), pooled_shape=[7, 7])
    boxes = Fed(_boxes(count := sizes.table[0], 100)[None])
    for classes, least in (10, 0.5), (80, 0.94):
        limits = np.array([100]), floats(0.5), floats(least)
        yield Case("NonMaxSuppression", boxes, unit(1, classes, count), *limits)


def _sequences(sizes: Sizes) -> Iterator[Case]:
    steps, width = sizes.tokens[1], sizes.table[1]
    for name, gates in ("LSTM", 4), ("GRU", 3), ("RNN", 1):
        for batch, ways in (1, 1), (16, 2):
            matrices = [Random((ways, gates * width, width), "float32", (-0.05, 0.05), True)] * 2
            direction = "forward" if ways == 1 else "bidirectional"
            yield Case(
                name, (steps, batch, width), *matrices, hidden_size=width, direction=direction
            )
    yield Case("DFT", (steps, 2 * width, 1), onesided=1)
    yield Case("DFT", (steps, 2 * width, 2), inverse=1)
    yield Case("STFT", (1, 400 * steps, 1), np.int64(160), weight(400))
