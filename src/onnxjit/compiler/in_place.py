"""Updates the caller's own memory: a cache that is both input and output, or trained parameters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnxjit.graph as g
from onnxjit.graph import Function, Tensor
from onnxjit.rewrite import Rules, rewrite


@dataclass(frozen=True)
class Overwrite(g.Scatter):
    """A scatter into its table's own memory. Doing it twice does no harm, so a run may restart."""


@dataclass(frozen=True)
class Update(g.Op):
    """Rewrites some of the function's parameters in one pass, element by element.

    Inputs: a vector of changes, a few factors, then those parameters, which nothing else may read.
    `rule` takes `compute`, a change, the factors and the old elements, and gives the new ones.
    It is an effect, with a result that means nothing, and no guess may be checked after it.
    """

    foldable = False
    rule: Callable[..., Sequence[Any]]

    def infer(self, *inputs: Tensor) -> g.Type:
        return g.Type(inputs[0].dtype, ())


def update_in_place(function: Function, shared: Mapping[int, int]) -> tuple[Function, list[int]]:
    """`shared` has the position of an input for the position of each result that has its memory.

    Also returns the results that are updated there. The function gives them as empty tensors.
    """
    readers = Counter(x for tensor in function.tensors for x in tensor.inputs) + Counter(
        function.results
    )

    def is_safe(result: Tensor, table: Tensor) -> bool:
        match result:
            case Tensor(g.Scatter(combiner=None), (first, *_)):
                return (
                    first is table and readers[table] == 1 and function.results.count(result) == 1
                )
        return False

    done = [n for n, m in shared.items() if is_safe(function.results[n], function.parameters[m])]
    rules, tables = Rules(), {shared[n] for n in done}

    @rules.on(g.Scatter)
    def overwrite(t: Tensor) -> Tensor | None:
        match t:
            case Tensor(g.Scatter(follows) as op, (Tensor(g.Parameter(position)), *_)) if (
                type(op) is g.Scatter
            ):
                if position in tables and t.graph.parent is None:
                    return g.apply(Overwrite(follows, None), *t.inputs)
        return None

    if not done:
        return function, done
    function = rewrite(function, rules)
    with function.parameters[0].graph.tracing():
        results = [
            g.full([0], 0, x.dtype) if n in done else x for n, x in enumerate(function.results)
        ]
    updates = (function.results[n] for n in done)
    return replace(function, effects=(*function.effects, *updates), results=tuple(results)), done
