"""The derivative of each primitive that has one result."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL
from onnxjit.core.layout import inverse
from onnxjit.graph import Tensor
from onnxjit.graph.derivatives import windows
from onnxjit.graph.derivatives.variables import Independent
from onnxjit.graph.sliding import Sliding


def _bell(x: Tensor) -> Tensor:
    return g.exp(-(x * x)) / math.sqrt(math.pi)


def _to_the_chosen(d: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    """A tie is shared, except with a constant: a rectifier then needs only its result kept."""
    if b.is_constant:
        return [g.where(y.equals(b), 0, d), None]
    share = g.where(a.equals(b), 0.5 * d, d)
    return [g.where(x.equals(y), share, 0) for x in (a, b)]


_MAPS: dict[str, Callable[..., Sequence[Tensor | None]]] = {
    "add": lambda d, y, a, b: [d, d],
    "subtract": lambda d, y, a, b: [d, -d],
    "multiply": lambda d, y, a, b: [d * b, d * a],
    "divide": lambda d, y, a, b: [d / b, -d * y / b],
    "modulo": lambda d, y, a, b: [d, -d * g.rint((a - y) / b)],
    "remainder": lambda d, y, a, b: [d, -d * g.rint((a - y) / b)],
    "power": lambda d, y, a, b: [
        g.where(b.equals(0), 0, d * b * a ** (b - 1)),
        g.where(a.equals(0), 0, d * y * g.log(a)),
    ],
    "minimum": _to_the_chosen,
    "maximum": _to_the_chosen,
    "copy_sign": lambda d, y, a, b: [d * g.copy_sign(1, a) * g.copy_sign(1, b), None],
    "where": lambda d, y, test, a, b: [None, g.where(test, d, 0), g.where(test, 0, d)],
    "negate": lambda d, y, x: [-d],
    "abs": lambda d, y, x: [d * g.copy_sign(1, x)],
    "copy": lambda d, y, x: [d],
    "floor": lambda d, y, x: [None],
    "ceil": lambda d, y, x: [None],
    "round": lambda d, y, x: [None],
    "sqrt": lambda d, y, x: [0.5 * d / y],
    "exp": lambda d, y, x: [d * y],
    "expm1": lambda d, y, x: [d * g.exp(x)],
    "log": lambda d, y, x: [d / x],
    "log1p": lambda d, y, x: [d / (1 + x)],
    "sin": lambda d, y, x: [d * g.cos(x)],
    "cos": lambda d, y, x: [-d * g.sin(x)],
    "atan": lambda d, y, x: [d / (1 + x * x)],
    "tanh": lambda d, y, x: [d * (1 - y * y)],
    "sigmoid": lambda d, y, x: [d * y * (1 - y)],
    "erf": lambda d, y, x: [2 * d * _bell(x)],
    "normal_cdf": lambda d, y, x: [math.sqrt(0.5) * d * _bell(math.sqrt(0.5) * x)],
}
"""From the result's gradient `d`, the result `y` and the operands, the operands' gradients."""


def backward(
    y: Tensor, d: Tensor, inputs: Sequence[Tensor], wanted: Sequence[bool]
) -> Sequence[Tensor | None] | None:
    """The inputs' gradients, before broadcasts are undone. None means: go by `in_simpler_terms`."""
    x, *others = inputs
    match y.op:
        case g.Map(function) if function in _MAPS:
            return _MAPS[function](d, y, *inputs)
        case g.Cast(reason="arithmetic"):
            return [g.widen(d) if d.dtype.bits < x.dtype.bits else g.narrow(d, x.dtype)]
        case g.Cast(reason="value"):
            return [g.cast(d, x.dtype)]
        case Independent() | g.Broadcast():
            return [d]
        case g.Repeat(axis, count):
            runs = g.reshape(d, [*x.shape[: axis + 1], count, *x.shape[axis + 1 :]])
            return [g.reduce(runs, "add", [axis + 1], keep=False)]
        case g.Reshape():
            return [g.reshape(d, x.shape)]
        case g.Transpose(order):
            return [g.transpose(d, inverse(order))]
        case g.Slice(starts, steps) if set(steps) == {1}:
            ends = (whole - start - n for whole, start, n in zip(x.shape, starts, y.shape))
            return [g.apply(g.Pad(starts, tuple(ends)), d, g.constant(0, d.dtype))]
        case g.Slice(starts, steps):
            axes = enumerate(zip(starts, steps))
            key = [
                a if pair == (0, 1) else g.positions(y.shape, a) * pair[1] + pair[0]
                for a, pair in axes
            ]
            return [g.scatter(g.full(x.shape, 0, x.dtype), key, d)]
        case g.Pad(before, after):
            border = g.pad(g.full(x.shape, False, BOOL), before, after, True)
            return [g.pad(d, (-n for n in before), (-n for n in after)), g.where(border, d, 0)]
        case g.Concat(axis):
            return g.split(d, [piece.shape[axis] for piece in y.inputs], axis)
        case g.Gather(follows):
            return [g.scatter(g.full(x.shape, 0, x.dtype), _key(follows, others), d, "add")]
        case g.Scatter(follows, None | "add" as combiner):
            updates, key = others[0], _key(follows, others[1:])
            kept = d if combiner else g.scatter(d, key, g.full(updates.shape, 0, d.dtype))
            return [kept, g.gather(d, key, updates.shape)]
        case g.Scatter(follows, str(combiner)):
            return _scattered(y, d, _key(follows, others[1:]), combiner)
        case g.Reduce(combiner, axes):
            return [g.broadcast_to(d * _influence(x, y, combiner, axes), x.shape)]
        case g.Accumulate("add", axis):
            totals = g.accumulate(g.slice_axis(d, axis, step=-1), "add", axis)
            return [g.slice_axis(totals, axis, step=-1)]
        case g.Accumulate(combiner, axis):
            earlier = g.delay(y, axis, x.dtype.identity(combiner))
            if combiner == "multiply":
                return [_scanned_back(x, d, axis) * earlier]
            passed_on = y.equals(earlier)
            return [g.where(passed_on, 0, _scanned_back(g.cast(passed_on, x.dtype), d, axis))]
        case g.LinearScan():
            totals = _scanned_back(x, d, -1)
            return [totals * g.delay(y, -1, 0), totals]
        case g.Fourier(count):
            spectrum = g.pad(d, [0, 0, 0], [0, 0, x.shape[1] - count])
            bins = g.apply(g.Fourier(x.shape[1]), spectrum[1], spectrum[0], *others[1:])
            return [bins[1], bins[0]]  # the swaps conjugate the transform
        case g.Dot():
            [right] = others
            if right.rank > 2:
                return [d @ g.swap_last(right), g.swap_last(x) @ d]
            return [d @ g.swap_last(right), windows.outer_products(x, d)]
        case g.Convolution() as op:  # the guards of an unwanted part would keep it alive
            by_input = windows.convolved_back(op, x, others[0], d) if wanted[0] else None
            return [by_input, g.apply(windows.FilterGradient(op.windows, op.groups), x, d)]
        case g.WindowReduce() as op:
            return [windows.pooled_back(op, x, y, d)]
        case g.Trees() | g.SmallTrees():
            return [None]
        case g.Softmax(axis):
            return [y * (d - g.reduce(d * y, "add", [axis]))]
        case g.LogSoftmax(axis):
            return [d - g.exp(y) * g.reduce(d, "add", [axis])]
        case g.Normalize(epsilon, centre):
            deviations = x - g.mean(x, [-1]) if centre else x
            scale = 1 / g.sqrt(g.mean(deviations * deviations, [-1]) + epsilon)
            return [((d - g.mean(d, [-1]) if centre else d) - y * g.mean(d * y, [-1])) * scale]
    return None


