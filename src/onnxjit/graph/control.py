"""Branches, loops and steps in Python: the ops with several results.

A length in `types` that no earlier tensor decides is a new symbol, listed in `defines`, and
takes its value from the result that has it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from onnxjit.core.dtypes import BOOL, INT64, Array, DType
from onnxjit.core.sizes import Expression, Size, substitute, symbols_of
from onnxjit.graph.evaluate import bind, evaluate
from onnxjit.graph.guards import NOTHING, assume, length_of
from onnxjit.graph.ir import Function, Graph, Op, Tensor, Type, apply, current
from onnxjit.graph.maps import cast, common_type
from onnxjit.graph.movement import reshape


@dataclass(frozen=True)
class Compound(Op):
    foldable = False
    types: tuple[Type, ...]
    defines: frozenset[str]
    bodies: tuple[Function, ...]

    def infer(self, *inputs: Tensor) -> Type:
        return NOTHING

    def with_bodies(self, bodies: Iterable[Function]) -> Self:
        return replace(self, bodies=tuple(bodies))

    def run(self, symbols: dict[str, int], *inputs: Array) -> Sequence[Array]:
        raise NotImplementedError

    def interpret(self, symbols: dict[str, int], *inputs: Array) -> Sequence[Array]:
        results = self.run(symbols, *inputs)
        for kind, result in zip(self.types, results, strict=True):
            bind(kind.shape, result.shape, symbols)
        return results


@dataclass(frozen=True)
class Pick(Op):
    """One result of a `Compound`."""

    foldable = False
    position: int

    def infer(self, *inputs: Tensor) -> Type:
        assert isinstance(inputs[0].op, Compound)
        return inputs[0].op.types[self.position]

    def evaluate(self, *inputs: Array) -> Any:
        return inputs[0][self.position]


@dataclass(frozen=True)
class If(Compound):
    """Inputs: the condition, the first body's arguments, then the second's."""

    def run(self, symbols: dict[str, int], *inputs: Array) -> Sequence[Array]:
        then, otherwise = self.bodies
        split = 1 + len(then.parameters)
        if inputs[0]:
            return evaluate(then, inputs[1:split], symbols)
        return evaluate(otherwise, inputs[split:], symbols)


@dataclass(frozen=True)
class Loop(Compound):
    """Runs the body until `trips` are done or it gives false.

    Inputs: trips, whether to start, the first state, captures.
    The body: (step, state, captures) to (whether to go on, state, items).
    Results: the last state, then each item stacked over the steps.
    """

    carried: int

    def run(self, symbols: dict[str, int], *inputs: Array) -> Sequence[Array]:
        trips, going, *rest = inputs
        state, captures = rest[: self.carried], rest[self.carried :]
        steps: list[list[Array]] = []
        while going and len(steps) < trips:
            step = np.array(len(steps), np.int64)
            going, *results = evaluate(self.bodies[0], [step, *state, *captures], symbols)
            state = results[: self.carried]
            steps.append(results[self.carried :])
        if steps:
            return [*state, *map(np.stack, zip(*steps))]
        zeros = symbols | dict.fromkeys(self.defines, 0)
        stacks = self.types[self.carried :]
        shapes: Any = [[substitute(size, zeros) for size in kind.shape] for kind in stacks]
        return [*state, *(np.zeros(shape, kind.dtype.numpy) for shape, kind in zip(shapes, stacks))]


@dataclass(frozen=True)
class Host(Compound):
    """Calls Python. It is for text and containers: numeric work is never done this way."""

    function: Callable[..., Sequence[Any]]

    def run(self, symbols: dict[str, int], *inputs: Array) -> Sequence[Array]:
        results = self.function(*inputs)
        return [
            np.asarray(x, kind.dtype.numpy) for x, kind in zip(results, self.types, strict=True)
        ]


class _Definitions:
    """Hands out the new symbols of one op."""

    def __init__(self) -> None:
        self.graph = current()
        self.older = len(self.graph.facts.birth)
        self.symbols: set[str] = set()

    def new(self) -> Expression:
        size = self.graph.facts.new_symbol(self.graph.stem)
        self.symbols.add(size.atom)
        return size

    def outside(self, size: Size) -> Size:
        """The size, if it means something outside the bodies, or else a new symbol."""
        birth = self.graph.facts.birth
        return size if all(birth[atom] < self.older for atom in symbols_of(size)) else self.new()

    def finish(self, op: Compound, *inputs: Tensor) -> list[Tensor]:
        compound = (self.graph.effect if op.defines else self.graph.apply)(op, *inputs)
        return [apply(Pick(position), compound) for position in range(len(op.types))]


def _nested() -> Graph:
    return Graph(current().facts, current())


def branch(
    condition: Tensor,
    then: Callable[[], Sequence[Tensor]],
    otherwise: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    """The results of one of two functions. A condition on sizes alone is decided while tracing."""
    condition = reshape(condition, [])
    if condition.known is not None:
        return list(then() if assume(condition.scalar >= 1) else otherwise())
    definitions, effects = _Definitions(), len(current().effects)
    graphs, sides = (_nested(), _nested()), []
    for graph, side in zip(graphs, (then, otherwise)):
        with graph.tracing():
            sides.append(graph.finish(side()))
    if len(sides[0].results) != len(sides[1].results):
        raise ValueError("the branches give different numbers of results")
    types = []
    for left, right in zip(sides[0].results, sides[1].results):
        if left.rank != right.rank:  # ranks are static, so each side needs a trace of its own
            assert len(current().effects) == effects
            return list(then() if assume(length_of(condition) >= 1) else otherwise())
        pairs = zip(left.shape, right.shape)
        shape = tuple(definitions.outside(a) if a == b else definitions.new() for a, b in pairs)
        types.append(Type(common_type([left, right]), shape))
    op = If(tuple(types), frozenset(definitions.symbols), tuple(sides))
    return definitions.finish(op, condition, *graphs[0].captures, *graphs[1].captures)


def loop(
    trips: Tensor,
    start: Tensor,
    state: Sequence[Tensor],
    body: Callable[..., Sequence[Tensor]],
    *,
    steps: Size | None = None,
) -> list[Tensor]:
    """See `Loop`. `steps` is the number of steps, where the caller knows that it never stops early."""
    definitions = _Definitions()
    shapes = [x.shape for x in state]
    while True:  # until the state keeps every length that is not a new symbol
        with _nested().tracing() as graph:
            step = graph.parameter(INT64, [])
            going, *results = body(
                step, *(graph.parameter(x.dtype, s) for x, s in zip(state, shapes))
            )
            function = graph.finish([reshape(cast(going, BOOL), []), *results])
        if len(results) < len(state):
            raise ValueError("the body gives fewer values than the loop carries")
        settled = list(shapes)
        for position, (first, new) in enumerate(zip(state, results)):
            if first.rank != new.rank or first.dtype is not new.dtype:
                raise ValueError(f"a carried value starts as {first} and becomes {new}")
            shapes[position] = tuple(
                size if size == last or size != initial else definitions.new()
                for size, initial, last in zip(shapes[position], first.shape, new.shape)
            )
        if shapes == settled:
            break
    types = [Type(x.dtype, shape) for x, shape in zip(state, shapes)]
    if items := results[len(state) :]:
        count = definitions.new() if steps is None else steps
        types += [Type(x.dtype, (count, *map(definitions.outside, x.shape))) for x in items]
    op = Loop(tuple(types), frozenset(definitions.symbols), (function,), len(state))
    limits = reshape(cast(trips, INT64), []), reshape(cast(start, BOOL), [])
    return definitions.finish(op, *limits, *state, *graph.captures)


def call_python(
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[Tensor],
    types: Sequence[tuple[DType, Sequence[Size | None]]],
) -> list[Tensor]:
    """Have each run call `function` with arrays. A length of None is whatever it returns."""
    definitions = _Definitions()
    results = tuple(
        Type(dtype, tuple(definitions.new() if size is None else size for size in shape))
        for dtype, shape in types
    )
    return definitions.finish(Host(results, frozenset(definitions.symbols), (), function), *inputs)
