"""How many nodes a model has once its functions are written out, found without writing them out."""

from __future__ import annotations

from onnxjit.core.limits import DEEPEST_NESTING, MOST_EXPANDED_NODES, check_limit
from onnxjit.ops.model import Body, Model

NESTING = "the nesting of functions and subgraphs"


def expanded_size(model: Model) -> int:
    """It refuses a model that nests too deeply or grows too much."""
    sizes: dict[Body, int] = {}

    def size_of(body: Body, depth: int) -> int:
        check_limit(depth, DEEPEST_NESTING, NESTING)
        if body not in sizes:
            total = len(body.nodes)
            for node in body.nodes:
                called = model.functions.get((node.domain, node.op_type, node.overload))
                for inner in node.bodies + ([called.body] if called else []):
                    total += size_of(inner, depth + 1)
            sizes[body] = total
        return sizes[body]

    expanded = size_of(model.body, 0)
    added = expanded - sum(len(body.nodes) for body in sizes)
    check_limit(added, MOST_EXPANDED_NODES, "the number of nodes that calls of functions add")
    return expanded
