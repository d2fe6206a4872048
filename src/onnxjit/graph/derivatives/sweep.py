"""Goes from results back to variables, adding up what each tensor's readers hand it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import onnxjit.graph as g
from onnxjit.core.sizes import Shape, product
from onnxjit.graph import Map, Reduce, Tensor
from onnxjit.graph.derivatives import control, rules
from onnxjit.graph.derivatives.variables import independent, separated


def gradients(y: Tensor, variables: Sequence[Tensor], seed: Tensor | None = None) -> list[Tensor]:
    """Of the sum of `y`'s elements, weighted by `seed`, with respect to each variable."""
    return pull_back([(y, g.full(y.shape, 1, y.dtype) if seed is None else seed)], variables)


def pull_back(seeds: Sequence[tuple[Tensor, Tensor]], variables: Sequence[Tensor]) -> list[Tensor]:
    """The same for the total of several results, each with its seed."""
    graph, leaves = g.current(), set(variables)
    tensors, affected = g.ancestry((y for y, _ in seeds), leaves.__contains__), set(leaves)
    for t in tensors:
        carries = t.dtype.kind in ("float", "handle") or isinstance(t.op, g.Compound)
        if carries and not affected.isdisjoint(t.inputs):
            affected.add(t)
    totals: dict[Tensor, Tensor] = {}
    picked: dict[Tensor, dict[int, Tensor]] = defaultdict(dict)
    again, origin = (
        _recomputed([t for t in tensors if t in affected and t not in leaves]),
        graph.origin,
    )

    def add(parts: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        for x, part in parts:
            if part is not None and x in affected:
                part = _summed_to(part, x.shape)
                totals[x] = totals[x] + part if x in totals else part

    add(seeds)
    for t in reversed(tensors):
        if t in leaves or not (t in totals or t in picked):
            continue
        graph.origin, wanted = t.origin, [x in affected for x in t.inputs]
        if isinstance(t.op, g.Pick):
            picked[t.inputs[0]][t.op.position] = totals[t]
        elif isinstance(t.op, g.Compound):
            add(zip(t.inputs, control.backward(t, picked[t], wanted, pull_back)))
        elif spread := _spread_about_mean(t):
            x, mean = spread  # the deviations sum to zero, so nothing passes through the mean
            add([(x, (mean - x) * (-2 * totals[t]))])
        else:
            inputs = [again.get(x, x) for x in t.inputs]
            parts = rules.backward(again.get(t, t), totals[t], inputs, wanted)
            if parts is None:
                inputs = separated(t.inputs, wanted)
                simpler = rules.in_simpler_terms(t.op, *inputs)
                found = iter(
                    gradients(simpler, [x for x, w in zip(inputs, wanted) if w], totals[t])
                )
                parts = [next(found) if w else None for w in wanted]
            add(zip(t.inputs, parts))
    graph.origin = origin
    return [totals[x] if x in totals else g.full(x.shape, 0, x.dtype) for x in variables]


def _summed_to(d: Tensor, shape: Shape) -> Tensor:
    """Undoes a broadcast."""
    padded = (1,) * (d.rank - len(shape)) + shape
    return g.reshape(g.reduce(d, "add", [a for a, n in enumerate(padded) if n == 1]), shape)


def _spread_about_mean(t: Tensor) -> tuple[Tensor, Tensor] | None:
    """If `t` is the sum of squares of a tensor less its mean, those two."""
    match t:
        case Tensor(Reduce("add", axes), (Tensor(Map("multiply"), (first, second)),)) if (
            first is second and first.op == Map("subtract")
        ):
            x, mean = first.inputs
        case _:
            return None
    match _unshaped(mean):
        case Tensor(Map("divide"), (total, count)) if mean.shape == t.shape:
            total, count = _unshaped(total), _unshaped(count)
            count = count.inputs[0] if isinstance(count.op, g.Cast) else count
            if (total.op, total.inputs) == (t.op, (x,)) and count.scalar is not None:
                size = t.graph.facts.resolve(count.scalar)
                return (x, mean) if size == product(x.shape[a] for a in axes) else None
    return None


def _unshaped(x: Tensor) -> Tensor:
    return x.inputs[0] if isinstance(x.op, g.Reshape) else x


def _recomputed(tensors: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """Second copies of the steps inside an activation, which cost less to redo than to store."""
    roots: dict[Tensor, Tensor] = {}
    for t in tensors:
        sources = {roots.get(x, x) for x in t.inputs if x.scalar is None}
        if isinstance(t.op, Map) and len(sources) == 1:
            [roots[t]] = sources
    read = {x for t in roots for x in t.inputs}
    kept = {x for t in tensors if t not in roots for x in t.inputs}
    copies: dict[Tensor, Tensor] = {}
    for t in roots:
        if t in read and t not in kept:
            start = independent(roots[t], "again")
            copies[t] = g.apply(
                t.op, *(start if x is roots[t] else copies.get(x, x) for x in t.inputs)
            )
    return copies
