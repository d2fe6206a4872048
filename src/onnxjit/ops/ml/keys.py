"""Numbers as integers that order as they do, so that NaN can be compared like any other value."""

from __future__ import annotations

import numpy as np

import onnxjit.graph as g
from onnxjit.core import dtypes
from onnxjit.core.dtypes import Array, DType
from onnxjit.graph import Tensor
from onnxjit.graph.scalars import convert


def keys_of(x: Tensor, *, nan_is_high: bool = False) -> Tensor:
    """The two zeros have one key. NaN has the lowest or the highest."""
    if not x.dtype.is_float:
        return x
    dtype = dtypes.integer(x.dtype.bits)
    magnitude = g.bitcast(abs(x), dtype)
    missing = dtype.highest if nan_is_high else dtype.lowest
    return g.where(g.is_nan(x), missing, g.where(x < 0, -magnitude, magnitude))


def constant_keys(values: Array) -> Array:
    with g.Graph().tracing():
        return g.constant_value(keys_of(g.constant(values)))


def nearest_keys(values: Array, dtype: DType) -> tuple[Array, Array]:
    """For each float64, the key of a neighbour in another type, and the sign of its error."""
    with np.errstate(all="ignore"):
        nearest = convert(values, dtype)
    error = (nearest > values).astype(np.int8) - (nearest < values)
    if dtype.is_integer:  # the highest int64 rounds up as a float
        error[values >= 2.0**63] = -1
    return constant_keys(nearest), error
