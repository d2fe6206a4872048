"""Sinks transposes towards the results, where they meet their inverses and cancel.

Convolutions work channels last, between two transposes. Once the second has sunk through the
operations that follow, a whole network runs channels last and only its ends are turned round.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import onnxjit.graph as g
from onnxjit.core.layout import inverse, matching_axes
from onnxjit.graph import Tensor, Transpose
from onnxjit.rewrite.engine import Rules

RULES = Rules()
T = TypeVar("T")


def _turning(x: Tensor) -> tuple[int, ...] | None:
    """The order of a transpose that takes its input's contiguous axis away from the end."""
    if not isinstance(x.op, Transpose) or x.is_constant:
        return None
    moved = [axis for axis in x.op.order if x.inputs[0].shape[axis] != 1]
    return x.op.order if moved and moved[-1] != max(moved) else None


def _permuted(items: Sequence[T], order: Sequence[int]) -> tuple[T, ...]:
    return tuple(items[axis] for axis in order)


def _turned_back(x: Tensor, order: Sequence[int]) -> Tensor:
    """An operand that broadcasts against a transposed tensor, made to suit the original."""
    if x.size == 1 and x.rank <= len(order):
        return g.reshape(x, [])
    return g.transpose(g.reshape(x, (1,) * (len(order) - x.rank) + x.shape), inverse(order))


@RULES.on(g.Map, g.Cast, g.Concat)
def sink_through_elementwise(t: Tensor) -> Tensor | None:
    large = [x for x in t.inputs if x.shape == t.shape or isinstance(t.op, g.Concat)]
    order = next(filter(None, map(_turning, large)), None)
    if order is None or t.op == g.Map("copy"):
        return None
    if isinstance(t.op, g.Concat):
        pieces = (g.transpose(x, inverse(order)) for x in t.inputs)
        return g.transpose(g.apply(g.Concat(order[t.op.axis]), *pieces), order)
    return g.transpose(g.apply(t.op, *(_turned_back(x, order) for x in t.inputs)), order)


@RULES.on(
    g.Slice,
    g.Pad,
    g.Reduce,
    g.WindowReduce,
    g.Accumulate,
    g.Softmax,
    g.LogSoftmax,
    g.Broadcast,
    g.Repeat,
)
def sink_through_axes(t: Tensor) -> Tensor | None:
    x, *others = t.inputs
    if (order := _turning(x)) is None or x.rank != t.rank:
        return None
    back = inverse(order)
    op: g.Op
    match t.op:
        case g.Slice(starts, steps, shape):
            op = g.Slice(*(_permuted(sizes, back) for sizes in (starts, steps, shape)))
        case g.Pad(before, after):
            op = g.Pad(_permuted(before, back), _permuted(after, back))
        case g.Broadcast(shape):
            op = g.Broadcast(_permuted(shape, back))
        case g.Reduce(combiner, axes):
            op = g.Reduce(combiner, tuple(sorted(order[axis] for axis in axes)))
        case g.WindowReduce(combiner, windows):
            op = g.WindowReduce(combiner, _permuted(windows, back))
        case g.Accumulate() | g.Softmax() | g.LogSoftmax() | g.Repeat():
            op = replace(t.op, axis=order[t.op.axis])
    return g.transpose(g.apply(op, *x.inputs, *others), order)


@RULES.on(g.Gather)
def sink_through_resampling(t: Tensor) -> Tensor | None:
    """For a gather that keeps the table's axes where they are, as resizing does."""
    assert isinstance(t.op, g.Gather)
    table, *indices = t.inputs
    in_place = table.rank == t.rank and all(f in (None, a) for a, f in enumerate(t.op.follows))
    if not in_place or (order := _turning(table)) is None:
        return None
    given = iter(indices)
    key = [
        _turned_back(next(given), order) if axis is None else order[axis] for axis in t.op.follows
    ]
    back = inverse(order)
    return g.transpose(
        g.gather(table.inputs[0], _permuted(key, back), _permuted(t.shape, back)), order
    )


@RULES.on(g.Reshape)
def sink_through_splitting_axes(t: Tensor) -> Tensor | None:
    [x] = t.inputs
    runs = matching_axes(x.shape, t.shape)
    if (order := _turning(x)) is None or any(len(olds) != 1 or not news for olds, news in runs):
        return None
    moved = [axis for olds, news in sorted(runs, key=lambda run: order[run[0][0]]) for axis in news]
    back = [axis for axis in range(t.rank) if axis not in moved] + moved
    return g.transpose(g.apply(g.Reshape(_permuted(t.shape, back)), *x.inputs), inverse(back))
