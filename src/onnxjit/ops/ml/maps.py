"""Between tensors and Python's dictionaries."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import repeat
from operator import setitem
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT64, STRING, Array, DType
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.containers import python_object
from onnxjit.ops.ml.common import Integers, Strings, chosen, either, operator, rows_of
from onnxjit.ops.standard.text import text_cast

_FEWEST_ROWS_BY_COLUMN = 12


@operator("ZipMap")
def zip_map(
    x: Tensor, *, classlabels_int64s: Integers = (), classlabels_strings: Strings = ()
) -> Tensor:
    keys, x = either(classlabels_int64s, classlabels_strings).tolist(), rows_of(x)
    g.require(
        equal(x.shape[1], len(keys)), "{} labels do not suit the shape {}", len(keys), x.shape
    )
    return python_object(partial(_zipped, keys), x)


def _zipped(keys: list[Any], rows: Array) -> list[dict[Any, Any]]:
    """Copying a dictionary and filling it in is twice as quick as building one."""
    if len(rows) < _FEWEST_ROWS_BY_COLUMN:
        return [dict(zip(keys, row)) for row in rows.tolist()]
    maps = list(map(dict.copy, repeat(dict.fromkeys(keys), len(rows))))
    for key, column in zip(keys, rows.T.tolist()):
        any(map(setitem, maps, repeat(key), column))
    return maps


@operator("DictVectorizer")
def dict_vectorizer(
    x: Tensor, *, int64_vocabulary: Integers = (), string_vocabulary: Strings = ()
) -> Tensor:
    """Keys that are not in the vocabulary are ignored."""
    vocabulary, dtype = either(int64_vocabulary, string_vocabulary).tolist(), _value_type(x)
    places: dict[Any, list[int]] = {}
    for place, key in enumerate(vocabulary):
        places.setdefault(key, []).append(place)

    blank = np.full((1, len(vocabulary)), "" if dtype is STRING else 0, dtype.numpy)
    return g.call_python(partial(_spread, places, blank), [x], [(dtype, blank.shape)])[0]


def _spread(places: Mapping[Any, list[int]], blank: Array, items: Mapping[Any, Any]) -> list[Array]:
    row = (table := blank.copy())[0]
    for key, value in items.items():
        for place in places.get(key, ()):
            row[place] = value
    return [table]


@operator("CastMap")
def cast_map(x: Tensor, *, cast_to: str, map_form: str, max_map: int) -> Tensor:
    """The values in the order of their keys or, in the sparse form, at their keys."""
    wanted = chosen(
        {"TO_FLOAT": FLOAT32, "TO_STRING": STRING, "TO_INT64": INT64}, "cast_to", cast_to
    )
    dtype, sparse = _value_type(x), choice("map_form", map_form, "DENSE", "SPARSE") == "SPARSE"
    if sparse and max_map < 1:
        raise ValueError(f"max_map is {max_map}, but must be positive")

    def unpack(items: Mapping[int, Any]) -> list[Any]:
        keys = sorted(key for key in items if not sparse or key < max_map)
        if sparse and keys and keys[0] < 0:
            raise ValueError(f"the sparse form cannot hold the key {keys[0]}")
        return [keys, [items[key] for key in keys]]

    keys, values = g.call_python(unpack, [x], [(INT64, [None]), (dtype, [None])])
    values = text_cast(values, wanted) if STRING in (dtype, wanted) else g.cast(values, wanted)
    if sparse:
        row = g.full([max_map], g.constant("0.f" if wanted is STRING else 0, wanted), wanted)
        values = g.scatter(row, [keys], values)
    return g.expand_dims(values, 0)


def _value_type(x: Tensor) -> DType:
    if x not in (types := g.current().facts.map_values):
        raise TypeError("its input must be a map that the model is fed")
    return types[x]
