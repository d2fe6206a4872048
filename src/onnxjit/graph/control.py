"""Branches, loops and steps in Python: the ops with several results.

A length in `types` that no earlier tensor decides is a new symbol, listed in `defines`, and
takes its value from the result that has it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from onnxjit.core.dtypes import BOOL, INT64, OBJECT, Array, DType
from onnxjit.core.errors import InvalidArgument, InvalidGraph, detail
from onnxjit.core.sizes import LARGEST, Expression, Size, clamp, equal, substitute, symbols_of
from onnxjit.graph.evaluate import bind, evaluate
from onnxjit.graph.guards import NOTHING, Guard, ValueNeeded, assume, length_of
from onnxjit.graph.ir import Function, Graph, Op, Tensor, Type, apply, current
from onnxjit.graph.maps import cast, common_type
from onnxjit.graph.movement import reshape

T = TypeVar("T")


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

    def captures(self, inputs: Sequence[T], own: int = 0) -> list[list[T]]:
        """Share out the inputs that the bodies take after their `own` parameters."""
        rest = iter(inputs)
        return [[next(rest) for _ in body.parameters[own:]] for body in self.bodies]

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
        side = 0 if inputs[0] else 1
        return evaluate(self.bodies[side], self.captures(inputs[1:])[side], symbols)


@dataclass(frozen=True)
class Loop(Compound):
    """Runs the body until `trips` are done or it gives false.

    Inputs: trips, whether to start, the first state, each body's captures.
    A body: (step, state, captures) to (whether to go on, state, items).
    Results: the last state, then each item stacked over the steps.

    The bodies are versions of one. Each step is done by the first whose guesses hold.
    """

    carried: int
    name: str
    varying: frozenset[str]
    """The symbols for those lengths of the state that change, as the bodies know them."""

    def run(self, symbols: dict[str, int], *inputs: Array) -> Sequence[Array]:
        trips, going, *rest = inputs
        state, captures = rest[: self.carried], rest[self.carried :]
        steps: list[list[Array]] = []
        while going and len(steps) < trips:
            going, *results = self._step(symbols, [np.array(len(steps)), *state], captures)
            state = results[: self.carried]
            steps.append(results[self.carried :])
        if steps:
            return [*state, *map(np.stack, zip(*steps))]
        zeros = symbols | dict.fromkeys(self.defines, 0)
        stacks = self.types[self.carried :]
        shapes: Any = [[substitute(size, zeros) for size in kind.shape] for kind in stacks]
        return [*state, *(np.zeros(shape, kind.dtype.numpy) for shape, kind in zip(shapes, stacks))]

    def _step(self, symbols: dict[str, int], own: list[Array], rest: list[Array]) -> list[Array]:
        *earlier, (last, last_captures) = zip(self.bodies, self.captures(rest, len(own)))
        for body, captures in earlier:
            with suppress(ValueError):
                return evaluate(body, [*own, *captures], symbols)
        return evaluate(last, [*own, *last_captures], symbols)


@dataclass(frozen=True)
class Host(Compound):
    """Calls Python. It is for text and containers: numeric work is never done this way."""

    function: Callable[..., Sequence[Any]]
    unboxed: tuple[bool, ...]
    """For each input, whether it is a scalar OBJECT."""

    def run(self, symbols: dict[str, int], *inputs: Array) -> Sequence[Array]:
        results = self.function(*(x[()] if one else x for x, one in zip(inputs, self.unboxed)))
        return [
            np.fromiter([x], object).reshape(()) if dtype is OBJECT else np.asarray(x, dtype.numpy)
            for x, (dtype, _) in zip(results, self.types, strict=True)
        ]


@dataclass(frozen=True)
class _Body:
    graph: Graph
    function: Function
    failure: Exception | None
    """What ended its trace early. It then has no results, and a run that gets that far stops."""

    @staticmethod
    def trace(stem: str, function: Callable[[], Sequence[Tensor]]) -> _Body:
        with Graph(current().facts, current()).tracing() as graph:
            graph.stem = stem
            try:
                return _Body(graph, graph.finish(function()), None)
            except (ValueNeeded, ValueError, InvalidGraph, InvalidArgument) as failure:
                return _Body(graph, stop_at(failure), failure)

    @property
    def is_wrong(self) -> bool:
        """Whether it fails in every run, and not just because of a guess."""
        return self.failure is not None and not _guesses(self.function)


def _guesses(body: Function) -> bool:
    return any(
        not x.op.message if isinstance(x.op, Guard) else any(map(_guesses, x.op.bodies))
        for x in body.effects
        if isinstance(x.op, Guard | Compound)
    )


def stop_at(failure: Exception) -> Function:
    """End the current graph with a guard that reports the failure, or else asks for a new trace."""
    graph, message = current(), None
    if not isinstance(failure, ValueNeeded):
        text = detail(failure).removeprefix(f"{graph.origin}: ")
        message = text.replace("{", "{{").replace("}", "}}")
    graph.effect(Guard(equal(0, 1), message))
    return graph.finish([])


class _Definitions:
    """Hands out the new symbols of one op."""

    def __init__(self) -> None:
        self.graph = current()
        self.name = self.graph.facts.new_name(self.graph.stem)
        self.older = self.graph.facts.clock
        self.symbols: set[str] = set()

    def new(self) -> Expression:
        size = self.graph.facts.new_symbol(self.name, stage=self.older)
        self.symbols.add(size.atom)
        return size

    def common(self, tensors: Sequence[Tensor]) -> Type:
        """A length that differs, or that means nothing outside the bodies, is a new symbol."""
        if any(x.rank != tensors[0].rank for x in tensors):
            raise ValueError("a loop's output changes its rank from one step to the next")
        birth = self.graph.facts.birth
        shape = (
            first
            if all(n == first for n in others)
            and all(birth[atom] < self.older for atom in symbols_of(first))
            else self.new()
            for first, *others in zip(*(x.shape for x in tensors))
        )
        return Type(common_type(tensors), tuple(shape))

    def finish(self, op: Compound, bodies: Sequence[_Body], *inputs: Tensor) -> list[Tensor]:
        inputs += tuple(x for body in bodies for x in body.graph.captures)
        if bodies and all(body.is_wrong for body in bodies):
            raise bodies[0].failure or ValueNeeded
        if any(_guesses(body.function) for body in bodies):
            # Its results' shapes rest on those guesses, so later checks must wait until it has run.
            op = replace(op, defines=op.defines or frozenset([self.new().atom]))
            self.graph.facts.guess_at(self.older)
        compound = (self.graph.effect if op.defines else self.graph.apply)(op, *inputs)
        if bodies and all(body.failure for body in bodies):
            raise ValueNeeded
        return [apply(Pick(position), compound) for position in range(len(op.types))]


def is_decided(condition: Tensor) -> bool:
    """A condition on sizes alone is decided while tracing, except in a loop, where they change."""
    return condition.known is not None and (condition.is_constant or not current().facts.in_loop)


def decide(condition: Tensor) -> bool:
    """Guess the one element of a condition. A run that has the other value is traced again."""
    graph, condition = current(), reshape(condition, [])
    size = condition.scalar + 0 if condition.known is not None else length_of(condition)
    holds = assume(size >= 1)
    if graph.parent is None:
        symbols = [graph.facts.fence, *symbols_of(size)]
        graph.facts.fence = max(symbols, key=graph.facts.birth.__getitem__)
    return holds


def branch(
    condition: Tensor,
    then: Callable[[], Sequence[Tensor]],
    otherwise: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    """The results of one of two functions."""
    condition = reshape(condition, [])
    if is_decided(condition):
        return list(then() if decide(condition) else otherwise())
    definitions = _Definitions()
    sides = [_Body.trace(f"{definitions.name}:{n}", f) for n, f in enumerate([then, otherwise])]
    finished = [side.function.results for side in sides if not side.failure]
    if len({len(results) for results in finished}) > 1:
        raise ValueError("the branches give different numbers of results")
    if len({tuple(x.rank for x in results) for results in finished}) > 1:
        return list(then() if decide(condition) else otherwise())  # ranks are static
    types = tuple(map(definitions.common, zip(*finished)))
    op = If(types, frozenset(definitions.symbols), tuple(side.function for side in sides))
    return definitions.finish(op, sides, condition)


def loop(
    trips: Tensor,
    start: Tensor,
    state: Sequence[Tensor],
    body: Callable[..., Sequence[Tensor]],
    *,
    steps: Size | None = None,
) -> list[Tensor]:
    """See `Loop`. `steps` is the number of steps, where the caller knows that it never stops early."""
    definitions, count = _Definitions(), len(state)
    trips, start = reshape(cast(trips, INT64), []), reshape(cast(start, BOOL), [])
    bodies, varying = _settled_bodies(definitions.name, state, body)
    finished = [version.function.results for version in bodies if not version.failure]
    types = [
        Type(x.dtype, tuple(definitions.new() if (n, a) in varying else x.shape[a] for a in axes))
        for n, x in enumerate(state)
        for axes in [range(x.rank)]
    ]
    if items := list(zip(*finished))[1 + count :]:
        endless = all(x.scalar is True for x in (start, *(results[0] for results in finished)))
        if steps is None and endless and trips.known is not None:
            steps = clamp(trips.scalar, 0, LARGEST)
        steps = definitions.new() if steps is None else steps
        types += [Type(dtype, (steps, *shape)) for dtype, shape in map(definitions.common, items)]
    op = Loop(
        tuple(types),
        frozenset(definitions.symbols),
        tuple(version.function for version in bodies),
        count,
        definitions.name,
        frozenset(size.atom for size in varying.values()),
    )
    return definitions.finish(op, bodies, trips, start, *state)


def _settled_bodies(
    name: str, state: Sequence[Tensor], body: Callable[..., Sequence[Tensor]]
) -> tuple[list[_Body], dict[tuple[int, int], Expression]]:
    """Trace until the state keeps each length but those, by position and axis, that are symbols."""
    facts, varying = current().facts, dict[tuple[int, int], Expression]()

    def step() -> list[Tensor]:
        number, *olds = (
            current().parameter(INT64, []),
            *(
                current().parameter(
                    x.dtype, (varying.get((n, a), s) for a, s in enumerate(x.shape))
                )
                for n, x in enumerate(state)
            ),
        )
        going, *results = body(number, *olds)
        if len(results) < len(state):
            raise ValueError("the body gives fewer values than the loop carries")
        for old, new in zip(olds, results):
            if old.rank != new.rank or old.dtype is not new.dtype:
                raise ValueError(f"a carried value starts as {old} and becomes {new}")
        return [reshape(cast(going, BOOL), []), *results]

    while True:
        bodies = []
        for case in facts.cases.get(name, [{}]):
            with facts.following(name, case):
                bodies.append(_Body.trace(f"{name}:body", step))
        changed = {
            (position, axis)
            for version in bodies
            for position, (first, new) in enumerate(zip(state, version.function.results[1:]))
            for axis in range(first.rank)
            if first.shape[axis] != new.shape[axis]
        }
        if changed <= varying.keys():
            return bodies, varying
        for position, axis in sorted(changed - varying.keys()):
            varying[position, axis] = facts.new_symbol(f"{name}:{position}.{axis}")


def call_python(
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[Tensor],
    types: Sequence[tuple[DType, Sequence[Size | None]]],
) -> list[Tensor]:
    """Have each run call `function` with arrays. A length of None is whatever it returns.

    An OBJECT is a scalar, which the function takes and gives as the Python object itself.
    An array of strings that it gives must be a new one, and hold nothing but `str`.
    """
    definitions = _Definitions()
    results = tuple(
        Type(dtype, tuple(definitions.new() if size is None else size for size in shape))
        for dtype, shape in types
    )
    unboxed = tuple(x.dtype is OBJECT for x in inputs)
    op = Host(results, frozenset(definitions.symbols), (), function, unboxed)
    return definitions.finish(op, [], *inputs)
