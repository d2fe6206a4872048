"""Graph to graph: the same results for less work."""

from __future__ import annotations

from onnxjit.graph import Function
from onnxjit.rewrite import exponentials, layout, quantization, raising, simplify, windows
from onnxjit.rewrite.engine import Rules, rewrite

__all__ = ["Rules", "optimize", "rewrite"]

# Raising comes first, while a normalisation's axis is still the last and a pattern's views whole.
_PASSES = (
    Rules(simplify.RULES, raising.RULES, exponentials.RULES, quantization.RULES),
    Rules(simplify.RULES, layout.RULES, raising.RULES, windows.PLANAR, quantization.SCALES),
)


def optimize(function: Function) -> Function:
    for rules in _PASSES:
        function = rewrite(function, rules)
    return function
