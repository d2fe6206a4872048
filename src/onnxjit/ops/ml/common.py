"""What the operators share: rows of features, lists as attributes, and scores."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT64, STRING, Array, DType
from onnxjit.graph import Tensor
from onnxjit.ops import registry
from onnxjit.ops.attributes import choice

Floats: TypeAlias = Sequence[float]
Integers: TypeAlias = Sequence[int]
Strings: TypeAlias = Sequence[str]
T = TypeVar("T")

operator = partial(registry.operator, domain="ai.onnx.ml")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def rows_of(x: Tensor) -> Tensor:
    """A vector is one row."""
    if x.rank == 0:
        raise ValueError("the input must have an axis of features")
    return g.expand_dims(x, 0) if x.rank == 1 else g.as_matrix(x, 1)


def chosen(options: Mapping[Any, T], name: str, value: Any) -> T:
    return options[choice(name, value, *options)]


def matrix(name: str, values: Floats, rows: int) -> Array:
    if rows < 1 or not values or len(values) % rows:
        raise ValueError(f"the {len(values)} {name} do not make {rows} rows")
    return np.array(values, np.float32).reshape(rows, -1)


def vector(name: str, values: Floats | Array, *lengths: int, dtype: DType = FLOAT32) -> Tensor:
    if len(values) not in lengths:
        raise ValueError(f"{name} has {len(values)} values, and needs {lengths[0]}")
    return g.constant(values, dtype)


def either(integers: Integers, strings: Strings) -> Array:
    """The one of two lists that a node gives."""
    if bool(integers) == bool(strings):
        raise ValueError("it needs a list of integers or a list of strings, and not both")
    return np.array(strings, STRING.numpy) if strings else np.array(integers, INT64.numpy)


def best_label(labels: Array, scores: Tensor) -> Tensor:
    return g.take(g.constant(labels), g.squeeze(g.arg_reduce(scores, "maximum", 1), 1), 0)


def binary_label(labels: Array, second: Tensor) -> Tensor:
    choices = g.constant(labels)
    return g.squeeze(g.where(second, choices[1:], choices[:1]), 1)


def transformed(scores: Tensor, transform: str) -> Tensor:
    """As in onnxruntime, only PROBIT applies to a score that is alone in its row."""
    choice("post_transform", transform, *TRANSFORMS)
    if transform == "PROBIT":
        return _probit(scores)
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "LOGISTIC":
        return g.sigmoid(scores)
    if transform == "SOFTMAX_ZERO":
        scores = g.where(abs(scores) <= 1e-7, -math.inf, scores)
    return g.softmax(scores, 1)


def both_classes(score: Tensor, transform: str, *, is_probability: bool) -> Tensor:
    """Two columns from the second class's score. onnxruntime takes no softmax of them."""
    whole = transform == "PROBIT" or (is_probability and transform != "LOGISTIC")
    pair = g.where(g.constant([True, False]), 1 - score if whole else -score, score)
    return transformed(pair, "NONE" if transform in ("SOFTMAX", "SOFTMAX_ZERO") else transform)


def _probit(p: Tensor) -> Tensor:
    """By Winitzki's inverse of erf, good to three digits, which ONNX's reference also uses."""
    x, a = 2 * p - 1, 0.147
    logarithm = g.log((1 - x) * (1 + x))
    middle = 2 / (math.pi * a) + 0.5 * logarithm
    size = g.sqrt(2 * g.maximum(g.sqrt(middle * middle - logarithm / a) - middle, 0))
    return g.where(x < 0, -size, size)
