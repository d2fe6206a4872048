"""Kernels for decision trees."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.compiler.catalog.table import MEMORY, ONCE, kernel
from onnxjit.kernels import trees
from onnxjit.kernels.access import Memory, Sink, Source
from onnxjit.kernels.work import Work


@kernel(g.Trees, *[MEMORY] * g.Trees.tables, ONCE)
def walk_trees(
    work: Work, op: g.Trees, sink: Sink, nodes: Memory, roots: Memory, *keys: Source
) -> None:
    trees.score(work, sink, keys, trees.Links(nodes, roots, op.width, op.combiner), None)


@kernel(g.SmallTrees, *[MEMORY] * g.SmallTrees.tables, ONCE)
def mask_trees(
    work: Work,
    op: g.SmallTrees,
    sink: Sink,
    nodes: Memory,
    roots: Memory,
    tests: Memory,
    votes: Memory,
    test_starts: Memory,
    tree_starts: Memory,
    *keys: Source,
) -> None:
    links = trees.Links(nodes, roots, op.width, op.combiner)
    trees.score(work, sink, keys, links, trees.Masks(tests, votes, test_starts, tree_starts))
