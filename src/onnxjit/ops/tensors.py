"""ONNX's element types and stored tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from onnxjit.core import dtypes
from onnxjit.core.dtypes import Array, DType
from onnxjit.core.files import mapped
from onnxjit.core.limits import MOST_COMPUTED_BYTES, check_limit
from onnxjit.core.type_codes import CODES as CODES
from onnxjit.core.type_codes import TYPES
from onnxjit.core.type_codes import type_name as type_name
from onnxjit.graph import Weight


def element_type(code: int) -> DType:
    if code in (TensorProto.COMPLEX64, TensorProto.COMPLEX128):
        raise NotImplementedError("complex tensors are not supported")
    if code not in TYPES:
        raise ValueError(f"{code} is not an element type")
    return TYPES[code]


def read_weight(proto: TensorProto, find_data: Callable[[str], Path]) -> Weight:
    """Data in another file is not read until it is needed."""
    dtype, shape = element_type(proto.data_type), tuple(proto.dims)
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape {list(shape)} has a negative length")
    if proto.data_location != TensorProto.EXTERNAL:
        array = numpy_helper.to_array(proto)
        return Weight.of(array)
    entries = {entry.key: entry.value for entry in proto.external_data}
    path = find_data(entries.get("location", ""))
    offset, size = int(entries.get("offset", 0)), stored_bytes(dtype, shape)
    if dtype.kind == "handle" or int(entries.get("length", size)) != size:
        raise ValueError(f"its external data does not suit {dtype}{list(shape)}")
    if offset < 0 or offset + size > path.stat().st_size:
        raise ValueError(f"its data lies beyond the end of {path}")
    return Weight(dtype, shape, partial(_map_file, path, offset, dtype, shape), borrowed=True)


def read_sparse_weight(proto: SparseTensorProto, find_data: Callable[[str], Path]) -> Weight:
    values, indices = (read_weight(part, find_data) for part in (proto.values, proto.indices))
    shape, positions = tuple(proto.dims), indices.read()
    size = math.prod(shape) * values.dtype.itemsize
    check_limit(size, MOST_COMPUTED_BYTES, "the number of bytes in a sparse tensor made dense")
    if len(values.shape) != 1 or positions.shape not in (values.shape, (*values.shape, len(shape))):
        raise ValueError("its indices do not suit its values")
    if positions.dtype.kind != "i" or positions.min(initial=0) < 0:
        raise ValueError("its indices must be integers, and not negative")
    dense = (
        np.full(shape, "", object)
        if values.dtype.kind == "handle"
        else np.zeros(shape, values.dtype.numpy)
    )
    dense.flat[
        np.ravel_multi_index(tuple(positions.T), shape) if positions.ndim == 2 else positions
    ] = values.read()
    return Weight.of(dense)


def stored_bytes(dtype: DType, shape: tuple[int, ...]) -> int:
    return -(-math.prod(shape) * (8 if dtype is dtypes.BOOL else dtype.bits) // 8)


def _map_file(path: Path, offset: int, dtype: DType, shape: tuple[int, ...]) -> Array:
    if not (size := stored_bytes(dtype, shape)):
        return np.zeros(shape, dtype.numpy)
    with path.open("rb") as file:
        raw = np.frombuffer(mapped(file), np.uint8, size, offset)
    if dtype.bits < 8 and dtype is not dtypes.BOOL:
        return numpy_helper.to_array(
            TensorProto(data_type=CODES[dtype], dims=shape, raw_data=raw.tobytes())
        )
    return raw.view(dtype.numpy).reshape(shape)
