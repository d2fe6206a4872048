"""Operators that look each element up in a list."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core import dtypes
from onnxjit.core.dtypes import FLOAT32, INT32, INT64, STRING, Array
from onnxjit.graph import Tensor
from onnxjit.ops.ml.common import Integers, Strings, either, operator
from onnxjit.ops.ml.keys import constant_keys, keys_of
from onnxjit.ops.standard.text import map_lists

_MOST_SCANNED = 128
_LIST_TYPES = {"strings": STRING, "int64s": INT64, "floats": FLOAT32}


@operator("LabelEncoder", since=4)
def label_encoder(x: Tensor, **lists: Any) -> Tensor:
    keys, values = _listed(lists, "keys"), _listed(lists, "values")
    return _mapped(x, keys, values, _default(lists, values))


@operator("LabelEncoder", since=2)
def label_encoder_by_first_key(x: Tensor, **lists: Any) -> Tensor:
    keys, values = _listed(lists, "keys"), _listed(lists, "values")
    return _mapped(x, keys[::-1], values[::-1], _default(lists, values))


@operator("LabelEncoder")
def label_encoder_by_position(
    x: Tensor, *, classes_strings: Strings = (), **defaults: Any
) -> Tensor:
    positions = range(len(classes_strings))
    return category_mapper(x, cats_int64s=positions, cats_strings=classes_strings, **defaults)


@operator("CategoryMapper")
def category_mapper(
    x: Tensor,
    *,
    cats_int64s: Integers = (),
    cats_strings: Strings = (),
    default_int64: int,
    default_string: str,
) -> Tensor:
    numbers, texts = np.array(cats_int64s, np.int64), np.array(cats_strings, object)
    if x.dtype is STRING:
        return _mapped(x, texts, numbers, default_int64)
    return _mapped(x, numbers, texts, default_string)


@operator("OneHotEncoder")
def one_hot_encoder(
    x: Tensor, *, cats_int64s: Integers = (), cats_strings: Strings = (), zeros: int
) -> Tensor:
    categories = either(cats_int64s, cats_strings)
    positions = position_among(x if x.dtype is STRING else g.cast(x, INT64), categories)
    if x.dtype.is_float:
        positions = g.where(g.is_nan(x), -1, positions)
    if not zeros:
        g.check(g.reduce(positions, "minimum") >= 0, "the input has an unknown category")
    column = g.expand_dims(g.cast(positions, INT32), x.rank)
    return g.cast(column.equals(g.positions([len(categories)], 0, INT32)), FLOAT32)


def _listed(lists: Mapping[str, Any], name: str) -> Array:
    if (tensor := lists.get(f"{name}_tensor")) is not None:
        return g.constant_value(tensor).ravel()
    for suffix, dtype in _LIST_TYPES.items():
        if (items := lists.get(f"{name}_{suffix}")) is not None:
            return np.array(items, dtype.numpy)
    raise ValueError(f"it has no {name}")


def _default(lists: Mapping[str, Any], values: Array) -> Any:
    if (tensor := lists.get("default_tensor")) is not None:
        return g.constant_value(tensor).item()
    return lists[
        {"O": "default_string", "f": "default_float"}.get(values.dtype.kind, "default_int64")
    ]


def _mapped(x: Tensor, keys: Array, values: Array, default: Any) -> Tensor:
    if len(keys) != len(values):
        raise ValueError(f"it has {len(keys)} keys but {len(values)} values")
    return g.take(
        g.constant(np.append(values, np.array(default, values.dtype))), position_among(x, keys), 0
    )


def position_among(x: Tensor, keys: Array) -> Tensor:
    """The last position of each element among the keys, or -1. NaN finds NaN."""
    if x.dtype is not (dtype := dtypes.from_numpy(keys.dtype)):
        raise TypeError(f"the input is {x.dtype}, but the keys are {dtype}")
    if not len(keys):
        return g.full(x.shape, -1, INT64)
    if dtype is STRING:
        positions = {key: position for position, key in enumerate(keys)}
        return map_lists(partial(_look_up, positions), INT64, x)
    x, keys = keys_of(x), constant_keys(keys)
    if len(keys) > _MOST_SCANNED:
        return _bisect(x, keys)
    found = g.expand_dims(x, x.rank).equals(g.constant(keys))
    places = g.where(found, g.positions([len(keys)], 0, INT32), -1)
    return g.cast(g.reduce(places, "maximum", [-1], keep=False), INT64)


def _bisect(x: Tensor, keys: Array) -> Tensor:
    order = np.argsort(keys, kind="stable")
    ordered, place, count = g.constant(keys[order]), g.constant(0), len(keys)
    while count > 1:
        middle = place + count // 2
        place, count = g.where(g.take(ordered, middle, 0) <= x, middle, place), count - count // 2
    return g.where(g.take(ordered, place, 0).equals(x), g.take(g.constant(order), place, 0), -1)


def _look_up(positions: Mapping[str, int], texts: list[str]) -> Iterable[int]:
    return map(positions.get, texts, repeat(-1))
