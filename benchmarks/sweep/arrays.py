"""Elementwise work, movement, indexing and folds."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto

from benchmarks.sweep.cases import Case, Fed, Random, Sizes, below, flags, floats, unit, weight

_UNARY = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Identity Dropout com.microsoft.QuickGelu"""
_BINARY = "Add Sub Mul Div Pow Min Max Mean Sum Equal Less LessOrEqual Greater GreaterOrEqual"
_FOLDS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def cases(sizes: Sizes) -> Iterator[Case]:
    for family in _elementwise, _movement, _indexing, _folds, _generators:
        yield from family(sizes)


def _elementwise(sizes: Sizes) -> Iterator[Case]:
    image, tokens, table, points = sizes.image, sizes.tokens, sizes.table, sizes.points
    yield from (Case(name, unit(*image)) for name in _UNARY.split())
    yield from (Case(name, unit(*image), unit(*image)) for name in _BINARY.split())
    yield Case("Acosh", Random(image, limits=(1, 9)))
    yield Case("Swish", image, opset=24)
    yield Case("Gelu", tokens, approximate="tanh")
    yield Case("Clip", image, np.float32(0), np.float32(6))
    yield Case("PRelu", image, weight(image[1], 1, 1))
    yield from (Case("Pow", unit(*tokens), floats(power)) for power in (2, 0.5, 1.7))
    yield Case("Mod", image, unit(*image), fmod=1)
    for other in (image[1], 1, 1), (1, 1, *image[2:]), (1,):
        yield Case("Mul", image, other)
    yield Case("Add", (points, 3), (3,))
    yield Case("Div", (points, 4), unit(points, 1))
    yield Case("Sub", (table[0], 1), (1, table[1]))
    for dtype in "float16", "float64":
        yield from (
            Case(name, unit(*table, dtype=dtype)) for name in ("Exp", "Tanh", "Sqrt", "Log")
        )
        yield from (Case(name, *[unit(*table, dtype=dtype)] * 2) for name in ("Add", "Div", "Pow"))
    for dtype in "uint8", "int32", "int64":
        x = below(99, *table, dtype=dtype)
        yield from (Case(name, x, x) for name in ("Add", "Max", "BitwiseAnd"))
        yield from (Case(name, x, np.array([7], dtype)) for name in ("Div", "Mod"))
    words = below(1 << 20, *table, dtype="int32")
    yield from (Case(name, words, words) for name in ("BitwiseOr", "BitwiseXor", "Mul", "Equal"))
    yield Case("Div", words, Random(table, "int32", (1, 99)))
    yield Case("BitwiseNot", words)
    yield Case("BitShift", *(below(n, *table, dtype="uint32") for n in (999, 9)), direction="LEFT")
    yield Case("BitCast", image, to=TensorProto.INT32, opset=26)
    yield from (Case(name, flags(*image), flags(*image)) for name in ("And", "Or", "Xor"))
    yield Case("Not", flags(*image))
    yield Case("Where", flags(*image), image, image)
    yield Case("Where", flags(1, 1, *image[2:]), image, floats(-1e9))
    for dtype in "bool", "uint8", "int64", "float16", "float64":
        yield Case("Cast", below(2, *image, dtype=dtype), to=TensorProto.FLOAT)
        yield Case("CastLike", below(99, *image, dtype="float32"), weight(1, dtype=dtype))


