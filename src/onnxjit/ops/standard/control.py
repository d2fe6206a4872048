"""If, Loop and Scan. Whatever passes in or out of a body is taken apart into tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT64
from onnxjit.core.errors import InvalidArgument, InvalidGraph
from onnxjit.core.sizes import Size
from onnxjit.graph import Tensor
from onnxjit.ops.containers import (
    Absent,
    Boxed,
    Items,
    TensorSequence,
    Value,
    as_object,
    from_object,
)
from onnxjit.ops.registry import operator
from onnxjit.ops.tracing import Subgraph


class _Unlike(Exception):
    """The values at these positions take several forms, so they must pass as Python objects."""

    def __init__(self, positions: set[int]) -> None:
        self.positions = positions


def _parts(value: Value) -> Sequence[Tensor]:
    if isinstance(value, Items):
        return value.tensors
    if isinstance(value, TensorSequence):
        return [value.boxed().handle]
    return [] if isinstance(value, Absent) else [value]


def _assembled(like: Value, parts: Iterator[Tensor]) -> Value:
    if isinstance(like, Items):
        return replace(like, tensors=tuple(next(parts) for _ in like.tensors))
    if isinstance(like, TensorSequence):
        return Boxed(like.dtype, next(parts), like.rank if isinstance(like, Boxed) else None)
    return like if isinstance(like, Absent) else next(parts)


def _form(value: Value, *, ranks: bool) -> Hashable:
    if isinstance(value, Items):
        return tuple(x.rank for x in value.tensors)
    if isinstance(value, Tensor):
        return value.rank if ranks else Tensor
    return Absent if isinstance(value, Absent) else TensorSequence


class _Passage:
    """Carries values across the edge of a body. It sees every version of them that is traced."""

    def __init__(self, *, ranks: bool) -> None:
        self.ranks = ranks
        """Whether a tensor with several ranks is boxed too."""
        self.boxed: set[int] = set()
        self.optional: set[int] = set()
        self.likes: dict[int, Value] = {}
        self.count = 0

    def pack(self, values: Sequence[Value]) -> list[Tensor]:
        if self.likes and len(values) != self.count:
            raise TypeError(f"a body gives {len(values)} values where {self.count} are needed")
        self.count, unlike = len(values), set()
        for position, value in enumerate(values):
            like = self.likes.setdefault(position, value)
            if _form(like, ranks=self.ranks) != _form(value, ranks=self.ranks):
                unlike.add(position)
            if isinstance(value, Absent):
                self.optional.add(position)
            else:
                self.likes[position] = value
        if not unlike <= self.boxed:
            raise _Unlike(unlike)
        return [
            part
            for position, value in enumerate(values)
            for part in ([_boxed(value)] if position in self.boxed else _parts(value))
        ]

    def unpack(self, tensors: Sequence[Tensor]) -> list[Value]:
        """Tensors beyond the values are returned after them."""
        parts = iter(tensors)
        values = [
            from_object(next(parts), like, optional=position in self.optional)
            if position in self.boxed
            else _assembled(like, parts)
            for position, like in self.likes.items()
        ]
        return [*values, *parts]

    def settle(self, trace: Callable[[], Sequence[Tensor]]) -> list[Value]:
        while True:
            try:
                return self.unpack(trace())
            except _Unlike as unlike:
                self.boxed |= unlike.positions


def _boxed(value: Value) -> Tensor:
    return value.boxed().handle if isinstance(value, TensorSequence) else as_object(value)


@operator("If")
def if_(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> Sequence[Value]:
    if g.is_decided(condition):
        return then_branch() if g.decide(condition) else else_branch()
    passage = _Passage(ranks=False)
    sides = lambda: passage.pack(then_branch()), lambda: passage.pack(else_branch())
    return passage.settle(partial(g.branch, condition, *sides))


def run_loop(
    trips: Tensor, start: Tensor, state: Sequence[Value], body: Callable[..., Sequence[Any]]
) -> list[Value]:
    """`g.loop`, for a state that may hold containers or change its rank."""
    passage = _Passage(ranks=True)

    def step(number: Tensor, *parts: Tensor) -> list[Tensor]:
        going, *results = body(number, *passage.unpack(parts))
        return [going, *passage.pack(results[: len(state)]), *results[len(state) :]]

    return passage.settle(lambda: g.loop(trips, start, passage.pack(state), step))


@operator("Loop")
def loop(
    trips: Tensor | None = None, start: Tensor | None = None, *state: Value, body: Subgraph
) -> Sequence[Value]:
    trips = g.sizes(2**63 - 1) if trips is None else g.reshape(trips, [])
    start = g.constant(True) if start is None else g.reshape(start, [])
    counter, flag = ([1] * len(port.shape or ()) for port in body.body.inputs[:2])

    def step(number: Tensor, *values: Value) -> list[Any]:
        return body(g.reshape(number, counter), g.reshape(g.constant(True), flag), *values)

    try:
        return run_loop(trips, start, state, step)
    except (g.ValueNeeded, InvalidGraph, InvalidArgument):
        if g.decide(start & (trips > 0)):
            raise
    # The body cannot be traced, but it never runs.
    items = body.body.outputs[1 + len(state) :]
    shapes = ([n if isinstance(n, int) else 0 for n in port.shape or ()] for port in items)
    return [*state, *(g.full([0, *s], 0, p.dtype or FLOAT32) for p, s in zip(items, shapes))]


def _oriented(x: Tensor, backwards: int) -> Tensor:
    return g.slice_axis(x, 0, step=-1) if backwards else x


def _each(values: Sequence[int] | None, count: int, name: str) -> Sequence[int]:
    if values is not None and len(values) != count:
        raise ValueError(f"{name} has {len(values)} entries, not {count}")
    return values or [0] * count


def _length(tensors: Sequence[Tensor], axis: int) -> Size:
    """Of an axis that they all share."""
    first, message = tensors[0], "the scanned inputs {} and {} differ in length"
    for x in tensors:
        g.same_size(first.shape[axis], x.shape[axis], message, first.shape, x.shape)
    return first.shape[axis]


def _scan(
    body: Callable[..., Sequence[Tensor]],
    state: Sequence[Tensor],
    scanned: Sequence[Tensor],
    directions: Sequence[int],
) -> list[Tensor]:
    length = _length(scanned, 0)

    def step(number: Tensor, *values: Tensor) -> list[Tensor]:
        items = (g.take(x, ~number if back else number, 0) for x, back in zip(scanned, directions))
        return [g.constant(True), *body(*values, *items)]

    return g.loop(g.sizes(length), g.constant(True), state, step, steps=length)


def _state_count(inputs: Sequence[Tensor], scanned: int) -> int:
    if not 1 <= scanned <= len(inputs):
        raise ValueError(f"cannot scan {scanned} of {len(inputs)} inputs")
    return len(inputs) - scanned


@operator("Scan", since=9)
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
) -> Sequence[Tensor]:
    count = _state_count(inputs, num_scan_inputs)
    axes = _each(scan_input_axes, num_scan_inputs, "scan_input_axes")
    directions = _each(scan_input_directions, num_scan_inputs, "scan_input_directions")
    scanned = [g.move_axis(x, axis, 0) for x, axis in zip(inputs[count:], axes)]
    results = _scan(body, inputs[:count], scanned, directions)
    stacks = results[count:]
    axes = _each(scan_output_axes, len(stacks), "scan_output_axes")
    directions = _each(scan_output_directions, len(stacks), "scan_output_directions")
    stacks = [g.move_axis(_oriented(x, back), 0, a) for x, back, a in zip(stacks, directions, axes)]
    return [*results[:count], *stacks]


@operator("Scan", since=8)
def scan_batches(
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
) -> Sequence[Tensor]:
    """Every input has a batch axis first, and each entry along it has a scan of its own."""
    count = _state_count(inputs, num_scan_inputs)
    backwards, longest = (
        _each(directions, num_scan_inputs, "directions"),
        _length(inputs[count:], 1),
    )

    def entry(*values: Tensor) -> list[Tensor]:
        length = longest if lengths is None else g.length_of(values[-1])
        g.require(length <= longest, "a sequence of {} cannot have the length {}", longest, length)
        scanned = [
            g.window_of(x, [0] * x.rank, [length, *x.shape[1:]])
            for x in values[count : len(inputs)]
        ]
        results = _scan(body, values[:count], scanned, backwards)
        return results[:count] + [
            g.pad(x, [0] * x.rank, g.replaced([0] * x.rank, 0, longest - length))
            for x in results[count:]
        ]

    batches = inputs if lengths is None else [*inputs, g.cast(lengths, INT64)]
    return _scan(entry, [], batches, [0] * len(batches))
