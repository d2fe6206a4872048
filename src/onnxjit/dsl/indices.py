"""Symbolic sizes as generated code. Loops bind symbols, so addresses are worked out by algebra."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce

from onnxjit.core.dtypes import BOOL, INT64, UINT64
from onnxjit.core.sizes import (
    Atom,
    Claim,
    Expression,
    Size,
    as_condition,
    bounds,
    counter,
    from_terms,
    symbol,
    terms_of,
)
from onnxjit.dsl.builder import builder
from onnxjit.dsl.casts import bitcast, cast
from onnxjit.dsl.values import Value, constant, maximum, minimum, select

Division = Callable[[Value, Value], Value]


def new_counter(limit: Size) -> Expression:
    return counter(builder().name("_i"), limit)


def bind(variable: Expression, value: Value | Size) -> None:
    builder().symbols[variable.atom] = value if isinstance(value, Value) else value_of(value)


def as_size(value: Value, limit: Size | None = None) -> Expression:
    """A symbol for an integer that is not negative, and less than `limit` if one is given."""
    variable = symbol(builder().name("_i")) if limit is None else new_counter(limit)
    bind(variable, cast(value, INT64))
    return variable


def let(size: Size, limit: Size | None = None) -> Size:
    """`as_size` for a size: it hides a complicated one from the algebra, or tells it a bound."""
    return size if isinstance(size, int) else as_size(value_of(size), limit)


def terms(size: Size, overrides: Mapping[str, Value] | None = None) -> list[Value]:
    """Values that add up to the size: outermost first, so that loops hoist all they can."""
    parts = []
    for monomial, factor in sorted(terms_of(size).items()):
        values = sorted(
            (_atom(atom, overrides) for atom in monomial), key=lambda value: value.depth
        )
        if factor != 1 or not values:
            values.insert(0, constant(factor, INT64))
        parts.append(reduce(Value.__mul__, values))
    # Constants go last, where they fold into an instruction's displacement.
    return sorted(parts, key=lambda value: (value.number is not None, value.lanes, value.depth))


def value_of(size: Size, overrides: Mapping[str, Value] | None = None) -> Value:
    """The size as an int64. It is a vector if one of its symbols is."""
    return reduce(Value.__add__, terms(size, overrides) or [constant(0, INT64)])


def truth_of(claim: Claim | Value) -> Value:
    if isinstance(claim, Value):
        return claim
    condition = as_condition(claim)
    if (known := condition.known) is not None:
        return constant(known, BOOL)
    positive = from_terms({m: n for m, n in terms_of(condition.margin).items() if m and n > 0})
    left, right = value_of(positive), value_of(positive - condition.margin)
    return left.equals(right) if condition.exact else left >= right


def symbol_value(atom: Atom) -> Value:
    code = builder()
    return code.symbols[atom] if atom in code.symbols else code.free_symbol(atom)


def floor_divide(dividend: Value, divisor: Value, plain: Division = Value.__truediv__) -> Value:
    quotient = divide(dividend, divisor, plain)
    rest = dividend - quotient * divisor
    rounded_up = rest.differs(0) & ((rest ^ divisor) < 0) & divisor.differs(0)
    return select(rounded_up, quotient - 1, quotient) if dividend.dtype.kind == "int" else quotient


def divide(dividend: Value, divisor: Value, plain: Division = Value.__truediv__) -> Value:
    """Integer division towards zero that cannot trap: by zero it gives zero, and it wraps round."""
    if divisor.number not in (None, 0, -1):
        return dividend / divisor
    negates = divisor.equals(-1) if divisor.dtype.kind == "int" else constant(False, BOOL)
    quotient = plain(dividend, select(divisor.equals(0) | negates, 1, divisor))
    return select(divisor.equals(0), 0, select(negates, -dividend, quotient))


def _atom(atom: Atom, overrides: Mapping[str, Value] | None) -> Value:
    if atom.operation == "symbol":
        return overrides[atom] if overrides and atom in overrides else symbol_value(atom)
    scopes = builder().scopes
    values = (_atom(symbol, overrides) for symbol in sorted(atom.symbols))
    key = atom, *(value.name for value in values)
    for scope in scopes:
        if key in scope.atoms:
            return scope.atoms[key]
    result = _operate(atom, *(value_of(operand, overrides) for operand in atom.operands))
    return scopes[result.depth].atoms.setdefault(key, result)


def _operate(atom: Atom, left: Value, right: Value) -> Value:
    if atom.operation != "//":
        return (minimum if atom.operation == "min" else maximum)(left, right)
    if min(bounds(operand)[0] for operand in atom.operands) < 0:
        return floor_divide(left, right)
    divisor = bitcast(right, UINT64) if right.number is None else constant(right.number, UINT64)
    return bitcast(divide(bitcast(left, UINT64), divisor), INT64)
