"""Elementwise functions, which broadcast as NumPy's do.

Types that processors cannot compute in are widened on the way in and narrowed on the way out.
A float that is narrowed only to be widened again keeps its precision; `cast` always rounds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal as Choice

import numpy as np

import onnxjit.graph as g  # for guards, which are built on this module
from onnxjit.core.dtypes import BOOL, INT64, STRING, Array, DType
from onnxjit.core.layout import broadcast_index
from onnxjit.core.sizes import Expression, Index, Shape, Size, equal
from onnxjit.graph.ir import E, Elements, IndexedOp, Operand, Tensor, Type, apply, current
from onnxjit.graph.scalars import ON_TRUTHS, SCALARS, convert
from onnxjit.graph.sources import constant


@dataclass(frozen=True)
class Map(IndexedOp):
    """An axis of an input is either 1, and is repeated, or has the result's length."""

    function: str

    def infer(self, *inputs: Tensor) -> Type:
        shapes = [x.shape for x in inputs]
        rank = max(map(len, shapes))
        axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))
        shape = tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)
        return Type(BOOL if SCALARS[self.function].is_test else inputs[-1].dtype, shape)

    def evaluate(self, *inputs: Array) -> Array:
        scalar = SCALARS[self.function]
        return np.asarray(scalar.numpy(*inputs), bool if scalar.is_test else inputs[-1].dtype)

    def fold(self, *inputs: Tensor) -> Array | None:
        if all(x.op.is_static for x in inputs):
            return super().fold(*inputs)
        truths = ON_TRUTHS if inputs[0].dtype is BOOL else {}
        rule = truths.get(self.function, SCALARS[self.function].on_sizes)
        if rule is None or inputs[-1].dtype.kind not in ("int", "bool"):
            return None
        resolve = inputs[0].graph.facts.resolve
        each = np.frompyfunc(lambda *xs: rule(*(resolve(x + 0) for x in xs)), len(inputs), 1)
        result = np.asarray(each(*(x.value.astype(object) for x in inputs)), object)
        return None if any(item is None for item in result.flat) else result

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        operands = [of.read(x, broadcast_index(index, x.shape)) for x in result.inputs]
        return of.apply(self.function, result.dtype, *operands)


@dataclass(frozen=True)
class Cast(IndexedOp):
    """`reason` is "value" if the model asks for it, "bits" to reinterpret, or else "arithmetic"."""

    dtype: DType
    reason: Choice["value", "bits", "arithmetic"] = "value"

    def infer(self, *inputs: Tensor) -> Type:
        return Type(self.dtype, inputs[0].shape)

    def evaluate(self, *inputs: Array) -> Array:
        [x] = inputs
        return x.view(self.dtype.numpy) if self.reason == "bits" else convert(x, self.dtype)

    def fold(self, *inputs: Tensor) -> Array | None:
        [x] = inputs
        if x.op.is_static:
            value = self.evaluate(x.value)
            # The next step of a formula must find what was rounded, as it does at run time.
            rounds = (
                self.reason == "arithmetic" and self.dtype.is_float and (value != x.value).any()
            )
            return None if rounds else np.asarray(value)
        if self.dtype is BOOL:
            return np.asarray(
                np.frompyfunc(lambda n: 1 - equal(n, 0).as_size(), 1, 1)(x.value), object
            )
        return x.value if self.dtype.kind == "int" and self.dtype.bits >= 32 else None

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        function = "bitcast" if self.reason == "bits" else "cast"
        return of.apply(function, self.dtype, of.read(result.inputs[0], index))


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype is not dtype and "handle" in (x.dtype.kind, dtype.kind):
        raise TypeError(f"cannot cast {x.dtype} to {dtype}")
    return x if x.dtype is dtype else apply(Cast(dtype), x)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype.itemsize != dtype.itemsize or "handle" in (x.dtype.kind, dtype.kind):
        raise TypeError(f"cannot read the bits of {x.dtype} as {dtype}")
    return x if x.dtype is dtype else apply(Cast(dtype, "bits"), x)


def widen(x: Tensor) -> Tensor:
    """The tensor in the type that arithmetic on it is done in."""
    match x:
        case _ if x.dtype.arithmetic is x.dtype:
            return x
        case Tensor(Cast(reason="arithmetic"), (wide,)) if wide.dtype.is_float:
            return wide
    return apply(Cast(x.dtype.arithmetic, "arithmetic"), x)


