"""Marks a tensor as something to differentiate by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnxjit.graph as g
from onnxjit.core.dtypes import Array
from onnxjit.core.sizes import Index, Shape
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


def independent(x: Tensor, name: str) -> Tensor:
    return g.apply(Independent(name), x)


def separated(inputs: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor]:
    """The wanted inputs as variables, since one may equal another, or depend on it."""
    return [independent(x, str(n)) if wanted[n] else x for n, x in enumerate(inputs)]
