"""Reverse-mode differentiation. Derivatives are ordinary tensors, so they have derivatives too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, Array
from onnxjit.core.layout import Window, inverse
from onnxjit.core.sizes import Index, Shape, product
from onnxjit.graph import Tensor


@dataclass(frozen=True)
class Independent(g.View):
    """Its input, as a variable of its own: it is never folded, nor merged with an equal tensor."""

    foldable = False
    name: str

    def infer(self, *inputs: Tensor) -> g.Type:
        return inputs[0].type

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0]

    def source(self, index: Index, input_shape: Shape) -> Index:
        return index


def _bell(x: Tensor) -> Tensor:
    return g.exp(-(x * x)) / math.sqrt(math.pi)


def _to_the_chosen(d: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    """A tie is shared."""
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


def gradients(y: Tensor, variables: Sequence[Tensor], seed: Tensor | None = None) -> list[Tensor]:
    """Of the sum of `y`'s elements, weighted by `seed`, with respect to each variable."""
    tensors, affected = g.ancestry([y], variables.__contains__), set(variables)
    for t in tensors:
        if (t.dtype.is_float or isinstance(t.op, g.Compound)) and not affected.isdisjoint(t.inputs):
            affected.add(t)
    totals = {y: g.full(y.shape, 1, y.dtype) if seed is None else seed}
    for t in reversed(tensors):
        if t in totals and t in affected and t not in variables:
            for x, part in zip(t.inputs, _backward(t, totals[t])):
                if part is not None and x in affected:
                    part = _summed_to(part, x.shape)
                    totals[x] = totals[x] + part if x in totals else part
    return [totals[x] if x in totals else g.full(x.shape, 0, x.dtype) for x in variables]


def independent(x: Tensor, name: str) -> Tensor:
    return g.apply(Independent(name), x)


def _summed_to(d: Tensor, shape: Shape) -> Tensor:
    """Undoes a broadcast."""
    padded = (1,) * (d.rank - len(shape)) + shape
    return g.reshape(g.reduce(d, "add", [a for a, n in enumerate(padded) if n == 1]), shape)


def _backward(y: Tensor, d: Tensor) -> Sequence[Tensor | None]:
    x, *others = y.inputs
    match y.op:
        case g.Map(function) if function in _MAPS:
            return _MAPS[function](d, y, *y.inputs)
        case g.Cast(reason="arithmetic"):
            return [g.widen(d) if d.dtype.bits < x.dtype.bits else g.narrow(d, x.dtype)]
        case g.Cast(reason="value"):
            return [g.cast(d, x.dtype)]
        case Independent() | g.Broadcast():
            return [d]
        case g.Reshape():
            return [g.reshape(d, x.shape)]
        case g.Transpose(order):
            return [g.transpose(d, inverse(order))]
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
        case g.Reduce(combiner, axes):
            return [g.broadcast_to(d * _influence(x, y, combiner, axes), x.shape)]
        case g.Accumulate("add", axis):
            totals = g.accumulate(g.slice_axis(d, axis, step=-1), "add", axis)
            return [g.slice_axis(totals, axis, step=-1)]
        case g.Dot():
            [right] = others
            left, rows = (g.as_matrix(t, -1) if right.rank == 2 else t for t in (x, d))
            return [d @ g.swap_last(right), g.swap_last(left) @ rows]
        case g.LogSoftmax(axis):
            return [d - g.exp(y) * g.reduce(d, "add", [axis])]
    variables = [independent(t, str(n)) if t.dtype.is_float else t for n, t in enumerate(y.inputs)]
    return gradients(_in_simpler_terms(y.op, *variables), variables, d)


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


def _in_simpler_terms(op: g.Op, *inputs: Tensor) -> Tensor:
    match op:
        case g.Composite():
            return op.body(*inputs)
        case g.WindowReduce(combiner, windows):
            [x] = inputs
            taps = _taps(x, windows, x.dtype.identity(combiner))
            return g.reduce(taps, combiner, range(x.rank, taps.rank), keep=False)
        case g.Convolution(windows, groups):
            x, filters = inputs
            taps = _taps(x, [Window(), *windows, Window()], 0)
            pixels, (depth, outputs) = taps.shape[: x.rank - 1], filters.shape[-2:]
            span = depth * product(window.size for window in windows)
            left = g.move_axis(g.reshape(taps, [product(pixels), groups, span]), 1, 0)
            right = g.transpose(
                g.reshape(filters, [-1, depth, groups, outputs // groups]), [2, 1, 0, 3]
            )
            result = left @ g.reshape(right, [groups, span, outputs // groups])
            return g.reshape(g.move_axis(result, 0, 1), [*pixels, outputs])
    raise NotImplementedError(f"there is no derivative for {type(op).__name__}")


def _taps(x: Tensor, windows: Sequence[Window], fill: float) -> Tensor:
    """The windows' elements, as [*windows, *taps]."""
    shape = [*(w.count(n) for w, n in zip(windows, x.shape)), *(w.size for w in windows)]
    key = [
        g.positions(shape, axis) * w.stride + g.positions(shape, x.rank + axis) * w.dilation
        for axis, w in enumerate(windows)
    ]
    padded = g.pad(x, (w.before for w in windows), (w.after for w in windows), fill)
    return g.gather(padded, key, shape)
