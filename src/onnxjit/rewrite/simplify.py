"""Local identities. None changes how a result is rounded, beyond what powers are allowed."""

from __future__ import annotations

from dataclasses import replace

import onnxjit.graph as g
from onnxjit.core.layout import Window, matching_axes
from onnxjit.core.sizes import provably
from onnxjit.graph import (
    Broadcast,
    Cast,
    Concat,
    Convolution,
    Map,
    Pad,
    Reshape,
    Slice,
    Tensor,
    Transpose,
)
from onnxjit.rewrite.engine import Rules

RULES = Rules()
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "power": 1, "or": 0, "xor": 0}


@RULES.on(Reshape, Broadcast)
def merge_repeated_view(t: Tensor) -> Tensor | None:
    [x] = t.inputs
    if x.shape == t.shape:
        return x
    return g.apply(t.op, *x.inputs) if type(x.op) is type(t.op) else None


@RULES.on(Transpose)
def merge_transposes(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(Transpose(outer), (Tensor(Transpose(inner), (x,)),)):
            return g.transpose(x, [inner[axis] for axis in outer])
        case Tensor(Transpose(order), (x,)):
            moved = [axis for axis in order if x.shape[axis] != 1]
            if moved == sorted(moved):
                return g.apply(Reshape(t.shape), x)
    return None


@RULES.on(Transpose)
def transpose_before_merging_axes(t: Tensor) -> Tensor | None:
    """So that the reshapes that exporters put round a transpose meet and cancel."""
    match t:
        case Tensor(Transpose(order), (Tensor(Reshape(merged), (x,)),)):
            runs = matching_axes(x.shape, merged)
            if all(len(news) == 1 for _, news in runs) and any(len(olds) > 1 for olds, _ in runs):
                parts = {news[0]: olds for olds, news in runs}
                moved = [old for axis in order for old in parts.get(axis, [])]
                ones = [axis for axis in range(x.rank) if axis not in moved]
                return g.apply(Reshape(t.shape), g.transpose(x, ones + moved))
    return None


@RULES.on(Slice)
def simplify_slice(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(Slice(starts, steps, shape), (x,)) if shape == x.shape:
            return (
                x
                if all(start == 0 for start in starts) and all(step == 1 for step in steps)
                else None
            )
        case Tensor(Slice(starts, steps, shape), (Tensor(Slice() as inner, (x,)),)):
            combined = (a * b for a, b in zip(steps, inner.steps))
            return g.window_of(x, inner.source(starts, x.shape), shape, combined)
        case Tensor(Slice(starts, steps, shape), (Tensor(Concat(axis) as join, pieces),)) if (
            steps[axis] == 1
        ):
            for piece, first in zip(pieces, join.starts(pieces)):
                start = starts[axis] - first
                if provably(start >= 0) and provably(start + shape[axis] <= piece.shape[axis]):
                    return g.window_of(piece, g.replaced(starts, axis, start), shape, steps)
    return None


@RULES.on(Map, Cast)
def compute_before_broadcasting(t: Tensor) -> Tensor | None:
    if not any(isinstance(x.op, Broadcast) for x in t.inputs) or t.op == Map("copy"):
        return None
    operands = (x.inputs[0] if isinstance(x.op, Broadcast) else x for x in t.inputs)
    return g.apply(Broadcast(t.shape), g.apply(t.op, *operands))


@RULES.on(Map)
def simplify_arithmetic(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(Map("where"), (test, then, otherwise)) if (
            test.is_constant and test.scalar is not None
        ):
            result = then if test.scalar else otherwise
        case Tensor(Map(function), (x, y)) if y.is_constant and y.scalar is not None:
            if _NEUTRAL.get(function) == y.scalar or (function == "and" and y.scalar is True):
                result = x
            elif function == "power" and y.scalar in (2, 3, 4):
                result = (
                    x * x * x if y.scalar == 3 else x * x if y.scalar == 2 else (x * x) * (x * x)
                )
            elif function == "power" and x.dtype.is_float and y.scalar in (-1, 0.5, -0.5):
                root = g.where(x.equals(x.dtype.lowest), x.dtype.highest, abs(g.sqrt(x)))
                result = 1 / x if y.scalar == -1 else root if y.scalar == 0.5 else 1 / root
            else:
                return None
        case _:
            return None
    return g.apply(Broadcast(t.shape), result)


@RULES.on(Cast)
def stay_wide(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(Cast(dtype, "arithmetic"), (Tensor(Cast(_, "arithmetic"), (x,)),)):
            return x if x.dtype is dtype and dtype.is_float else None
    return None


@RULES.on(g.View)
def narrow_after_moving(t: Tensor) -> Tensor | None:
    """It brings a narrowing next to the widening that cancels it."""
    match t.inputs:
        case (Tensor(Cast(dtype, "arithmetic") as narrowing, (x,)),) if (
            dtype.arithmetic is not dtype
        ):
            return g.apply(narrowing, g.apply(t.op, x))
    return None


@RULES.on(Convolution)
def pad_within_convolution(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(Convolution(windows, groups), (Tensor(Pad(before, after), (x, fill)), filters)):
            spatial = all(amounts[0] == amounts[-1] == 0 for amounts in (before, after))
            if (
                fill.scalar == 0
                and spatial
                and all(provably(amount >= 0) for amount in before + after)
            ):
                triples = zip(windows, before[1:], after[1:])
                wider = (replace(w, before=w.before + b, after=w.after + a) for w, b, a in triples)
                return g.apply(Convolution(tuple(wider), groups), x, filters)
    return None


@RULES.on(Slice, Transpose)
def broadcast_last(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(op, (Tensor(Broadcast(), (x,)),)) if 0 not in t.shape:
            x = g.apply(Reshape((1,) * (t.rank - x.rank) + x.shape), x)
            if isinstance(op, Slice):
                kept = [
                    (0, 1, 1) if size == 1 else axis
                    for size, *axis in zip(x.shape, op.starts, op.steps, op.shape)
                ]
                op = Slice(*zip(*kept))
            return g.apply(Broadcast(t.shape), g.apply(op, x))
    return None


@RULES.on(g.WindowReduce)
def reduce_lone_windows(t: Tensor) -> Tensor | None:
    """Exporters write global pooling as one window, which may be far larger than the image."""
    assert isinstance(t.op, g.WindowReduce)
    x, windows = t.inputs[0], list(t.op.windows)
    lone = [
        axis
        for axis, w in enumerate(windows)
        if w.size > 1
        and (t.shape[axis], w.dilation) == (1, 1)
        and provably(w.before >= 0)
        and provably(w.size - w.before >= x.shape[axis])
    ]
    if not lone:
        return None
    rest = tuple(Window() if axis in lone else window for axis, window in enumerate(windows))
    reduced = g.reduce(x, t.op.combiner, lone)
    return (
        reduced
        if set(rest) == {Window()}
        else g.apply(g.WindowReduce(t.op.combiner, rest), reduced)
    )
