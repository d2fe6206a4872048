"""Finds a log-softmax that has been spelled out, which is faster and more accurate as one op."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.graph import Map, Reduce, Tensor
from onnxjit.rewrite.engine import Rules

RULES = Rules()


@RULES.on(Map)
def raise_log_softmax(t: Tensor) -> Tensor | None:
    match t:
        case Tensor(
            Map("subtract"),
            (shifted, Tensor(Map("log"), (Tensor(Reduce("add", (axis,)), (powers,)),))),
        ) if (powers.op, powers.inputs) == (Map("exp"), (shifted,)):
            match shifted:
                case Tensor(Map("subtract"), (x, peak)):
                    if (peak.op, peak.inputs) == (Reduce("maximum", (axis,)), (x,)):
                        return g.log_softmax(x, axis)
    return None
