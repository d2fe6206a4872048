"""Arrow's columns as a model's inputs, and its outputs as columns. The first axis is the rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onnxjit.api.feeds import prepare_tensor
from onnxjit.core.dtypes import STRING, Array, from_numpy
from onnxjit.core.ports import Port, fits

Batch: TypeAlias = pa.Table | Mapping[str, Array]
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType
_ACCEPTED_KINDS = {"bool": "b", "int": "biu", "uint": "biu", "float": "biuf", "handle": "OUT"}


def names_of(batch: Batch) -> list[str]:
    return list(batch.column_names if isinstance(batch, pa.Table) else batch)


def require_columns(batch: Batch, names: Sequence[str], hint: str = "") -> None:
    present = names_of(batch)
    for name in names:
        if name not in present:
            raise ValueError(f"there is no column {name!r}{hint}. The columns are {present}")
        if present.count(name) > 1:
            raise ValueError(f"several columns are named {name!r}")


def feed_for(port: Port, batch: Batch, names: Sequence[str]) -> Array:
    """Several columns are laid side by side. The number of rows is left unchecked."""
    if not port.is_tensor or port.shape == ():
        raise ValueError(f"input {port.name!r} has no axis of rows, so no column can feed it")
    require_columns(batch, names, f" for input {port.name!r}")
    parts = [_converted(_as_array(batch[name], name), name, port) for name in names]
    rows = len(parts[0])
    feed = parts[0] if len(parts) == 1 else np.hstack([x.reshape(rows, -1) for x in parts])
    if port.shape is None:
        return prepare_tensor(feed, port)
    row = port.shape[1:]
    if feed.ndim <= 2 and not fits(feed.shape[1:], row):
        lengths = [n if isinstance(n, int) else -1 for n in row]
        if -1 not in lengths and math.prod(lengths) == math.prod(feed.shape[1:]):
            feed = feed.reshape(rows, *lengths)
    return prepare_tensor(feed, Port(port.name, port.type, port.dtype, (None, *row)))


def _as_array(column: Any, name: str) -> Array:
    if isinstance(column, np.ndarray):
        if column.dtype != object:
            return column
        if column.ndim > 1 or isinstance(column[0], np.ndarray):
            column = [np.asarray(row).tolist() for row in column]
        column = pa.chunked_array([pa.array(column, from_pandas=True)])
    shape, declared, order = [len(column)], None, None
    if isinstance(column.type, pa.BaseExtensionType):  # Arrow's tensors, and Ray's
        declared, order = (getattr(column.type, x, None) for x in ("shape", "permutation"))
        column = pa.chunked_array([x.storage for x in column.chunks], column.type.storage_type)
    while True:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if column.null_count:
            raise ValueError(f"column {name!r} holds nulls")
        if not isinstance(column.type, _LISTS):
            break
        lengths = pc.unique(pc.list_value_length(column)).to_pylist() or [0]
        if len(lengths) > 1:
            raise ValueError(f"column {name!r} holds lists of {lengths[0]} and of {lengths[1]}")
        shape.append(lengths[0])
        column = pc.list_flatten(column)
    values: Array = column.to_numpy()
    if values.dtype == object and "string" not in str(column.type).split("<")[0]:
        raise ValueError(f"column {name!r} holds {column.type}, which no model takes")
    values = values.reshape(shape if declared is None else (shape[0], *declared))
    return values.transpose(0, *(axis + 1 for axis in order)) if order else values


def _converted(values: Array, name: str, port: Port) -> Array:
    """Floats are rounded. Nothing overflows, and nothing is truncated."""
    assert port.dtype is not None
    wanted = f"input {port.name!r} is {port.dtype}"
    if values.dtype == port.dtype.numpy:
        return values
    if values.dtype.kind not in _ACCEPTED_KINDS[port.dtype.kind]:
        found = "text" if values.dtype.kind in "OUT" else values.dtype
        raise ValueError(f"column {name!r} holds {found}, but {wanted}")
    with np.errstate(over="ignore"):
        result = values.astype(port.dtype.numpy)
    if port.dtype is not STRING:
        lost = (
            np.isfinite(values) > np.isfinite(result) if port.dtype.is_float else result != values
        )
        if lost.any():
            raise ValueError(f"column {name!r} holds {values[lost][0]}, but {wanted}")
    return result


def as_column(values: Array | list[dict[Any, float]], port: Port) -> pa.Array:
    """Its type depends on no length, so that all batches share one schema."""
    if isinstance(values, list):
        keys = pa.string() if "map(string" in port.type else pa.int64()
        return pa.array([list(row.items()) for row in values], pa.map_(keys, pa.float32()))
    dtype = from_numpy(values.dtype)
    if not hasattr(np, dtype.name) and dtype is not STRING:  # Arrow lacks the small types
        values = values.astype(dtype.arithmetic.numpy)
    column = pa.array(values.ravel(), pa.string() if dtype is STRING else None)
    for axis in range(values.ndim - 1, 0, -1):
        offsets = np.arange(math.prod(values.shape[:axis]) + 1) * values.shape[axis]
        column = pa.LargeListArray.from_arrays(offsets, column)
    return column
