"""Scaling, selecting and joining features."""

from __future__ import annotations

import math

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from onnxjit.core.sizes import equal, minimum
from onnxjit.graph import Tensor
from onnxjit.ops.ml.common import Floats, Integers, chosen, operator, rows_of


def _per_feature(x: Tensor, name: str, values: Floats, dtype: DType) -> Tensor:
    """One value for all the features, or one for each."""
    if len(values) == 1:
        return g.constant(values[0], dtype)
    message = f"{name} has {len(values)} values, but the input has shape {{}}"
    g.require(x.rank > 0 and equal(x.shape[-1], len(values)), message, x.shape)
    return g.constant(values, dtype)


@operator("Scaler")
def scaler(x: Tensor, *, offset: Floats = (0,), scale: Floats = (1,)) -> Tensor:
    dtype = FLOAT64 if x.dtype is FLOAT64 else FLOAT32
    centred = g.cast(x, dtype) - _per_feature(x, "offset", offset, dtype)
    return g.cast(centred * _per_feature(x, "scale", scale, dtype), FLOAT32)


@operator("Imputer")
def imputer(
    x: Tensor,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Integers = (),
    replaced_value_float: float,
    replaced_value_int64: int,
) -> Tensor:
    if x.dtype.is_float:
        missing = (
            g.is_nan(x) if math.isnan(replaced_value_float) else x.equals(replaced_value_float)
        )
        fill = _per_feature(x, "imputed_value_floats", imputed_value_floats, x.dtype)
    else:
        missing = g.cast(x, INT64).equals(replaced_value_int64)
        fill = _per_feature(x, "imputed_value_int64s", imputed_value_int64s, x.dtype)
    return g.where(missing, fill, x)


@operator("Binarizer")
def binarizer(x: Tensor, *, threshold: float) -> Tensor:
    if x.dtype.is_float:
        return g.cast(x > threshold, x.dtype)
    if not x.dtype.lowest <= threshold < x.dtype.highest:
        return g.full(x.shape, threshold < 0, x.dtype)
    return g.cast(x > math.floor(threshold), x.dtype)


@operator("Normalizer")
def normalizer(x: Tensor, *, norm: str) -> Tensor:
    x = g.cast(x, FLOAT32)
    measures = {
        "MAX": lambda: g.reduce(x, "maximum", [-1]),
        "L1": lambda: g.reduce(abs(x), "add", [-1]),
        "L2": lambda: g.sqrt(g.reduce(x * x, "add", [-1])),
    }
    divisor = chosen(measures, "norm", norm)()
    return x / g.where(divisor.equals(0), 1, divisor)


@operator("ArrayFeatureExtractor")
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    return g.take(rows_of(x) if x.rank < 2 else x, g.reshape(indices, [indices.size]), -1)


@operator("FeatureVectorizer")
def feature_vectorizer(*inputs: Tensor, inputdimensions: Integers) -> Tensor:
    """Each input is cut, or filled with zeros, to its stated length."""
    if len(inputs) != len(inputdimensions) or min(inputdimensions) < 0:
        raise ValueError(
            f"inputdimensions {list(inputdimensions)} do not suit {len(inputs)} inputs"
        )
    pieces = []
    for x, length in zip(map(rows_of, inputs), inputdimensions):
        kept = length if g.assume(x.shape[1] >= length) else minimum(x.shape[1], length)
        cut = g.window_of(g.cast(x, FLOAT32), [0, 0], [x.shape[0], kept])
        pieces.append(g.pad(cut, [0, 0], [0, length - kept]))
    return g.concat(pieces, 1)
