"""Element types. Those under a byte wide take a whole byte in memory, as in ml_dtypes."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Encoding:
    """How a binary float spends its bits.

    `specials` is "ieee" (infinities and NaNs), "nan" (all ones is NaN), "zero" (negative zero
    is NaN) or "none".
    """

    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Literal["ieee", "nan", "zero", "none"] = "ieee"
    signed: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type, named as NumPy or ml_dtypes name it. There is one instance of each."""

    name: str
    kind: Literal["bool", "int", "uint", "float", "handle"]
    bits: int
    encoding: Encoding | None = None

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.kind == "handle":
            return np.dtype(object)
        if not hasattr(np, self.name):
            importlib.import_module("ml_dtypes")  # slow to import, and most models do without
        return np.dtype(self.name)

    @cached_property
    def itemsize(self) -> int:
        return -(-self.bits // 8)

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def arithmetic(self) -> DType:
        """The type in which a processor computes on this one."""
        if self.is_float and self.bits < 32:
            return FLOAT32
        if self.is_integer and self.bits < 8:
            return INT8 if self.kind == "int" else UINT8
        return self

    @cached_property
    def lowest(self) -> float:
        """The value that nothing is less than."""
        if self.is_float:
            return -float("inf")
        return -(1 << self.bits - 1) if self.kind == "int" else 0

    @cached_property
    def highest(self) -> float:
        """The value that nothing is greater than."""
        if self.is_float:
            return float("inf")
        return (1 << self.bits - (self.kind == "int")) - 1

    def identity(self, combiner: str) -> float:
        """What folding no elements with this scalar function gives."""
        return {"add": 0, "multiply": 1, "minimum": self.highest, "maximum": self.lowest}[combiner]


BOOL = DType("bool", "bool", 1)
INT2, INT4, INT8, INT16, INT32, INT64 = (DType(f"int{n}", "int", n) for n in (2, 4, 8, 16, 32, 64))
UINT2, UINT4, UINT8, UINT16, UINT32, UINT64 = (
    DType(f"uint{n}", "uint", n) for n in (2, 4, 8, 16, 32, 64)
)
FLOAT64 = DType("float64", "float", 64, Encoding(11, 52, 1023))
FLOAT32 = DType("float32", "float", 32, Encoding(8, 23, 127))
FLOAT16 = DType("float16", "float", 16, Encoding(5, 10, 15))
BFLOAT16 = DType("bfloat16", "float", 16, Encoding(8, 7, 127))
FLOAT8_E4M3FN = DType("float8_e4m3fn", "float", 8, Encoding(4, 3, 7, "nan"))
FLOAT8_E4M3FNUZ = DType("float8_e4m3fnuz", "float", 8, Encoding(4, 3, 8, "zero"))
FLOAT8_E5M2 = DType("float8_e5m2", "float", 8, Encoding(5, 2, 15))
FLOAT8_E5M2FNUZ = DType("float8_e5m2fnuz", "float", 8, Encoding(5, 2, 16, "zero"))
FLOAT8_E8M0 = DType("float8_e8m0fnu", "float", 8, Encoding(8, 0, 127, "nan", signed=False))
FLOAT6_E2M3 = DType("float6_e2m3fn", "float", 6, Encoding(2, 3, 1, "none"))
FLOAT6_E3M2 = DType("float6_e3m2fn", "float", 6, Encoding(3, 2, 3, "none"))
FLOAT4_E2M1 = DType("float4_e2m1fn", "float", 4, Encoding(2, 1, 1, "none"))
# Generated code sees Python objects as handles, which are their addresses. It only moves them.
STRING = DType("string", "handle", 64)
OBJECT = DType("object", "handle", 64)

_BY_NAME = {dtype.name: dtype for dtype in list(globals().values()) if isinstance(dtype, DType)}


def named(name: str) -> DType:
    return _BY_NAME[name]


def from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.kind in "OUST":
        return STRING
    if dtype.name not in _BY_NAME:
        raise TypeError(f"the element type {dtype} is not supported")
    return _BY_NAME[dtype.name]


def integer(bits: int, *, signed: bool = True) -> DType:
    return _BY_NAME[f"int{bits}" if signed else f"uint{bits}"]


def as_text(array: Array) -> Array:
    """Of Python's own `str`, which is all that generated code takes for a string."""
    texts = (x.decode() if isinstance(x, bytes) else str(x) for x in array.ravel().tolist())
    return np.fromiter(texts, object, array.size).reshape(array.shape)
