"""Typed scalars and vectors. Arithmetic on them emits code; a scalar beside a vector is repeated."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from onnxjit.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType
from onnxjit.dsl.builder import builder

ADDRESS = DType("address", "handle", 64)
_SCALAR_TYPES = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double", ADDRESS: "ptr"}


@cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    """Floats under 32 bits are held as integers: only `cast` knows what they mean."""
    scalar = _SCALAR_TYPES.get(dtype) or f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def mangled(dtype: DType, lanes: int = 1) -> str:
    """A type as the names of LLVM's intrinsics spell it."""
    scalar = {FLOAT32: "f32", FLOAT64: "f64", ADDRESS: "p0"}.get(dtype) or type_name(dtype)
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def _arithmetic(floats: str, signed: str, unsigned: str = "") -> Callable[[Value, Number], Value]:
    def method(left: Value, right: Number) -> Value:
        a, b = unify(left, right)
        opcode = {"float": floats, "int": signed}.get(a.dtype.kind) or unsigned or signed
        dtype = BOOL if "cmp" in opcode else a.dtype
        return pure(f"{opcode} {a}, {b.name}", dtype, a.lanes, a, b)

    return method


def _swapped(method: Callable[[Value, Number], Value]) -> Callable[[Value, Number], Value]:
    return lambda right, left: method(*unify(left, right))


