"""Kernels for decision trees."""

from __future__ import annotations

from typing import Any

import onnxjit.graph as g
from onnxjit.compiler.catalog.table import MEMORY, ONCE, kernel
from onnxjit.kernels import trees
from onnxjit.kernels.access import Memory, Sink, Source
from onnxjit.kernels.trees.masks import Masks
from onnxjit.kernels.trees.walks import Links
from onnxjit.kernels.work import Work


@kernel(g.Trees, *[MEMORY] * g.Trees.tables, ONCE)
def walk_trees(
    work: Work, op: g.Trees, sink: Sink, nodes: Memory, roots: Memory, *keys: Source
) -> None:
    trees.score(work, sink, keys, Links(nodes, roots, op.width, op.combiner), None)


@kernel(g.SmallTrees, *[MEMORY] * g.SmallTrees.tables, ONCE)
def mask_trees(work: Work, op: g.SmallTrees, sink: Sink, *operands: Any) -> None:
    (nodes, roots, *tables), keys = operands[: op.tables], operands[op.tables :]
    trees.score(work, sink, keys, Links(nodes, roots, op.width, op.combiner), Masks(*tables))
