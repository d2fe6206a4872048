"""Traces a model into a function, by calling each node's operator."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import onnxjit.graph as g
from onnxjit.core import errors, limits
from onnxjit.core.dtypes import OBJECT
from onnxjit.core.errors import Fail, InvalidArgument, InvalidGraph, error
from onnxjit.core.limits import BeyondLimit, check_limit
from onnxjit.core.ports import Port, show_shape
from onnxjit.core.sizes import Size, Undecidable, equal
from onnxjit.graph import Function, Tensor
from onnxjit.graph.guards import with_simple_shape
from onnxjit.graph.movement import check_extent
from onnxjit.ops import registry
from onnxjit.ops.attributes import check_attribute_types
from onnxjit.ops.containers import Absent, Boxed, Container, as_object
from onnxjit.ops.expansion import NESTING, expanded_size
from onnxjit.ops.model import Body, LocalFunction, Model, Node, Reference
from onnxjit.ops.tensors import CODES, type_name

_MOST_LISTED = 12


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute. Calling it traces its nodes into the current graph."""

    body: Body
    scope: _Scope

    def __call__(self, *arguments: Any) -> list[Any]:
        if len(arguments) != len(self.body.inputs):
            raise ValueError(f"its body takes {len(self.body.inputs)} inputs, not {len(arguments)}")
        values = self.scope.values.new_child(
            {port.name: x for port, x in zip(self.body.inputs, arguments)}
        )
        return replace(self.scope, values=values).run(
            self.body, [port.name for port in self.body.outputs]
        )


@dataclass
class _Budget:
    """Counts how much is traced, since loops within loops multiply it."""

    limit: int
    nodes: int = 0
    depth: int = 0

    @contextmanager
    def entering(self, body: Body) -> Iterator[None]:
        check_limit(self.depth, limits.DEEPEST_NESTING, NESTING)
        self.nodes += len(body.nodes)
        check_limit(self.nodes, self.limit, "the number of nodes traced for nested loops")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1


@dataclass(frozen=True)
class _Scope:
    model: Model
    budget: _Budget
    opsets: Mapping[str, int]
    values: ChainMap[str, Any]
    attributes: Mapping[str, Any]
    """Those of the node that called the function being traced."""

    def run(self, body: Body, results: Sequence[str]) -> list[Any]:
        graph, values = g.current(), self.values
        for name, weight in body.weights.items():
            values.maps[0].setdefault(name, weight)
        origin, stem = graph.origin, graph.stem
        with self.budget.entering(body):
            for number, node in _needed(body, results):
                graph.origin, graph.stem = node.label, f"{stem}_{number}"
                outputs = self._trace(node, body)
                if any(node.outputs[len(outputs) :]):
                    raise error(
                        InvalidGraph, f"{node.label} has more outputs than its operator gives"
                    )
                values.update(zip(node.outputs, outputs))
        graph.origin, graph.stem = origin, stem
        return [self._value(name) for name in results]

    def _value(self, name: str) -> Any:
        return self._traced(self.values[name]) if name else None

    def _traced(self, value: Any) -> Any:
        match value:
            case g.Weight() if math.prod(value.shape) <= g.SMALL:
                return g.constant(value.read(), value.dtype)
            case g.Weight():
                return g.stored(value)
            case Body():
                return Subgraph(value, self)
        return value

    def _retrace(self, body: Body, asker: Node, name: str, given: Mapping[str, Any]) -> Any:
        """A value of the body, with others replaced."""
        kept = (n for n in body.nodes if n is not asker and given.keys().isdisjoint(n.outputs))
        scope = replace(self, values=self.values.new_child(dict(given)))
        return scope.run(replace(body, nodes=list(kept)), [name])[0]

    def _trace(self, node: Node, body: Body) -> Sequence[Any]:
        inputs = list(map(self._value, node.inputs))
        attributes = {
            name: self.attributes[value.name]
            if isinstance(value, Reference)
            else self._traced(value)
            for name, value in node.attributes.items()
            if not isinstance(value, Reference) or value.name in self.attributes
        }
        if function := self.model.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, inputs, attributes)
        operator = registry.find(node, self.opsets)
        inputs = operator.checked_inputs(node, inputs)
        context = {
            "opset": self.opsets[node.domain],
            "outputs": len(node.outputs),
            "retrace": partial(self._retrace, body, node),
        }
        keywords = {**operator.defaults, **attributes}
        if operator.keywords is not None:
            keywords = {
                name: value
                for name, value in (keywords | context).items()
                if name in operator.keywords
            }
        given = [x.type if isinstance(x, Tensor) else x for x in inputs]  # before its guards
        try:
            _check_types(operator, inputs)
            check_attribute_types(node, self.opsets[node.domain], operator.function, attributes)
            result = operator.function(*inputs, **keywords)
            outputs = result if isinstance(result, tuple | list) else [result]
            return [_checked(x) if isinstance(x, Tensor) else x for x in outputs]
        except BeyondLimit as failure:
            raise error(Fail, f"{node.label}: {failure}") from None
        except NotImplementedError as failure:
            raise error(errors.NotImplemented, f"{node.label}: {failure}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError, Undecidable) as failure:
            kind = InvalidArgument if g.current().facts.hints else InvalidGraph
            raise error(kind, f"{node.label}: {failure}{_listed(given)}") from failure

    def _call(
        self, function: LocalFunction, inputs: list[Any], attributes: dict[str, Any]
    ) -> list[Any]:
        names = [port.name for port in function.body.inputs]
        values = ChainMap(dict.fromkeys(names) | dict(zip(names, inputs)))
        attributes = {
            name: self._traced(value) for name, value in function.defaults.items()
        } | attributes
        scope = _Scope(
            self.model, self.budget, self.model.opsets | function.opsets, values, attributes
        )
        return scope.run(function.body, [port.name for port in function.body.outputs])


def _listed(inputs: Sequence[Any]) -> str:
    """What a node was given, for its error. A length that only a run can tell is a question mark."""

    def show(x: Any) -> str:
        if isinstance(x, g.Type):
            return f"{x.dtype}{show_shape(tuple(map(g.current().facts.hint, x.shape)))}"
        return str(x.description) if isinstance(x, Container) else "none"

    shown = ", ".join(map(show, inputs[:_MOST_LISTED])) + ", ..." * (len(inputs) > _MOST_LISTED)
    return f" (its inputs are {shown})" if inputs else ""


def _checked(x: Tensor) -> Tensor:
    check_extent(x.shape)
    return with_simple_shape(x)


def _needed(body: Body, results: Sequence[str]) -> list[tuple[int, Node]]:
    wanted, nodes = set(results), []
    for number, node in reversed(list(enumerate(body.nodes))):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.reads)
            nodes.append((number, node))
    return nodes[::-1]


