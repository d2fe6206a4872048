"""RNN, GRU and LSTM. The inputs of all steps are projected at once, before the loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import onnxjit.graph as g
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Size
from onnxjit.graph import Tensor
from onnxjit.graph.recurrence import GatedCell, MemoryCell, Pass, PlainCell
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator
from onnxjit.ops.standard import activations as known

Activation: TypeAlias = Callable[[Tensor], Tensor]
Product: TypeAlias = Callable[[int, Tensor], Tensor]
"""Multiplies by the weights of one direction."""

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "relu": (known.relu, {}),
    "tanh": (g.tanh, {}),
    "sigmoid": (g.sigmoid, {}),
    "affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1, "beta": 0}),
    "leakyrelu": (known.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (known.thresholded_relu, {"alpha": 1}),
    "scaledtanh": (lambda x, alpha, beta: alpha * g.tanh(beta * x), {"alpha": 1, "beta": 1}),
    "hardsigmoid": (known.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "elu": (known.elu, {"alpha": 1}),
    "softsign": (known.softsign, {}),
    "softplus": (known.softplus, {}),
}


def _check_shape(x: Tensor, shape: Sequence[Size], name: str) -> None:
    g.require_shape(x.shape, shape, f"{name} has the shape {{}}, but must have {{}}")


@dataclass
class Layer:
    """The attributes that all recurrent operators have."""

    direction: str = "forward"
    layout: int = 0
    hidden_size: int | None = None
    clip: float | None = None
    activations: Sequence[str] = ()
    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()
    output_sequence: int = 0

    @property
    def directions(self) -> int:
        choice("direction", self.direction, "forward", "reverse", "bidirectional")
        return 1 + (self.direction == "bidirectional")

    def functions(self, *usual: str) -> list[tuple[Activation, ...]]:
        """For each direction. Each activation takes the next alpha and beta, if it has any."""
        needed = len(usual) * self.directions
        names = [name.lower() for name in self.activations] or usual * self.directions
        if len(names) not in (needed, 2 * len(usual)):
            raise ValueError(f"it needs {needed} activations, not {len(names)}")
        given = {"alpha": iter(self.activation_alpha), "beta": iter(self.activation_beta)}
        result: list[Activation] = []
        for name in names:
            function, defaults = _ACTIVATIONS[choice("activation", name, *_ACTIVATIONS)]
            values = {key: next(given[key], default) for key, default in defaults.items()}
            result.append(partial(function, **values) if values else function)
        return [tuple(result[start : start + len(usual)]) for start in range(0, needed, len(usual))]

    def check_weights(self, x: Tensor, w: Tensor, r: Tensor, gates: int) -> Size:
        """Returns the hidden size."""
        g.require(
            x.rank == r.rank == 3, "X and R must have 3 axes, not {} and {}", x.shape, r.shape
        )
        hidden = r.shape[-1] if self.hidden_size is None else self.hidden_size
        _check_shape(w, (self.directions, gates * hidden, x.shape[-1]), "W")
        _check_shape(r, (self.directions, gates * hidden, hidden), "R")
        return hidden

    def biases(self, b: Tensor | None, like: Tensor, width: Size) -> tuple[Tensor, Tensor]:
        """Those of the input and those of the state."""
        b = g.full([self.directions, 2 * width], 0, like.dtype) if b is None else b
        _check_shape(b, (self.directions, 2 * width), "B")
        first, second = g.split(g.widen(b), [width, width], 1)
        return first, second

    def memory_cells(
        self, input_forget: int, p: Tensor | None, hidden: Size
    ) -> list[tuple[MemoryCell, list[Tensor]]]:
        """Each direction's cell and peepholes."""
        if p is not None:
            _check_shape(p, (self.directions, 3 * hidden), "P")
        return [
            (
                MemoryCell(self.clip, functions, bool(input_forget)),
                [] if p is None else g.split(g.widen(p[side]), [hidden] * 3, 0),
            )
            for side, functions in enumerate(self.functions("sigmoid", "tanh", "tanh"))
        ]

    def run(
        self,
        x: Tensor,
        project: Product,
        bias: Tensor,
        lengths: Tensor | None,
        initial: Sequence[Tensor | None],
        hidden: Size,
        run: Callable[[int, Pass], Sequence[Tensor]],
    ) -> list[Tensor]:
        """`run` is called for each direction, with its number."""
        dtype, x = x.dtype, self._by_time(g.widen(x))
        count, batch = x.shape[:2]
        shape, zero = (self.directions, batch, hidden), g.constant(0, x.dtype)
        state = [g.full(shape, zero, x.dtype) if s is None else self._by_time(s) for s in initial]
        for part in state:
            _check_shape(part, shape, "the initial state")
        if lengths is not None:
            _check_shape(lengths := g.cast(lengths, INT64), (batch,), "sequence_lens")
            valid = g.reduce((lengths >= 0) & (lengths <= count), "minimum", keep=False)
            g.check(valid, "sequence_lens must lie between 0 and {}", count)
        sides = []
        for side in range(self.directions):
            first, backwards = [g.widen(part[side]) for part in state], self.direction == "reverse"
            inputs = project(side, x) + bias[side]
            sides.append(run(side, Pass(inputs, first, lengths, backwards or side == 1)))
        outputs, *finals = zip(*sides)
        y, lasts = g.stack(outputs, 1), [g.stack(parts, 0) for parts in finals]
        if lengths is not None:
            lasts = [g.where(lengths[:, None] > 0, last, 0) for last in lasts]
        results = [g.move_axis(y, 2, 0) if self.layout else y, *map(self._by_time, lasts)]
        return [g.narrow(result, dtype) for result in results]

    def _by_time(self, x: Tensor) -> Tensor:
        return g.move_axis(x, 1, 0) if self.layout else x


