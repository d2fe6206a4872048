"""Symbolic sizes: integer polynomials over symbols, floor quotients, minima and maxima.

A `Size` is a plain `int` whenever its value is known. `==` compares form, not value. `<` and its
kin give a `Condition`, whose truth raises `Undecidable` unless the symbols' bounds settle it.
The same algebra describes shapes in the graph and addresses in kernels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from blake3 import blake3

from onnxjit.core.limits import MOST_ELEMENTS, MOST_FACTORS, MOST_TERMS, check_limit

LARGEST = MOST_ELEMENTS
"""No axis is longer than this."""
_LONGEST_NAME, _VAST = 160, 1 << 500
_TERMS = "the number of terms in a symbolic size"


class Undecidable(Exception):
    """A question about sizes has no answer until the model runs."""


class Atom(str):
    """A factor that polynomial arithmetic cannot look into. Its text is its identity."""

    operation: Literal["symbol", "//", "min", "max"]
    operands: tuple[Size, ...]
    low: float
    high: float
    limit: Size | None
    """A size that this atom is less than, where one is known."""
    depth: int

    @property
    def symbols(self) -> frozenset[Atom]:
        return self._inner_symbols if self.operands else frozenset([self])

    @cached_property
    def _inner_symbols(self) -> frozenset[Atom]:
        return symbols_of(*self.operands)


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]


class Expression:
    """A sum of products of atoms, never a constant. Build one from `symbol`."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Expression):
            return NotImplemented
        terms = dict(self.terms)
        for monomial, factor in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return from_terms(terms)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Expression):
            return NotImplemented
        if isinstance(other, int):
            return from_terms({monomial: n * other for monomial, n in self.terms.items()})
        terms: Terms = {}
        check_limit(len(self.terms) * len(other.terms), 16 * MOST_TERMS, _TERMS)
        for left, m in self.terms.items():
            for right, n in other.terms.items():
                monomial = tuple(sorted(left + right))
                terms[monomial] = terms.get(monomial, 0) + m * n
        check_limit(max(map(len, terms)), MOST_FACTORS, "the degree of a symbolic size")
        return from_terms(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other if isinstance(other, int | Expression) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - other * (self // other)

    def __rmod__(self, other: Size) -> Size:
        return other - self * (other // self)

    def __ge__(self, other: Size) -> Condition:
        return Condition(self - other)

    def __gt__(self, other: Size) -> Condition:
        return Condition(self - other - 1)

    def __le__(self, other: Size) -> Condition:
        return Condition(other - self)

    def __lt__(self, other: Size) -> Condition:
        return Condition(other - self - 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.terms == other.terms

    def __reduce__(self) -> tuple[type[Expression], tuple[Terms]]:
        return Expression, (self.terms,)  # without the hash, which differs from process to process

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        return not equal(self, 0)

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @cached_property
    def _text(self) -> str:
        def term(monomial: Monomial, factor: int) -> str:
            return "*".join([str(factor)] * (factor != 1 or not monomial) + list(monomial))

        ordered = sorted(self.terms.items(), key=lambda item: (not item[0], item[0]))
        return (
            " + ".join(term(*item) for item in ordered).replace("+ -1*", "- ").replace("+ -", "- ")
        )

    @cached_property
    def symbols(self) -> frozenset[Atom]:
        return frozenset().union(*(atom.symbols for monomial in self.terms for atom in monomial))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        low: float = 0
        high: float = 0
        for monomial, factor in self.terms.items():
            least, most = _within_floats(factor, factor)
            for atom in monomial:
                ends = atom.low, atom.high
                corners = [c * end if c and end else 0 for c in (least, most) for end in ends]
                least, most = _within_floats(min(corners), max(corners))
            low, high = low + least, high + most
        return low, high

    @property
    def is_symbol(self) -> bool:
        return len(self.symbols) == 1 and self.terms == {tuple(self.symbols): 1}

    @property
    def atom(self) -> Atom:
        """The atom that this expression consists of."""
        [(atom,)] = self.terms
        return atom


Size: TypeAlias = int | Expression
Shape: TypeAlias = tuple[Size, ...]
Index: TypeAlias = tuple[Size, ...]


@dataclass(frozen=True)
class Condition:
    """That `margin` is at least zero, or, if `exact`, that it is zero."""

    margin: Size
    exact: bool = False

    @property
    def known(self) -> bool | None:
        """The truth, if the bounds settle it."""
        if _never_negative(self.margin) and (not self.exact or _never_negative(-self.margin)):
            return True
        if _never_negative(-self.margin - 1) or (self.exact and _never_negative(self.margin - 1)):
            return False
        return None

    def __bool__(self) -> bool:
        if (known := self.known) is None:
            raise Undecidable(f"cannot tell whether {self}")
        return known

    def __invert__(self) -> Condition:
        if self.exact:
            return Condition(maximum(self.margin, -self.margin) - 1)
        return Condition(-self.margin - 1)

    def __str__(self) -> str:
        return f"{self.margin} {'==' if self.exact else '>='} 0"

    def as_size(self) -> Size:
        """One where the condition holds, and zero elsewhere."""
        if (known := self.known) is not None:
            return int(known)
        return 1 - (~self).as_size() if self.exact else clamp(self.margin + 1, 0, 1)


Claim: TypeAlias = bool | Condition
"""What comparing two sizes gives."""


def as_condition(claim: Claim) -> Condition:
    return claim if isinstance(claim, Condition) else Condition(0 if claim else -1)


def provably(claim: Claim) -> bool:
    return as_condition(claim).known is True


def equal(left: Size, right: Size) -> Condition:
    return Condition(left - right, exact=True)


def symbol(name: str, low: float = 0, high: float = LARGEST) -> Expression:
    """An unknown integer from `low` to `high`, both included."""
    return _expression_of(_atom(name, "symbol", (), low, high))


def counter(name: str, limit: Size) -> Expression:
    """An unknown integer in `range(limit)`."""
    variable = symbol(name, 0, max(bounds(limit)[1] - 1, 0))
    variable.atom.limit = limit
    return variable


def terms_of(size: Size) -> Terms:
    return size.terms if isinstance(size, Expression) else {(): size} if size else {}


def from_terms(terms: Terms) -> Size:
    if len(terms) > MOST_TERMS:
        check_limit(len(terms), MOST_TERMS, _TERMS)
    if 0 in terms.values():
        terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expression(terms) if len(terms) > (() in terms) else terms.get((), 0)


def bounds(size: Size) -> tuple[float, float]:
    return size.bounds if isinstance(size, Expression) else (size, size)


def _within_floats(low: float, high: float) -> tuple[float, float]:
    """Looser bounds, where these are too large to meet infinity in arithmetic."""
    if low > -_VAST and high < _VAST:
        return low, high
    return -math.inf if low < -_VAST else min(low, _VAST), math.inf if high > _VAST else max(
        high, -_VAST
    )


def depth_of(size: Size) -> int:
    """How deeply its atoms nest."""
    return max((atom.depth for monomial in terms_of(size) for atom in monomial), default=0)


def static(shape: Iterable[Size]) -> tuple[int, ...]:
    """Sizes that must be plain numbers by now."""
    sizes = tuple(shape)
    numbers = tuple(size for size in sizes if not isinstance(size, Expression))
    if len(numbers) < len(sizes):
        raise Undecidable(f"{list(sizes)} is not known until the model runs")
    return numbers


def symbols_of(*sizes: Size) -> frozenset[Atom]:
    return frozenset().union(*(size.symbols for size in sizes if isinstance(size, Expression)))


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def total(sizes: Iterable[Size]) -> Size:
    return sum(sizes)


def ceil_divide(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def round_up(size: Size, multiple: Size) -> Size:
    return ceil_divide(size, multiple) * multiple


def minimum(left: Size, right: Size) -> Size:
    return _extreme("min", left, right)


def maximum(left: Size, right: Size) -> Size:
    return _extreme("max", left, right)


def clamp(size: Size, low: Size, high: Size) -> Size:
    return minimum(maximum(size, low), high)


def substitute(size: Size, values: Mapping[Atom, Size] | Mapping[str, int]) -> Size:
    """Replace atoms, at any depth."""
    return transform(size, values.get) if values else size


def transform(size: Size, replace: Callable[[Atom], Size | None]) -> Size:
    """Rebuild a size with each atom that `replace` has an answer for swapped for that answer."""
    rebuilt: dict[Atom, Size] = {}

    def of_atom(atom: Atom) -> Size:
        if atom not in rebuilt:
            if (value := replace(atom)) is None:
                operands = tuple(map(of_size, atom.operands))
                changed = operands != atom.operands
                value = _OPERATIONS[atom.operation](*operands) if changed else _expression_of(atom)
            rebuilt[atom] = value
        return rebuilt[atom]

    def of_size(size: Size) -> Size:
        if not isinstance(size, Expression):
            return size
        return total(n * product(map(of_atom, monomial)) for monomial, n in size.terms.items())

    return of_size(size)


def estimate(size: Size, typical: int = 64) -> int:
    """A number to choose between strategies by. Nothing may rely on it for correctness."""
    value = transform(size, lambda atom: typical if atom.operation == "symbol" else None)
    assert isinstance(value, int)
    return value


def describe(message: str, subjects: Iterable[object], values: Mapping[str, int]) -> str:
    """Fill a message's braces with sizes and shapes, as numbers where the values are known."""

    def show(subject: object) -> object:
        if isinstance(subject, tuple):
            return [show(item) for item in subject]
        return substitute(subject, values) if isinstance(subject, Expression) else subject

    return message.format(*map(show, subjects))


def stride_of(size: Size, variable: Expression) -> Size | None:
    """How much `size` grows with each step of `variable`, or None if that varies."""
    atom, stride = variable.atom, {}
    for monomial, factor in terms_of(size).items():
        involved = [part for part in monomial if atom in part.symbols]
        if involved == [atom]:
            stride[tuple(part for part in monomial if part != atom)] = factor
        elif involved:
            return None
    return from_terms(stride)


def linear_stride(size: Size, variable: Expression) -> Size:
    stride = stride_of(size, variable)
    assert stride is not None
    return stride


def _atom(
    name: str,
    operation: Literal["symbol", "//", "min", "max"],
    operands: tuple[Size, ...],
    low: float,
    high: float,
) -> Atom:
    if len(name) > _LONGEST_NAME:  # or nested atoms would double in length at each level
        name = f"{operation}#{blake3(name.encode()).hexdigest(16)}"
    atom, (low, high) = Atom(name), _within_floats(low, high)
    atom.operation, atom.operands, atom.low, atom.high, atom.limit = (
        operation,
        operands,
        low,
        high,
        None,
    )
    atom.depth = 1 + max(map(depth_of, operands), default=0)
    return atom


def _expression_of(atom: Atom) -> Expression:
    return Expression({(atom,): 1})


def _never_negative(size: Size, effort: int = 6) -> bool:
    """Prove it from numeric bounds, or else by putting an atom at its least helpful value."""
    low, high = bounds(size)
    if low >= 0 or high < 0 or not effort:
        return low >= 0
    for monomial, factor in terms_of(size).items():
        for position, atom in enumerate(monomial):
            others = monomial[:position] + monomial[position + 1 :]
            if (worse := _worst_cases(atom, factor)) and all(part.low >= 0 for part in others):
                weight = from_terms({others: factor})
                rest = size - weight * _expression_of(atom)
                return any(_never_negative(rest + weight * value, effort - 1) for value in worse)
    return False


def _worst_cases(atom: Atom, factor: int) -> tuple[Size, ...]:
    """Sizes that, times `factor`, are no greater than the atom times `factor`."""
    if factor < 0 and atom.limit is not None:
        return (atom.limit - 1,)
    return atom.operands if atom.operation == ("min" if factor < 0 else "max") else ()


def _extreme(operation: Literal["min", "max"], left: Size, right: Size) -> Size:
    for lesser, greater in (left, right), (right, left):
        if _never_negative(greater - lesser):
            return lesser if operation == "min" else greater
    pick = min if operation == "min" else max
    operands = tuple(sorted((left, right), key=str))
    low, high = map(pick, bounds(left), bounds(right))
    return _expression_of(_atom(f"{operation}{operands}", operation, operands, low, high))


def _long_division(dividend: Size, divisor: Size) -> tuple[Size, Size]:
    """Take every whole multiple of the divisor out of the dividend."""

    def degree(monomial: Monomial) -> tuple[int, Monomial]:
        return -len(monomial), monomial

    leading = min(terms_of(divisor), key=degree)
    step = terms_of(divisor)[leading]
    quotient: Size = 0
    remainder: Terms = {}
    while terms := terms_of(dividend):
        monomial = min(terms, key=degree)
        factor, others = terms[monomial], list(monomial)
        for atom in leading:
            if atom in others:
                others.remove(atom)
        divisible = len(others) + len(leading) == len(monomial)
        # Whole multiples leave the constant term too, so that equal quotients look alike.
        if divisible and (times := factor // step) and (not monomial or factor % step == 0):
            multiple = from_terms({tuple(others): times})
            quotient, dividend = quotient + multiple, dividend - multiple * divisor
        else:
            remainder[monomial] = factor
            dividend -= from_terms({monomial: factor})
    return quotient, from_terms(remainder)


def _floor_divide(dividend: Size, divisor: Size) -> Size:
    """Round towards minus infinity. Dividing by zero gives zero, as it does in generated code."""
    if divisor == 0:
        return 0
    if isinstance(divisor, int) and isinstance(dividend, int):
        return dividend // divisor
    if bounds(divisor)[1] < 0:
        return _floor_divide(-dividend, -divisor)
    quotient, rest = _long_division(dividend, divisor)
    if rest == 0 or (_never_negative(rest) and _never_negative(divisor - 1 - rest)):
        return quotient
    if isinstance(divisor, int) and isinstance(rest, Expression):
        varying = {monomial: factor for monomial, factor in rest.terms.items() if monomial}
        if (common := math.gcd(divisor, *varying.values())) > 1:
            reduced = from_terms({monomial: n // common for monomial, n in rest.terms.items()})
            return quotient + reduced // (divisor // common)
        if list(varying.values()) == [1] and len(monomial := next(iter(varying))) == 1:
            inner = monomial[0]
            first = inner.operands[1] if inner.operation == "//" else None
            if isinstance(first, int) and first * divisor <= LARGEST:
                merged = inner.operands[0] + rest.terms.get((), 0) * first
                return quotient + merged // (first * divisor)
    return quotient + _expression_of(_quotient_atom(rest, divisor))


def _quotient_atom(dividend: Size, divisor: Size) -> Atom:
    low, high = bounds(dividend)
    if isinstance(divisor, int):
        low, high = (end if math.isinf(end) else end // divisor for end in (low, high))
    elif bounds(divisor)[0] >= 0:
        low, high = min(low, 0), max(high, 0)
    else:
        low, high = -max(-low, high), max(-low, high)
    return _atom(f"(({dividend})//({divisor}))", "//", (dividend, divisor), low, high)


_OPERATIONS: dict[str, Callable[[Size, Size], Size]] = {
    "//": _floor_divide,
    "min": minimum,
    "max": maximum,
}
