"""ONNX's numbers and names for element types, without the cost of importing onnx."""

from __future__ import annotations

from onnxjit.core import dtypes
from onnxjit.core.dtypes import DType

_NAMES = (  # by ONNX's number for each
    "- float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 - - "
    "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn "
    "float8_e8m0fnu uint2 int2 float6_e2m3fn float6_e3m2fn"
)
_SPELLINGS = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float8_e8m0fnu": "float8e8m0",
}
TYPES = {code: dtypes.named(name) for code, name in enumerate(_NAMES.split()) if name != "-"}
CODES = {dtype: code for code, dtype in TYPES.items()}


def type_name(dtype: DType) -> str:
    """As schemas and onnxruntime spell it inside `tensor(...)`."""
    return _SPELLINGS.get(dtype.name) or dtype.name.replace("_", "")