def narrow(x: Tensor, dtype: DType) -> Tensor:
    """The inverse of `widen`."""
    return x if x.dtype is dtype else apply(Cast(dtype, "arithmetic"), x)


def common_type(tensors: Iterable[Tensor]) -> DType:
    first, *others = dict.fromkeys(x.dtype for x in tensors)
    if others:
        raise TypeError(f"the operands have different types, {first} and {others[0]}")
    return first


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Two unknown lengths are assumed to be equal, and otherwise one of them to be 1."""
    rank = max(map(len, shapes))
    result: list[Size] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            other = result[axis]
            if size == 1 or size == other:
                continue
            if other != 1 and g.assume(equal(size, other)):
                result[axis] = other if isinstance(size, Expression) else size
            elif g.assume(equal(other, 1)):
                result[axis] = size
            else:
                braces = " and ".join(["{}"] * len(shapes))
                g.require(equal(size, 1), f"the shapes {braces} do not broadcast", *shapes)
    return tuple(map(current().facts.resolve, result))


def conform(x: Tensor, shape: Shape) -> Tensor:
    """Restate each axis as 1 or as in `shape`, given that guards have made it one of the two."""
    target = shape[len(shape) - x.rank :]
    if all(size in (1, wanted) for size, wanted in zip(x.shape, target)):
        return x
    lengths = [
        new if old != 1 and g.assume(equal(old, new)) else 1 for old, new in zip(x.shape, target)
    ]
    return g.window_of(x, [0] * x.rank, lengths)


def elementwise(function: str, *operands: Operand) -> Tensor:
    """Apply one of `SCALARS`."""
    tests, values = (operands[:1], operands[1:]) if function == "where" else ((), operands)
    given = [x for x in values if isinstance(x, Tensor)]
    dtype = common_type(given) if given else INT64
    scalar = SCALARS[function]
    if function == "equal" and dtype is STRING:
        return _same_text(*(x if isinstance(x, Tensor) else constant(x, dtype) for x in values))
    if dtype.kind not in scalar.kinds:
        raise TypeError(f"cannot apply {function} to {dtype}")
    tensors = [x if isinstance(x, Tensor) else constant(x, BOOL) for x in tests]
    tensors += [
        widen(x) if isinstance(x, Tensor) else constant(x, dtype.arithmetic) for x in values
    ]
    if tests and tensors[0].dtype is not BOOL:
        raise TypeError(f"a condition must be bool, not {tensors[0].dtype}")
    if scalar.commutes and tensors[0].is_constant and not tensors[1].is_constant:
        tensors.reverse()  # so that patterns look for constants on the right only
    shape = broadcast_shapes(*(x.shape for x in tensors))
    result = apply(Map(function), *(conform(x, shape) for x in tensors))
    return result if scalar.is_test else narrow(result, dtype)


def _same_text(left: Tensor, right: Tensor) -> Tensor:
    """Python compares them, since equal strings may have different handles."""
    shape = broadcast_shapes(left.shape, right.shape)
    if left.known is not None and right.known is not None:
        return constant(left.known == right.known)
    operands = [conform(x, shape) for x in (left, right)]
    return g.call_python(_compare_arrays, operands, [(BOOL, shape)])[0]


def _compare_arrays(left: Array, right: Array) -> list[Array]:
    return [left == right]


def _unary(function: str) -> Callable[[Tensor], Tensor]:
    return lambda x: elementwise(function, x)


def _binary(function: str) -> Callable[[Operand, Operand], Tensor]:
    return lambda left, right: elementwise(function, left, right)


floor, ceil, rint, sqrt = map(_unary, ["floor", "ceil", "round", "sqrt"])
exp, expm1, log, log1p = map(_unary, ["exp", "expm1", "log", "log1p"])
sin, cos, atan, tanh = map(_unary, ["sin", "cos", "atan", "tanh"])
sigmoid, erf, is_nan = map(_unary, ["sigmoid", "erf", "is_nan"])
minimum, maximum, remainder = map(_binary, ["minimum", "maximum", "remainder"])
copy_sign = _binary("copy_sign")


def where(test: Operand, then: Operand, otherwise: Operand) -> Tensor:
    return elementwise("where", test, then, otherwise)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def copy(x: Tensor) -> Tensor:
    """The same elements, laid out afresh."""
    return apply(Map("copy"), x)
