"""Rewriting is copying: each tensor is rebuilt on its rewritten inputs and offered to the rules.

A rule takes a tensor apart with `match`, and returns an equal tensor or None. What it builds is
offered to the rules in turn, so one pass reaches a fixed point.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import onnxjit.graph as g
from onnxjit.core.errors import InvalidGraph, error
from onnxjit.graph import Function, Tensor

Rule: TypeAlias = Callable[[Tensor], Tensor | None]


class Rules:
    def __init__(self, *others: Rules) -> None:
        self._entries: list[tuple[tuple[type[g.Op], ...], Rule]] = [
            e for o in others for e in o._entries
        ]
        self._by_op: dict[type[g.Op], list[Rule]] = {}

    def on(self, *ops: type[g.Op]) -> Callable[[Rule], Rule]:
        """Register a rule for the tensors that these ops make."""

        def register(rule: Rule) -> Rule:
            self._entries.append((ops, rule))
            return rule

        return register

    def apply(self, tensor: Tensor) -> Tensor:
        kind = type(tensor.op)
        if kind not in self._by_op:
            self._by_op[kind] = [rule for ops, rule in self._entries if issubclass(kind, ops)]
        for rule in self._by_op[kind]:
            if (better := rule(tensor)) is not None:
                return better
        return tensor


class _RewritingGraph(g.Graph):
    def __init__(self, rules: Rules, facts: g.Facts, parent: g.Graph | None) -> None:
        super().__init__(facts, parent)
        self.rules = rules

    def improve(self, tensor: Tensor) -> Tensor:
        return self.rules.apply(tensor)


def rewrite(
    function: Function,
    rules: Rules,
    finish: Callable[[list[Tensor]], list[Tensor]] = list,
    parent: g.Graph | None = None,
) -> Function:
    """It also restates every size in the fewest symbols, and drops what is dead.

    `finish` has the last word on the results of the function and of each body in it.
    """
    effects, resolve = set(function.effects), function.facts.resolve
    with _RewritingGraph(rules, function.facts, parent).tracing() as graph:
        copies = {old: graph.parameter(*old.op.infer()) for old in function.parameters}
        for old in function.tensors:
            if old in copies:
                continue
            op, graph.origin = old.op, old.origin
            if isinstance(op, g.Compound):
                op = op.with_bodies([rewrite(body, rules, finish, graph) for body in op.bodies])
            elif op.foldable and not op.is_static:
                op = g.map_sizes(op, resolve)
            add = graph.effect if old in effects else graph.apply
            try:
                copies[old] = add(op, *(copies[x] for x in old.inputs))
            except g.Contradiction as failure:  # it took a later node's guard to show it
                raise error(InvalidGraph, f"{old.origin}: {failure}") from failure
        return graph.finish(finish([copies[result] for result in function.results]))