def _movement(sizes: Sizes) -> Iterator[Case]:
    image, photo, tokens, table = sizes.image, sizes.photo, sizes.tokens, sizes.table
    points, (_, channels, height, width) = sizes.points, image
    for shape in image, photo:
        yield Case("Transpose", shape, perm=[0, 2, 3, 1])
        yield Case("Transpose", (1, *shape[2:], shape[1]), perm=[0, 3, 1, 2])
    yield Case("Transpose", below(256, 1, *photo[2:], 3, dtype="uint8"), perm=[0, 3, 1, 2])
    for order in [0, 2, 1, 3], [0, 2, 3, 1]:
        yield Case("Transpose", (*tokens[:2], 12, tokens[2] // 12), perm=order)
    yield from (
        Case("Transpose", Random(table, dtype)) for dtype in ("float32", "float16", "int64")
    )
    yield Case("Reshape", tokens, [0, 0, 12, -1])
    yield Case("Flatten", image)
    yield Case("Unsqueeze", tokens, [1])
    yield Case("Squeeze", (table[0], 1, table[1]), [1])
    yield Case("Concat", image, image, axis=1)
    yield Case("Concat", tokens, (tokens[0], 1, tokens[2]), axis=1)
    yield Case("Concat", tokens, tokens, axis=2)
    yield Case("Concat", (points, 2), (points, 2), axis=1)
    yield Case("Concat", *[(points, 1)] * 4, axis=1)
    yield Case("Split", tokens, outputs=3, axis=2, num_outputs=3)
    yield Case("Split", image, outputs=2, axis=1, num_outputs=2)
    yield Case("Split", (points, 4), outputs=4, axis=1, num_outputs=4)
    yield Case("Slice", image, [0, 0], [height, width], [2, 3], [2, 2])
    yield Case("Slice", image, [1, 1], [-1, -1], [2, 3])
    yield Case("Slice", image, [-1], [-999], [3], [-1])
    yield Case("Slice", tokens, [0], [tokens[2] // 2], [2])
    yield Case("Tile", (table[0] // 16, 100), [16, 4])
    yield Case("Expand", (tokens[0], 1, tokens[2]), list(tokens))
    yield Case("Expand", (1, channels, 1, 1), list(image))
    for mode in "constant", "reflect", "edge", "wrap":
        yield Case("Pad", image, [0, 0, 2, 2] * 2, mode=mode)
    yield Case("Pad", (1, *photo[2:], 3), [0, 1, 1, 0] * 2)
    yield Case("CenterCropPad", photo, [photo[2] - 8] * 2, axes=[2, 3])
    yield from (Case("DepthToSpace", image, blocksize=2, mode=mode) for mode in ("CRD", "DCR"))
    yield Case("SpaceToDepth", image, blocksize=2)
    yield Case("Trilu", (12, table[1], table[1]))
    yield Case("ReverseSequence", tokens, below(tokens[1], tokens[0]), batch_axis=0, time_axis=1)


def _indexing(sizes: Sizes) -> Iterator[Case]:
    tokens, table, points = sizes.tokens, sizes.table, sizes.points
    rows, columns = table
    yield Case("Gather", weight(8000, tokens[2]), below(8000, *tokens[:2]))
    yield Case("Gather", table, below(columns, columns // 2), axis=1)
    yield Case("Gather", (points,), below(points, points))
    yield Case("Gather", (points, 4), below(points, points // 4))
    yield Case("Gather", tokens, np.array(0), axis=1)
    for axis, length in enumerate(table):
        yield Case("GatherElements", table, below(length, *table), axis=axis)
    yield Case("GatherND", tokens, below(tokens[0], rows // 4, 2))
    yield Case("GatherND", table, below(columns, points, 2))
    some = rows, columns // 4
    distinct = Fed(np.argsort(np.random.default_rng(0).random(table))[:, : some[1]].copy())
    yield Case("ScatterElements", table, distinct, some, axis=1)
    yield Case("Scatter", table, distinct, some, axis=1, opset=10)
    yield Case("ScatterElements", table, below(rows, *some), some, axis=0, reduction="add")
    every_other, half = Fed(np.arange(0, rows, 2)[:, None].copy()), (rows // 2, columns)
    yield from (Case("ScatterND", table, every_other, half, reduction=r) for r in ("none", "add"))
    cache = 1, 12, rows // 4, 64
    yield Case("TensorScatter", cache, (1, 12, 1, 64), below(9, 1), opset=24)
    yield Case("OneHot", below(columns, rows), np.int64(columns), floats(0, 1))
    yield from (Case("NonZero", flags(*shape)) for shape in (table, (points,)))
    yield Case("Compress", table, flags(rows), axis=0)
    yield Case("Compress", (points,), flags(points))
    yield Case("Unique", below(points // 10, points // 2), outputs=4)


def _folds(sizes: Sizes) -> Iterator[Case]:
    image, tokens, logits, table = sizes.image, sizes.tokens, sizes.logits, sizes.table
    points = sizes.points, 3
    yield from (Case(f"Reduce{name}", unit(*tokens), [2]) for name in _FOLDS.split())
    for name in "ReduceSum", "ReduceMax":
        yield from (Case(name, image, axes) for axes in ([1], [3], [2, 3], [0, 1, 2, 3]))
        yield from (Case(name, shape, [axis]) for shape in (points, logits) for axis in (0, 1))
        for dtype in "float16", "float64", "int32", "int64":
            yield Case(name, below(9, *table, dtype=dtype), [1])
    yield Case("ReduceMean", tokens, [1])
    for name in "Softmax", "LogSoftmax", "ArgMax":
        for shape, axis in (logits, 1), (image, 1), (tokens, 2), (points, 1), (table, 0):
            yield Case(name, shape, axis=axis)
    yield from (Case("Softmax", Random(table, dtype)) for dtype in ("float16", "float64"))
    yield from (Case(name, table, axis=1) for name in ("ArgMin", "Hardmax"))
    for shape, count in (logits, 1), (logits, 50), (table, 4), (table, table[1]):
        yield Case("TopK", shape, [count], outputs=2)
    yield Case("TopK", (1, sizes.points // 4), [sizes.points // 100], outputs=2)
    yield Case("TopK", image, [3], outputs=2, axis=1)
    yield from (Case("CumSum", table, np.array(axis)) for axis in (0, 1))
    yield Case("CumSum", logits, np.array(1))
    yield Case("CumSum", below(2, *table), np.array(1))
    yield Case("CumProd", unit(table[0] * 16, 16), np.array(1), opset=26)


def _generators(sizes: Sizes) -> Iterator[Case]:
    shape, length = Fed(np.array(sizes.table)), Fed(np.array(sizes.table[0]))
    yield from (Case(name, sizes.image) for name in ("Shape", "Size"))
    yield Case("ConstantOfShape", shape)
    yield Case("Range", np.int64(0), Fed(np.array(sizes.points)), np.int64(1))
    yield Case("EyeLike", sizes.table)
    yield from (Case(f"{name}Window", length) for name in ("Hann", "Hamming", "Blackman"))
    rate, low, high = np.int64(16000), np.float32(20), np.float32(7000)
    yield Case("MelWeightMatrix", np.int64(8), length, rate, low, high)
    for name in "RandomNormal", "RandomUniform":
        yield from (Case(name, shape=sizes.table), Case(f"{name}Like", sizes.image))
    yield Case("Bernoulli", unit(*sizes.table))
    yield Case("Multinomial", sizes.logits)
