"""Derivatives of branches and loops. A body is run again, so only a loop's states are kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import TypeAlias

import onnxjit.graph as g
from onnxjit.graph import Function, Tensor
from onnxjit.graph.derivatives.variables import separated

Pull: TypeAlias = Callable[[Sequence[tuple[Tensor, Tensor]], Sequence[Tensor]], list[Tensor]]


def backward(
    t: Tensor, seeds: Mapping[int, Tensor], wanted: Sequence[bool], pull: Pull
) -> Sequence[Tensor | None]:
    """`seeds` has gradients by the position of the result, and `pull` differentiates a body."""
    if isinstance(t.op, g.If):
        sides = (partial(_side, t, side, seeds, wanted, pull) for side in range(2))
        found = iter(g.branch(t.inputs[0], *sides))
    elif isinstance(t.op, g.Loop):
        found = iter(_loop(t, seeds, wanted, pull))
    else:
        raise NotImplementedError("text and containers have no derivative")
    return [next(found) if w else None for w in wanted]


def _replay(body: Function, arguments: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """A copy of each of the body's tensors, in the current graph."""
    graph, effects = g.current(), set(body.effects)
    copies = dict(zip(body.parameters, map(graph.adopt, arguments)))
    for t in body.tensors:
        if t not in copies:
            make = graph.effect if t in effects else graph.apply
            copies[t] = make(t.op, *(copies[x] for x in t.inputs))
    return copies


def _seeded(result: Tensor, d: Tensor) -> tuple[Tensor, Tensor]:
    """Outside the body, the same lengths may go by other symbols."""
    return result, g.window_of(d, [0] * d.rank, result.shape)


def _side(
    t: Tensor, side: int, seeds: Mapping[int, Tensor], wanted: Sequence[bool], pull: Pull
) -> list[Tensor]:
    assert isinstance(t.op, g.If)
    body, inputs = t.op.bodies[side], separated(t.inputs, wanted)
    copies = _replay(body, t.op.captures(inputs[1:])[side])
    pairs = [_seeded(copies[y], seeds[n]) for n, y in enumerate(body.results) if n in seeds]
    return pull(pairs, list(compress(inputs, wanted)))


def _row_of_the_step(body: Function, table: Tensor) -> Tensor | None:
    """The table's row at the step's number, if the body reads no more of it than that."""
    readers = [t for t in body.tensors if table in t.inputs]
    match readers:
        case [Tensor(g.Gather(follows), (_, index)) as row] if table not in body.results:
            whole = follows == (None, *range(row.rank)) and row.shape == table.shape[1:]
            return row if whole and g.ViewChain.of(index).base is body.parameters[0] else None
    return None


def _loop(
    t: Tensor, seeds: Mapping[int, Tensor], wanted: Sequence[bool], pull: Pull
) -> list[Tensor]:
    op = t.op
    assert isinstance(op, g.Loop)
    if op.varying or len(op.bodies) > 1:
        raise NotImplementedError("a loop whose shapes change has no derivative")
    [body], count, (trips, start, *operands) = op.bodies, op.carried, t.inputs
    first, captures, parameters = operands[:count], operands[count:], body.parameters[1:]
    if not body.results:  # every step stops the run
        return [seeds.get(n, _zeros(x)) for n, x in enumerate(operands) if wanted[2 + n]]

    def forwards(step: Tensor, *state: Tensor) -> list[Tensor]:
        copies = _replay(body, [step, *state, *captures])
        return [*(copies[x] for x in body.results[: 1 + count]), step, *state]

    numbers, *history = g.loop(trips, start, first, forwards)[count:]
    [steps] = numbers.shape
    varied = [x.dtype.is_float if n < count else wanted[2 + n] for n, x in enumerate(operands)]
    outer = [n for n in range(count, len(operands)) if varied[n]]
    # The gradients of rows are stacked. Adding each to the whole table would take quadratic time.
    rows = {n: row for n in outer if (row := _row_of_the_step(body, parameters[n])) is not None}
    carried = [n for n in range(len(operands)) if varied[n] and n not in rows]

    def backwards(done: Tensor, *sums: Tensor) -> list[Tensor]:
        step, later = g.sizes(steps) - 1 - done, dict(zip(carried, sums))
        given = [*(g.take(x, step, 0) for x in history), *map(g.current().adopt, captures)]
        inputs = separated(given, varied)
        copies = _replay(body, [step, *inputs])
        ends = {n: d for n, d in later.items() if n < count}
        ends |= {n: g.take(d, step, 0) for n, d in seeds.items() if n >= count}
        found = pull(
            [_seeded(copies[body.results[1 + n]], d) for n, d in ends.items()],
            [*(inputs[n] for n in carried), *(copies[row] for row in rows.values())],
        )
        totals = (d if n < count else later[n] + d for n, d in zip(carried, found))
        return [g.constant(True), *totals, *found[len(carried) :]]

    last = [seeds[n] if n < count and n in seeds else _zeros(operands[n]) for n in carried]
    results = g.loop(g.sizes(steps), g.constant(True), last, backwards, steps=steps)
    parts = dict(zip([*carried, *rows], results))
    for n in rows:
        others = [0] * (parts[n].rank - 1)
        parts[n] = g.pad(parts[n][::-1], [0, *others], [operands[n].shape[0] - steps, *others])
    return [parts[n] for n in range(len(operands)) if wanted[2 + n]]


def _zeros(x: Tensor) -> Tensor:
    return g.full(x.shape, 0, x.dtype)