def _matrix(weights: Tensor, side: int) -> Tensor:
    return g.widen(g.swap_last(weights[side]))


def _projection(w: Tensor) -> Product:
    return lambda side, x: x @ _matrix(w, side)


@operator("RNN")
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    layer = Layer(**attributes)
    hidden = layer.check_weights(x, w, r, 1)
    first, second = layer.biases(b, x, hidden)

    def run(side: int, steps: Pass) -> list[Tensor]:
        cell = PlainCell(layer.clip, layer.functions("tanh")[side])
        return steps.run_cell(cell, _matrix(r, side), [])

    return layer.run(x, _projection(w), first + second, lengths, [initial], hidden, run)


@operator("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    layer = Layer(**attributes)
    hidden = layer.check_weights(x, w, r, 3)
    first, second = layer.biases(b, x, 3 * hidden)
    gates, candidate = g.split(second, [2 * hidden, hidden], 1)

    def run(side: int, steps: Pass) -> list[Tensor]:
        cell = GatedCell(layer.clip, layer.functions("sigmoid", "tanh")[side])
        if linear_before_reset:
            return steps.run_cell(cell, _matrix(r, side), [candidate[side]])
        return steps.run_steps(partial(cell.step_reset_first, _matrix(r, side), candidate[side]))

    bias = first + g.pad(gates, [0, 0], [0, hidden])
    return layer.run(x, _projection(w), bias, lengths, [initial], hidden, run)


@operator("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    layer = Layer(**attributes)
    hidden = layer.check_weights(x, w, r, 4)
    first, second = layer.biases(b, x, 4 * hidden)
    cells = layer.memory_cells(input_forget, p, hidden)

    def run(side: int, steps: Pass) -> list[Tensor]:
        cell, peepholes = cells[side]
        return steps.run_cell(cell, _matrix(r, side), peepholes)

    state = [initial_h, initial_c]
    return layer.run(x, _projection(w), first + second, lengths, state, hidden, run)
