"""Random operators. An element is a hash of its position and a key, so it needs no state.

The key mixes the seed with the number of the run and the steps of the loops around the node.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence

from blake3 import blake3

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT64, DType
from onnxjit.core.sizes import Size, product
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.tensors import element_type

_GOLDEN = 0x9E3779B97F4A7C15


def _hash(key: Tensor, counter: Tensor) -> Tensor:
    """Output number `counter` of the SplitMix64 generator that starts from `key`."""
    bits = key + (g.cast(counter, UINT64) + 1) * _GOLDEN
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def _loop_steps() -> Iterator[Tensor]:
    """Of the bodies, only a loop's has a first parameter that is not a capture."""
    graph = g.current()
    while graph.parent is not None:
        if graph.parameters and graph.parameters[0] not in graph.captures.values():
            yield graph.parameters[0]
        graph = graph.parent


def uniform(shape: Sequence[Size], dtype: DType, seed: float | None, stream: int = 0) -> Tensor:
    """Numbers from 0 up to but not including 1, as float32 or float64."""
    if seed is None:
        node = int.from_bytes(blake3(g.current().stem.encode()).digest(8))
        key = _hash(g.constant(node, UINT64), g.sizes(g.SESSION_SEED))
    else:
        key = g.constant(int.from_bytes(struct.pack(">d", seed)), UINT64)
    for counter in g.sizes(stream), g.sizes(g.RUN_NUMBER), *_loop_steps():
        key = _hash(key, counter)
    bits = _hash(key, g.reshape(g.iota(product(shape)), shape))
    digits, whole = (53, INT64) if dtype is FLOAT64 else (24, INT32)
    return g.cast(g.cast(bits >> 64 - digits, whole), dtype) * 2.0**-digits


def _float_type(code: int | None, otherwise: DType = FLOAT32) -> DType:
    if not (dtype := element_type(code) if code else otherwise).is_float:
        raise TypeError(f"it makes floats, not {dtype}")
    return dtype


def _between(
    shape: Sequence[Size], dtype: DType, seed: float | None, low: float, high: float
) -> Tensor:
    return g.cast(uniform(shape, dtype.arithmetic, seed) * (high - low) + low, dtype)


def _normal(
    shape: Sequence[Size], dtype: DType, seed: float | None, mean: float, scale: float
) -> Tensor:
    """By the Box-Muller transform."""
    first, second = (uniform(shape, dtype.arithmetic, seed, stream) for stream in range(2))
    radius = g.sqrt(-2 * g.log(1 - first))
    return g.cast(radius * g.cos(math.tau * second) * scale + mean, dtype)


@operator("RandomUniform")
def random_uniform(
    *, shape: Sequence[int], dtype: int, low: float, high: float, seed: float | None = None
) -> Tensor:
    return _between(shape, _float_type(dtype), seed, low, high)


@operator("RandomUniformLike")
def random_uniform_like(
    x: Tensor, *, low: float, high: float, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    return _between(x.shape, _float_type(dtype, x.dtype), seed, low, high)


@operator("RandomNormal")
def random_normal(
    *, shape: Sequence[int], dtype: int, mean: float, scale: float, seed: float | None = None
) -> Tensor:
    return _normal(shape, _float_type(dtype), seed, mean, scale)


@operator("RandomNormalLike")
def random_normal_like(
    x: Tensor, *, mean: float, scale: float, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    return _normal(x.shape, _float_type(dtype, x.dtype), seed, mean, scale)


@operator("Bernoulli")
def bernoulli(x: Tensor, *, dtype: int | None = None, seed: float | None = None) -> Tensor:
    drawn = uniform(x.shape, x.dtype.arithmetic, seed) < g.widen(x)
    return g.cast(drawn, element_type(dtype) if dtype else x.dtype)


@operator("Multinomial")
def multinomial(x: Tensor, *, dtype: int, sample_size: int, seed: float | None = None) -> Tensor:
    """Each sample is a binary search among the running totals of the probabilities."""
    if x.rank != 2:
        raise ValueError(f"it takes a matrix, not {list(x.shape)}")
    batch, classes = x.shape
    g.require(classes >= 1, "there is no class to draw")
    totals = g.accumulate(g.softmax(g.cast(x, FLOAT64), 1), "add", 1)
    shape = batch, sample_size
    targets = uniform(shape, FLOAT64, seed) * totals[:, -1:]

    def halve(_: Tensor, first: Tensor, count: Tensor) -> list[Tensor]:
        half = count >> 1
        beyond = g.gather(totals, [0, first + half - 1], shape) <= targets
        return [count - half > 1, g.where(beyond, first + half, first), count - half]

    count = g.sizes(classes)
    return g.cast(
        g.loop(count, count > 1, [g.full(shape, 0, INT64), count], halve)[0], element_type(dtype)
    )


@operator("Dropout", since=12)
def dropout(
    x: Tensor,
    ratio: Tensor | None = None,
    training: Tensor | None = None,
    *,
    seed: int | None = None,
) -> list[Tensor]:
    if training is None or (training.is_constant and training.scalar is False):
        return [x, g.full(x.shape, True, BOOL)]
    wide = g.widen(x)
    given = g.constant(0.5) if ratio is None else g.reshape(ratio, [])
    share = g.where(g.reshape(training, []), g.cast(given, wide.dtype), 0)
    g.check((share >= 0) & (share < 1), "its ratio must be at least 0 and less than 1")
    kept = uniform(x.shape, wide.dtype, seed) >= share
    return [g.narrow(wide * g.where(kept, 1 / (1 - share), 0), x.dtype), kept]


@operator("Dropout")
def dropout_in_inference(x: Tensor, *, opset: int, ratio: float, is_test: int = 1) -> list[Tensor]:
    return [x, g.full(x.shape, 1, BOOL if opset >= 10 else x.dtype)]
