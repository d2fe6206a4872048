"""Questions about sizes and values, asked while tracing and checked in every run.

`require` states what a valid run needs: a run that breaks it gets the error. `assume` picks one
of two valid meanings: a run that needs the other is traced again, with its own sizes as hints.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from onnxjit.core import dtypes
from onnxjit.core.dtypes import BOOL, INT64, Array
from onnxjit.core.limits import MOST_CONSTANT_VALUES, MOST_VALUES, check_limit
from onnxjit.core.sizes import (
    LARGEST,
    Claim,
    Condition,
    Expression,
    Size,
    as_condition,
    depth_of,
    describe,
    equal,
    substitute,
    symbols_of,
    terms_of,
)
from onnxjit.graph import maps, movement, sources
from onnxjit.graph.evaluate import compute, constant_value
from onnxjit.graph.ir import Contradiction, Op, Tensor, Type, ancestry, current, static

NOTHING = Type(BOOL, (0,))
_MOST_TERMS_IN_A_SHAPE = 48
_DEEPEST_SIZE = 40
_VALUES = "the number of values that decide sizes"
_BAD_LENGTH = "an axis cannot have the length {}"


class ValueNeeded(Exception):
    """Tracing cannot go on until a run has reached this point and reported its sizes."""


@dataclass(frozen=True)
class Guard(Op):
    """Stops a run unless the condition holds. One without a message is a guess."""

    foldable = False
    condition: Condition
    message: str | None = None
    subjects: tuple[object, ...] = ()
    """Sizes and shapes for the braces in the message."""

    def infer(self, *inputs: Tensor) -> Type:
        return NOTHING

    def interpret(self, symbols: dict[str, int], *inputs: Array) -> None:
        if not Condition(substitute(self.condition.margin, symbols), self.condition.exact):
            raise ValueError(self.explain(symbols) or f"the guess that {self.condition} is wrong")

    def explain(self, values: dict[str, int]) -> str:
        return describe(self.message or "", self.subjects, values)


@dataclass(frozen=True)
class ReadSizes(Op):
    """Gives each symbol the value of one element of an int64 vector."""

    foldable = False
    symbols: tuple[str, ...]

    def infer(self, *inputs: Tensor) -> Type:
        return NOTHING

    def interpret(self, symbols: dict[str, int], *inputs: Array) -> None:
        symbols.update(zip(self.symbols, inputs[0].tolist()))


def require(claim: Claim, message: str, *subjects: object) -> None:
    """Raise now if the claim is false, or in any run where it is. `subjects` fill the braces."""
    condition, known = _settle(claim)
    guard = Guard(condition, message, subjects)
    if known is False:
        raise Contradiction(guard.explain(current().facts.hints))
    if known is not None:
        return
    if current().parent is None and (facts := current().facts).precedes_a_guess(condition):
        # It would be checked before that guess, and may be false only because the guess is.
        if assume(condition):
            return
        facts.fenced.add(condition)
    _add(guard)


def require_shape(shape: Sequence[Size], wanted: Sequence[Size], message: str) -> None:
    """The two shapes fill the braces."""
    for claim in equal(len(shape), len(wanted)), *map(equal, shape, wanted):
        require(claim, message, tuple(shape), tuple(wanted))


def assume(claim: Claim) -> bool:
    """Whether the claim, which should be the usual case, holds in the runs that this trace serves."""
    condition, known = _settle(claim)
    if known is None:
        facts = current().facts
        margin = facts.hint(condition.margin)
        facts.guessed_blindly |= margin is None
        known = margin is None or bool(Condition(margin, condition.exact))
        _add(Guard(condition if known else ~condition))
    return known


def same_size(left: Size, right: Size, message: str, *subjects: object) -> Size:
    """Require two sizes to be equal, and return the simpler."""
    require(equal(left, right), message, *subjects)
    return min(
        map(current().facts.resolve, (left, right)), key=lambda size: isinstance(size, Expression)
    )


def fix(size: Size) -> int:
    """The size as a number. Each other value that it takes costs another trace."""
    facts = current().facts
    if (value := facts.hint(facts.resolve(size))) is None:
        raise ValueNeeded
    assume(equal(size, value))
    return value


def sizes_of(tensor: Tensor) -> tuple[Size, ...]:
    """An integer tensor's elements as sizes, which may be negative."""
    return _read(tensor, -(2**63), 2**63 - 1)


def lengths_of(tensor: Tensor) -> tuple[Size, ...]:
    """An integer tensor's elements as the lengths of axes."""
    lengths = _read(tensor, 0, LARGEST)
    for length in lengths:
        require(length >= 0, _BAD_LENGTH, length)
    return lengths


def size_of(tensor: Tensor) -> Size:
    return sizes_of(movement.reshape(tensor, []))[0]


