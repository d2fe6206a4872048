"""Elementwise work as an attribute, for kernels that apply it between two of their own stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxjit.graph.ir import E, Tensor
from onnxjit.graph.maps import Map

_MOST_STEPS = 12
_STEADY = ("add", "subtract", "multiply", "where", "minimum", "maximum", "tanh", "negate")


@dataclass(frozen=True)
class Formula:
    """Scalar functions of a subject. In `steps`, 0 is the subject, n the result of the nth step,
    and -n the nth of the other operands."""

    steps: tuple[tuple[str, tuple[int, ...]], ...]

    @staticmethod
    def find(
        result: Tensor, is_subject: Callable[[Tensor], bool]
    ) -> tuple[Formula, Tensor, list[Tensor]] | None:
        """How `result` comes of the nearest subject of its type: also that, and the other operands."""
        seen = [result]
        for tensor in seen:
            if is_subject(tensor):
                break
            if isinstance(tensor.op, Map) and len(seen) <= _MOST_STEPS:
                seen += [
                    x
                    for x in dict.fromkeys(tensor.inputs)
                    if x.type == result.type and x not in seen
                ]
        else:
            return None
        numbers, steps, others = {tensor: 0}, [], list[Tensor]()

        def number(x: Tensor) -> int:
            if x not in numbers and x in seen and isinstance(x.op, Map) and reaches(x):
                operands = tuple(map(number, x.inputs))
                steps.append((x.op.function, operands))
                numbers[x] = len(steps)
            elif x not in numbers:
                others.append(x)
                numbers[x] = -len(others)
            return numbers[x]

        def reaches(x: Tensor) -> bool:
            return x is tensor or (
                x in seen and isinstance(x.op, Map) and any(map(reaches, x.inputs))
            )

        number(result)
        return Formula(tuple(steps)), tensor, others

    def __call__(self, subject: E, others: Sequence[E], compute: Callable[..., E]) -> E:
        values = [subject]
        for function, operands in self.steps:
            values.append(
                compute(function, *(values[n] if n >= 0 else others[-n - 1] for n in operands))
            )
        return values[-1]

    @property
    def is_monotonic(self) -> bool:
        """Whether the result only ever rises, or only falls, as the subject rises."""
        return all(
            sum(n >= 0 for n in operands) == 1
            and (function in _STEADY or (function == "divide" and operands[0] >= 0))
            for function, operands in self.steps
        )
