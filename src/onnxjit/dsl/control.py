"""Loops, branches and the variables that change in them.

    total = Variable(constant(0, FLOAT32))
    for i in loop(count):
        total.value += numbers[i]

A Python `for` over `loop` runs once, to write the body.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Claim, Expression, Size
from onnxjit.dsl.builder import Scope, builder
from onnxjit.dsl.indices import bind, new_counter, truth_of, value_of
from onnxjit.dsl.values import Value, constant, splat


class Variable:
    """A value that may be replaced inside loops and branches, and read after them."""

    def __init__(self, value: Value) -> None:
        self._value = value
        builder().scope.variables.append(self)

    @property
    def value(self) -> Value:
        return self._value

    @value.setter
    def value(self, value: Value) -> None:
        assert value.dtype is self._value.dtype
        self._value = splat(value, self._value.lanes)


class _Edge(NamedTuple):
    """A jump, with what the variables held when it was taken."""

    label: str
    values: list[Value]


class _Region:
    """Code with one way in. Every way out leads to `exit`, where the variables merge."""

    def __init__(self) -> None:
        self.code = builder()
        self.variables = [variable for scope in self.code.scopes for variable in scope.variables]
        self.exit = self.code.name("after")
        self.exits: list[_Edge] = []

    def edge(self) -> _Edge:
        return _Edge(self.code.scope.label, [variable.value for variable in self.variables])

    def open(self) -> Scope:
        self.code.scopes.append(Scope(self.code.name("body")))
        return self.code.scope

    def close(self, way_in: str, label: str) -> None:
        lines = self.code.scopes.pop().lines
        self.code.scope.lines += [way_in, f"{label}:", *lines]

    def merge(self) -> None:
        self.code.scope.start_block(self.exit)
        for position, variable in enumerate(self.variables if self.exits else ()):
            first, *others = (edge.values[position] for edge in self.exits)
            if any(other.name != first.name for other in others):
                name = self.code.assign(_phi(self.exits, position))
                first = Value(name, first.dtype, first.lanes, self.code.depth)
            variable.value = first

    def leave_if(self, claim: Claim | Value) -> None:
        """Go to the end of the region, from however deep inside it."""
        onwards = self.code.name("on")
        self.exits.append(self.edge())
        self.code.do(f"br {truth_of(claim)}, label %{self.exit}, label %{onwards}")
        self.code.scope.start_block(onwards)


def _phi(edges: list[_Edge], position: int) -> str:
    sources = ", ".join(f"[{edge.values[position].name}, %{edge.label}]" for edge in edges)
    return f"phi {edges[0].values[position].type} {sources}"


@contextmanager
def when(claim: Claim | Value) -> Iterator[None]:
    test, region = truth_of(claim), _Region()
    if test.number:
        yield
        return
    code, bypass = region.code, region.edge()
    label = region.open().label
    was_unreachable, code.unreachable = (
        code.unreachable,
        code.unreachable or test.number is not None,
    )
    yield
    code.unreachable = was_unreachable
    if test.number is not None:
        code.scopes.pop()
        for variable, value in zip(region.variables, bypass.values):
            variable.value = value
        return
    region.exits += [bypass, region.edge()]
    code.do(f"br label %{region.exit}")
    region.close(f"br {test}, label %{label}, label %{region.exit}", label)
    region.merge()


@contextmanager
def repeat() -> Iterator[_Region]:
    """Run the body again and again, until its `leave_if`."""
    region = _Region()
    code, entry = region.code, region.edge()
    scope = region.open()
    label = scope.label
    names = [code.name("%v") for _ in region.variables]
    for variable, name in zip(region.variables, names):
        variable.value = Value(name, variable.value.dtype, variable.value.lanes, code.depth)
    yield region
    edges = [entry._replace(label=code.scopes[-2].label), region.edge()]
    scope.lines[:0] = [f"{name} = {_phi(edges, position)}" for position, name in enumerate(names)]
    code.do(f"br label %{label}")
    region.close(f"br label %{label}", label)
    # What leaves the loop is defined inside it, so it needs a name of its own outside.
    region.code.scope.start_block(region.exit)
    for position, variable in enumerate(region.variables if region.exits else ()):
        before = entry.values[position]
        if all(edge.values[position].name == names[position] for edge in [*region.exits, edges[1]]):
            variable.value = before
        else:
            name = code.assign(_phi(region.exits, position))
            variable.value = Value(name, before.dtype, before.lanes, code.depth)


def loop(
    stop: Size, start: Size = 0, step: int = 1, variable: Expression | None = None
) -> Iterator[Size]:
    """Count through `range(start, stop, step)`, binding `variable` if one is given."""
    if (truth := truth_of(start < stop)).number is not None and not truth.number:
        return
    if truth.number and truth_of(start + step >= stop).number:
        if variable is not None:
            bind(variable, start)
        yield start if variable is None else variable
        return
    variable = new_counter(stop) if variable is None else variable
    with when(truth):
        position, end = Variable(value_of(start)), value_of(stop)
        with repeat() as body:
            builder().scope.always_runs = True
            bind(variable, position.value)
            yield variable
            position.value += step
            body.leave_if(position.value >= end)
        builder().scope.variables.remove(position)


def switch(selector: Value, cases: Iterable[int]) -> Iterator[int]:
    """Write one branch for each case. The selector must be one of them."""
    region = _Region()
    code, entry = region.code, region.edge()
    labels, lines = {}, []
    for case in cases:
        labels[case] = region.open().label
        for variable, value in zip(region.variables, entry.values):
            variable.value = value
        yield case
        region.exits.append(region.edge())
        lines += [f"{labels[case]}:", *code.scopes.pop().lines, f"br label %{region.exit}"]
    *listed, (_, last) = labels.items()
    table = " ".join(f"{constant(case, INT64)}, label %{label}" for case, label in listed)
    code.scope.lines += [f"switch {selector}, label %{last} [{table}]", *lines]
    region.merge()


def give(result: Value | None = None) -> None:
    """Return from the function."""
    code = builder()
    code.do("ret void" if result is None else f"ret {result}")
    code.scope.start_block(code.name("never"))