class Value:
    __slots__ = ("depth", "dtype", "lanes", "name", "number")

    def __init__(
        self, name: str, dtype: DType, lanes: int = 1, depth: int = 0, number: float | None = None
    ) -> None:
        self.name, self.dtype, self.lanes = name, dtype, lanes
        self.depth = depth
        """How many scopes deep it is defined."""
        self.number = number
        """What every lane holds, if that is a constant."""

    __add__ = __radd__ = _arithmetic("fadd contract", "add")
    __mul__ = __rmul__ = _arithmetic("fmul contract", "mul")
    __sub__ = _arithmetic("fsub contract", "sub")
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    """On integers it truncates, and the caller rules out a zero divisor and overflow."""
    __and__ = __rand__ = _arithmetic("", "and")
    __or__ = __ror__ = _arithmetic("", "or")
    __xor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __rsub__, __rtruediv__, __rlshift__ = (
        _swapped(__sub__),
        _swapped(__truediv__),
        _swapped(__lshift__),
    )
    __lt__ = _arithmetic("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _arithmetic("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _arithmetic("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _arithmetic("fcmp oge", "icmp sge", "icmp uge")
    equals = _arithmetic("fcmp oeq", "icmp eq")
    differs = _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return (
            pure(f"fneg {self}", self.dtype, self.lanes, self) if self.dtype.is_float else 0 - self
        )

    def __invert__(self) -> Value:
        return (
            self ^ -1
            if self.number is None or self.dtype is not BOOL
            else self.like(not self.number)
        )

    def __abs__(self) -> Value:
        if self.dtype.is_float:
            return intrinsic("fabs", self)
        return select(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("a generated value has no truth in Python: use `when` or `select`")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def like(self, number: float) -> Value:
        return constant(number, self.dtype, self.lanes)

    def lane(self, position: int | Value) -> Value:
        if self.lanes == 1:
            return self
        at = position if isinstance(position, Value) else constant(position, INT32)
        return pure(f"extractelement {self}, {at}", self.dtype, 1, self, at)

    def with_lane(self, position: int, item: Value) -> Value:
        return pure(
            f"insertelement {self}, {item}, i32 {position}", self.dtype, self.lanes, self, item
        )


Number: TypeAlias = Value | float


def pure(instruction: str, dtype: DType, lanes: int, *operands: Value) -> Value:
    depth = max([operand.depth for operand in operands], default=0)
    return Value(builder().compute(instruction, depth), dtype, lanes, depth)


def effect(instruction: str, dtype: DType, lanes: int = 1) -> Value:
    """The result of an instruction that must stay where it is."""
    code = builder()
    return Value(code.assign(instruction), dtype, lanes, code.depth)


def _literal(number: float, dtype: DType) -> str:
    if dtype in (FLOAT32, FLOAT64):
        with np.errstate(over="ignore"):
            return "0x" + struct.pack(">d", float(dtype.numpy.type(number))).hex()
    if dtype is BOOL:
        return "true" if number else "false"
    if dtype is ADDRESS:
        return "null"
    if dtype.is_float:
        number = np.array(number, dtype.numpy).view(f"u{dtype.itemsize}").item()
    half = 1 << 8 * dtype.itemsize - 1
    return str((int(number) + half) % (2 * half) - half)


def constant(number: float, dtype: DType, lanes: int = 1) -> Value:
    text = _literal(number, dtype)
    return Value(
        text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes, 0, number
    )


def vector(numbers: Sequence[float], dtype: DType) -> Value:
    if len(numbers) == 1:
        return constant(numbers[0], dtype)
    items = ", ".join(f"{type_name(dtype)} {_literal(number, dtype)}" for number in numbers)
    return Value(f"<{items}>", dtype, len(numbers))


def splat(value: Value, lanes: int) -> Value:
    if value.lanes == lanes:
        return value
    assert value.lanes == 1
    if value.number is not None:
        return constant(value.number, value.dtype, lanes)
    return shuffle(Value("poison", value.dtype, lanes).with_lane(0, value), None, [0] * lanes)


def shuffle(first: Value, second: Value | None, picks: Sequence[int]) -> Value:
    """Lanes of two vectors, numbered through both."""
    second = second if second is not None else Value("poison", first.dtype, first.lanes)
    if len(picks) == 1:
        return (first, second)[picks[0] // first.lanes].lane(picks[0] % first.lanes)
    instruction = f"shufflevector {first}, {second}, {vector(picks, INT32)}"
    return pure(instruction, first.dtype, len(picks), first, second)


def unify(*operands: Number) -> list[Value]:
    """The operands as values of one type and width."""
    dtype, lanes = None, 1
    for operand in operands:
        if isinstance(operand, Value):
            assert dtype is None or operand.dtype is dtype, (dtype, operand.dtype)
            dtype, lanes = operand.dtype, max(lanes, operand.lanes)
    assert dtype is not None
    return [
        constant(x, dtype, lanes)
        if not isinstance(x, Value)
        else x
        if x.lanes == lanes
        else splat(x, lanes)
        for x in operands
    ]


def select(test: Value, then: Number, otherwise: Number) -> Value:
    a, b = unify(then, otherwise)
    if test.number is not None:
        return a if test.number else b
    a, b = (splat(x, max(a.lanes, test.lanes)) for x in (a, b))
    return pure(f"select {test}, {a}, {b}", a.dtype, a.lanes, test, a, b)


def call_text(name: str, result: str, *arguments: Value) -> str:
    """Declare a function, and return the instruction that calls it."""
    builder().declarations[f"declare {result} @{name}({', '.join(x.type for x in arguments)})"] = (
        None
    )
    return f"call {result} @{name}({', '.join(map(str, arguments))})"


def intrinsic(name: str, *operands: Number) -> Value:
    """One of LLVM's elementwise intrinsics."""
    first, *_ = values = unify(*operands)
    text = call_text(f"llvm.{name}.{mangled(first.dtype, first.lanes)}", first.type, *values)
    return pure(text, first.dtype, first.lanes, *values)


def multiply_add(left: Number, right: Number, addend: Number) -> Value:
    a, b, c = unify(left, right, addend)
    return intrinsic("fmuladd", a, b, c) if a.dtype.is_float else a * b + c


def _extreme(beats: Callable[[Value, Value], Value]) -> Callable[[Number, Number], Value]:
    def function(left: Number, right: Number) -> Value:
        """NaN in either operand gives NaN."""
        a, b = unify(left, right)
        best = select(beats(b, a), b, a)
        may_be_nan = b.dtype.is_float and (b.number is None or np.isnan(b.number))
        return select(is_nan(b), b, best) if may_be_nan else best

    return function


minimum, maximum = _extreme(Value.__lt__), _extreme(Value.__gt__)


def clamp(x: Value, low: Number, high: Number) -> Value:
    return minimum(maximum(x, low), high)


def is_nan(x: Value) -> Value:
    return x.differs(x)