def _check_types(operator: registry.Operator, inputs: Sequence[Any]) -> None:
    for position, x in enumerate(inputs if operator.input_types else ()):
        allowed = operator.input_types[min(position, len(operator.input_types) - 1)]
        if isinstance(x, Container):
            if not any(kind.startswith(x.prefixes) for kind in allowed):
                raise TypeError(f"input {position} cannot be {x.description}")
        elif (
            isinstance(x, Tensor)
            and x.dtype in CODES
            and (name := f"tensor({type_name(x.dtype)})") not in allowed
            and f"optional({name})" not in allowed
        ):
            raise TypeError(f"input {position} cannot be of type {x.dtype}")


def trace_model(
    model: Model,
    inputs: Sequence[Port],
    outputs: Sequence[str],
    facts: g.Facts,
    feeds: Mapping[str, Any] | None = None,
) -> Function:
    """Guesses follow the feeds and hints of a run, if there has been one.

    If an operator needs a value that they do not give, the function stops there and fails a
    guard, so that running it finds the value out. So it does at an error that a guess may have caused.
    """
    budget = _Budget(max(limits.MOST_RETRACES * expanded_size(model), limits.MOST_RETRACED_NODES))
    with g.Graph(facts).tracing() as graph:
        values: dict[str, Any] = {
            port.name: Absent(port.present) for port in model.body.inputs if port.is_optional
        }
        for number, port in enumerate(inputs):
            values[port.name] = _parameter(number, port.present, (feeds or {}).get(port.name))
        _declare_shapes(inputs, graph.parameters)
        try:
            scope = _Scope(model, budget, model.opsets, ChainMap(values), {})
            results = scope.run(model.body, outputs)
            _check_results(model.body.outputs, dict(zip(outputs, results)))
            copied = any(port.present.is_sequence for port in inputs)
            return graph.finish(
                x if isinstance(x, Tensor) else as_object(x, copied=copied) for x in results
            )
        except (g.ValueNeeded, InvalidGraph, InvalidArgument) as failure:
            if feeds is None or not (isinstance(failure, g.ValueNeeded) or facts.guessed_blindly):
                raise
            return g.stop_at(failure)


def _check_results(ports: Sequence[Port], results: Mapping[str, Any]) -> None:
    for port in ports:
        if port.name in results and port.is_tensor:
            x = results[port.name]
            if not isinstance(x, Tensor) or x.dtype is OBJECT:
                raise error(
                    InvalidGraph, f"output {port.name!r} is declared as a tensor, but is none"
                )


def _parameter(number: int, port: Port, feed: Any) -> Tensor | Container:
    graph = g.current()
    if port.dtype is None:
        raise error(
            errors.NotImplemented, f"input {port.name!r} has the unsupported type {port.type}"
        )
    if not port.is_tensor:
        handle, rank = graph.parameter(OBJECT, []), None if port.shape is None else len(port.shape)
        if not port.is_sequence:
            graph.facts.map_values[handle] = port.dtype
            return handle
        return Boxed(port.dtype, handle, feed[0].ndim if feed else rank)
    if feed is None and port.shape is None:
        raise g.ValueNeeded
    rank = len(port.shape or ()) if feed is None else feed.ndim
    check_limit(rank, limits.MOST_AXES, f"the rank of input {port.name!r}")
    lengths = [graph.facts.new_symbol(f"input{number}") for _ in range(rank)]
    parameter = graph.parameter(port.dtype, lengths)
    if feed is not None:
        graph.facts.fed[parameter] = feed
        graph.facts.hints.update(zip((length.atom for length in lengths), feed.shape))
    return parameter


def _declare_shapes(ports: Sequence[Port], parameters: Sequence[Tensor]) -> None:
    """A declared length is required. Lengths of one name are only assumed to be equal."""
    named: dict[str, Size] = {}
    for port, parameter in zip(ports, parameters):
        g.current().origin, shape = f"input {port.name!r}", parameter.shape
        for length, declared in zip(shape, port.shape or ()):
            if isinstance(declared, int):
                check_limit(declared, limits.MOST_ELEMENTS, f"a length of input {port.name!r}")
                g.require(
                    equal(length, declared),
                    "its shape is {}, but the model expects {}",
                    shape,
                    port.shape,
                )
            elif declared is not None and declared.isidentifier():
                g.assume(equal(length, named.setdefault(declared, length)))
