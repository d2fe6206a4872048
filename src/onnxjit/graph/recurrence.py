"""Recurrent cells, and running one over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from onnxjit.graph.arrays import move_axis, split, stack
from onnxjit.graph.composites import Composite
from onnxjit.graph.control import loop
from onnxjit.graph.indexing import take
from onnxjit.graph.ir import Tensor, Type, apply, static
from onnxjit.graph.maps import clip, sigmoid, tanh, where
from onnxjit.graph.movement import broadcast_to, concat, window_of
from onnxjit.graph.sources import constant, iota, sizes

SCALAR_NAMES: dict[Callable[..., Any], str] = {sigmoid: "sigmoid", tanh: "tanh"}
"""The activations that the kernel has."""
_RESIDENT_BYTES = 1 << 19  # larger weights are better shared out among threads in every step


@dataclass(frozen=True)
class Cell:
    gates: ClassVar[int]
    limit: float | None
    """On the magnitude of a gate's input."""
    functions: tuple[Callable[[Any], Any], ...]

    def update(
        self, sums: Sequence[Any], inputs: Sequence[Any], extras: Sequence[Any], *state: Any
    ) -> list[Any]:
        """The next state, output first, from each gate's product with the state and with the input.

        It works on tensors, and on a kernel's vectors.
        """
        raise NotImplementedError

    def step(
        self,
        multiply: Callable[[Tensor], Tensor],
        extras: Sequence[Tensor],
        x: Tensor,
        *state: Tensor,
    ) -> list[Tensor]:
        return self.update(self.by_gate(multiply(state[0])), self.by_gate(x), extras, *state)

    def by_gate(self, x: Tensor) -> list[Tensor]:
        return split(x, [x.shape[-1] // self.gates] * self.gates, -1)

    def gate(self, function: int, x: Any) -> Any:
        return self.functions[function](
            x if self.limit is None else clip(x, -self.limit, self.limit)
        )


@dataclass(frozen=True)
class PlainCell(Cell):
    gates = 1

    def update(
        self, sums: Sequence[Any], inputs: Sequence[Any], extras: Sequence[Any], *state: Any
    ) -> list[Any]:
        return [self.gate(0, sums[0] + inputs[0])]


@dataclass(frozen=True)
class GatedCell(Cell):
    """GRU. The extra operand is the bias of the candidate's product."""

    gates = 3

    def update(
        self, sums: Sequence[Any], inputs: Sequence[Any], extras: Sequence[Any], *state: Any
    ) -> list[Any]:
        candidate = self.gate(0, sums[1] + inputs[1]) * (sums[2] + extras[0]) + inputs[2]
        return self._blend(sums[0] + inputs[0], candidate, state[0])

    def step_reset_first(self, weights: Tensor, bias: Tensor, x: Tensor, h: Tensor) -> list[Tensor]:
        """The form that resets the state before it is multiplied, and so takes two products."""
        hidden, inputs = h.shape[-1], self.by_gate(x)
        first, second = split(weights, [2 * hidden, hidden], 1)
        keep, reset = split(h @ first, [hidden, hidden], 1)
        candidate = (self.gate(0, reset + inputs[1]) * h) @ second + bias + inputs[2]
        return self._blend(keep + inputs[0], candidate, h)

    def _blend(self, keep: Any, candidate: Any, h: Any) -> list[Any]:
        share = self.gate(0, keep)
        return [(1 - share) * self.gate(1, candidate) + share * h]


@dataclass(frozen=True)
class MemoryCell(Cell):
    """LSTM. The extra operands, if any, are the three peepholes."""

    gates = 4
    coupled: bool

    def update(
        self, sums: Sequence[Any], inputs: Sequence[Any], extras: Sequence[Any], *state: Any
    ) -> list[Any]:
        def gate(number: int, memory: Any) -> Any:
            x = sums[number] + inputs[number]
            return self.gate(0, x + extras[number] * memory if extras else x)

        admit = gate(0, state[1])
        keep = 1 - admit if self.coupled else gate(2, state[1])
        memory = keep * state[1] + admit * self.gate(1, sums[3] + inputs[3])
        return [gate(1, memory) * self.functions[2](memory), memory]


@dataclass(frozen=True)
class Recurrence(Composite):
    """Every state that a cell passes through, from the first: [part, time + 1, batch, hidden].

    Inputs: the projected inputs, the weights, the first state as [part, batch, hidden], whether
    each [time, batch] is in its sequence, then the cell's extra operands.
    """

    cell: Cell

    def infer(self, *inputs: Tensor) -> Type:
        parts, *rest = inputs[2].shape
        return Type(inputs[0].dtype, (parts, inputs[0].shape[0] + 1, *rest))

    def body(self, *inputs: Tensor) -> Tensor:
        x, weights, first, active, *extras = inputs
        step = partial(self.cell.step, lambda h: h @ weights, extras)
        state = [first[part] for part in range(static(first.shape[:1])[0])]
        stacks = _loop(step, x, state, active, len(state))[len(state) :]
        return concat([first[:, None], stack(stacks, 0)], 1)


def _loop(
    step: Callable[..., Sequence[Tensor]],
    inputs: Tensor,
    state: Sequence[Tensor],
    active: Tensor | None,
    stacked: int,
) -> list[Tensor]:
    """The last state, then its first few parts as they were after each step."""

    def body(time: Tensor, *old: Tensor) -> list[Tensor]:
        new = step(take(inputs, time, 0), *old)
        if active is not None:
            new = list(map(partial(where, take(active, time, 0)[:, None]), new, old))
        return [constant(True), *new, *new[:stacked]]

    return loop(sizes(inputs.shape[0]), constant(True), state, body, steps=inputs.shape[0])


@dataclass(frozen=True)
class Pass:
    """One direction of a layer. Its runs give the outputs of all steps, then the last state."""

    inputs: Tensor
    """Projected already: [time, batch, gates * hidden]."""
    state: Sequence[Tensor]
    lengths: Tensor | None
    """Beyond its length, an entry of the batch keeps its state and gives zeros."""
    backwards: bool

    def run_steps(self, step: Callable[..., Sequence[Tensor]]) -> list[Tensor]:
        *last, outputs = _loop(step, self._ordered(self.inputs), self.state, self._active(), 1)
        return [self._finished(outputs), *last]

    def run_cell(self, cell: Cell, weights: Tensor, extras: Sequence[Tensor]) -> list[Tensor]:
        size, (count, batch, _) = weights.size * weights.dtype.itemsize, self.inputs.shape
        usual = cell.limit is None and all(f in SCALAR_NAMES for f in cell.functions)
        if not (usual and isinstance(size, int) and 0 < size <= _RESIDENT_BYTES):
            return self.run_steps(partial(cell.step, lambda h: h @ weights, extras))
        active = constant(True) if self.lengths is None else self._active()
        assert active is not None
        operands = self._ordered(self.inputs), weights, stack(self.state, 0)
        history = apply(Recurrence(cell), *operands, broadcast_to(active, [count, batch]), *extras)
        by_time, shape = move_axis(history, 1, 0), self.state[0].shape
        outputs = window_of(history[0], [1, 0, 0], [count, *shape])
        return [self._finished(outputs), *(by_time[count][n] for n in range(len(self.state)))]

    def _ordered(self, x: Tensor) -> Tensor:
        return x[::-1] if self.backwards else x

    def _active(self) -> Tensor | None:
        times = self._ordered(iota(self.inputs.shape[0]))
        return None if self.lengths is None else times[:, None] < self.lengths

    def _finished(self, outputs: Tensor) -> Tensor:
        active = self._active()
        return self._ordered(outputs if active is None else where(active[..., None], outputs, 0))