def length_of(tensor: Tensor) -> Size:
    return lengths_of(movement.reshape(tensor, []))[0]


def integers_of(tensor: Tensor) -> tuple[int, ...]:
    """An integer tensor's elements as numbers, for axes and the like."""
    return fix_all(sizes_of(tensor))


def fix_all(sizes: Iterable[Size]) -> tuple[int, ...]:
    return tuple(map(fix, sizes))


def value_of(tensor: Tensor) -> Array:
    """Any tensor's elements. Unless it is a constant, each other value costs another trace."""
    if tensor.is_constant:
        return constant_value(tensor)
    same_width = dtypes.integer(8 * tensor.dtype.itemsize)
    bits = maps.bitcast(tensor, same_width)
    shape = static(fix_all(tensor.shape))
    return np.array(integers_of(bits), same_width.numpy).view(tensor.dtype.numpy).reshape(shape)


def check(holds: Tensor, message: str, *subjects: object) -> None:
    """Fail any run in which the one element of `holds` is false."""
    require(size_of(holds) >= 1, message, *subjects)


def _read(tensor: Tensor, low: int, high: int) -> tuple[Size, ...]:
    graph = current()
    if tensor.known is not None or tensor.is_constant:
        check_limit(static([tensor.size])[0], MOST_CONSTANT_VALUES, _VALUES)
        items = (tensor.known if tensor.known is not None else constant_value(tensor)).flat
        return tuple(graph.facts.resolve(x) if isinstance(x, Expression) else int(x) for x in items)
    count = fix(tensor.size)
    check_limit(count, MOST_VALUES, _VALUES)
    return _new_symbols(movement.reshape(maps.cast(tensor, INT64), [count]), low, high, tensor)


def with_simple_shape(x: Tensor) -> Tensor:
    """Gives a symbol to each length that has nested deeply, so that no size grows with the model.

    Likewise to sums whose product, which every offset holds, would have very many terms.
    """
    shape = x.shape
    is_tangled = math.prod(len(terms_of(size)) for size in shape) > _MOST_TERMS_IN_A_SHAPE
    for axis, size in enumerate(shape):
        if depth_of(size) > _DEEPEST_SIZE or (is_tangled and len(terms_of(size)) > 1):
            [length] = _new_symbols(sources.sizes([size]), 0, LARGEST)
            if (hint := current().facts.hint(size)) is not None:
                current().facts.hints.update(dict.fromkeys(symbols_of(length), hint))
            shape = movement.replaced(shape, axis, length)
    return x if shape == x.shape else movement.window_of(x, [0] * x.rank, shape)


def _new_symbols(
    vector: Tensor, low: int, high: int, source: Tensor | None = None
) -> tuple[Size, ...]:
    graph, [count] = current(), static(vector.shape)
    if vector not in graph.readings:
        stage = graph.facts.clock
        sizes = tuple(graph.facts.new_symbol(graph.stem, low, high, stage) for _ in range(count))
        graph.effect(ReadSizes(tuple(size.atom for size in sizes)), vector)
        graph.readings[vector] = sizes
        for size in sizes if low == 0 else ():  # these make the symbols' bounds true
            graph.effect(Guard(size >= low, _BAD_LENGTH, (size,)))
            graph.effect(Guard(size <= high, _BAD_LENGTH, (size,)))
        if source is not None and (fed := _fed_values(source)) is not None:
            graph.facts.hints.update(zip((size.atom for size in sizes), map(int, fed.flat)))
    return tuple(map(graph.facts.resolve, graph.readings[vector]))


def _fed_values(tensor: Tensor) -> Array | None:
    """The tensor in the run that asked for this trace, if small feeds alone decide it."""
    facts = current().facts
    fed = facts.fed

    def is_opaque(x: Tensor) -> bool:
        if x in fed:
            return fed[x].size > MOST_VALUES
        if not (x.op.foldable and x.op.is_static):
            return True
        return (facts.hint(x.size) or 0) > MOST_CONSTANT_VALUES

    tensors = ancestry([tensor], is_opaque) if fed else []
    if not tensors or any(map(is_opaque, tensors)):
        return None
    return compute(tensors, {x: fed[x] for x in tensors if x in fed}, {})[tensor]


def _settle(claim: Claim) -> tuple[Condition, bool | None]:
    graph, given = current(), as_condition(claim)
    condition = Condition(graph.facts.resolve(given.margin), given.exact)
    known = condition.known
    if known is None and condition in graph.facts.established:
        known = True
    elif known is None and ~condition in graph.facts.established:
        known = False
    return condition, known


def _add(guard: Guard) -> None:
    graph = current()
    graph.effect(guard)
    if graph.parent is None:  # a body may never run, so its guards prove nothing outside it
        graph.facts.learn(guard.condition, is_guess=guard.message is None)