def in_simpler_terms(op: g.Op, *inputs: Tensor) -> Tensor:
    match op:
        case g.Composite():
            return op.body(*inputs)
        case Sliding(shape=shape):
            return g.gather(inputs[0], op.key([g.positions(shape, a) for a in range(len(shape))]))
    raise NotImplementedError(f"there is no derivative for {type(op).__name__}")


def _key(follows: Sequence[int | None], indices: Sequence[Tensor]) -> list[Tensor | int]:
    given = iter(indices)
    return [next(given) if axis is None else axis for axis in follows]


def _influence(x: Tensor, y: Tensor, combiner: str, axes: Sequence[int]) -> Tensor | float:
    """How the reduction `y` changes with each element."""
    if combiner == "add":
        return 1
    if combiner != "multiply":
        chosen = g.cast(x.equals(y), x.dtype)
        return chosen / g.reduce(chosen, "add", axes)
    zeros, factors = g.cast(x.equals(0), x.dtype), g.where(x.equals(0), 1, x)
    others = g.reduce(factors, "multiply", axes) / factors
    return g.where(g.reduce(zeros, "add", axes) > zeros, 0, others)


def _scattered(y: Tensor, d: Tensor, key: Sequence[Tensor | int], combiner: str) -> list[Tensor]:
    """As `_influence`, where each element of the table is reduced with the updates that meet it."""
    table, updates = y.inputs[:2]

    def both(x: Tensor) -> tuple[Tensor, Tensor]:
        return x, g.gather(x, key, updates.shape)

    def combined(pair: Sequence[Tensor], combiner: str) -> Tensor:
        return g.scatter(pair[0], key, pair[1], combiner)

    if combiner != "multiply":
        chosen = [g.cast(x.equals(best), x.dtype) for x, best in zip((table, updates), both(y))]
        return [flag * share for flag, share in zip(chosen, both(d / combined(chosen, "add")))]
    zeros = [g.cast(x.equals(0), x.dtype) for x in (table, updates)]
    factors = [g.where(x.equals(0), 1, x) for x in (table, updates)]
    counts, products = both(combined(zeros, "add")), both(d * combined(factors, "multiply"))
    return [g.where(n > own, 0, p / x) for n, own, p, x in zip(counts, zeros, products, factors)]


def _scanned_back(factors: Tensor, terms: Tensor, axis: int) -> Tensor:
    """y[n] = factors[n + 1] * y[n + 1] + terms[n]."""
    factors, terms = (g.move_axis(x, axis, -1)[..., ::-1] for x in (factors, terms))
    totals = g.apply(g.LinearScan(), g.delay(factors, -1, 0), terms)
    return g.move_axis(totals[..., ::-1], -1, axis)
