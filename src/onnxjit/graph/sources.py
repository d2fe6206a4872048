"""Tensors that come from nothing: constants, sizes and counting."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxjit.core import dtypes
from onnxjit.core.dtypes import INT64, Array, DType
from onnxjit.core.sizes import Expression, Index, Size
from onnxjit.graph.ir import SMALL, E, Elements, IndexedOp, Literal, Op, Tensor, Type, apply
from onnxjit.graph.weights import Weight


@dataclass(frozen=True)
class Stored(Op):
    weight: Weight

    def infer(self, *inputs: Tensor) -> Type:
        return Type(self.weight.dtype, self.weight.shape)

    def evaluate(self, *inputs: Array) -> Array:
        return self.weight.read()


@dataclass(frozen=True)
class Iota(IndexedOp):
    length: Size

    def infer(self, *inputs: Tensor) -> Type:
        return Type(INT64, (self.length,))

    def evaluate(self, *inputs: Array) -> Array:
        assert isinstance(self.length, int)
        return np.arange(self.length, dtype=np.int64)

    def fold(self, *inputs: Tensor) -> Array | None:
        return self.evaluate()

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        return of.number(index[0], INT64)


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    """A tensor of numbers, strings or sizes, in the type that NumPy gives them unless told."""
    if isinstance(value, Expression):
        return sizes(value, dtype or INT64)
    array = np.asarray(value)
    dtype = dtype or dtypes.from_numpy(array.dtype)
    with np.errstate(all="ignore"):
        typed = array.astype(dtype.numpy, copy=False)
    if typed.size <= SMALL:
        return apply(Literal.of(typed, dtype))
    return stored(Weight.of(typed, dtype))


def stored(weight: Weight) -> Tensor:
    return apply(Stored(weight))


def sizes(values: Size | Iterable[Size], dtype: DType = INT64) -> Tensor:
    """A size as a scalar tensor, or several as a vector."""
    items = values if isinstance(values, int | Expression) else list(values)
    return apply(Literal.of(np.array(items, object), dtype))


def iota(length: Size) -> Tensor:
    """0, 1, 2 and so on, as int64."""
    return apply(Iota(length))
