"""Follows links down deep trees, several walks at once so that their loads overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from onnxjit import dsl
from onnxjit.core.sizes import Size, minimum
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Memory
from onnxjit.kernels.trees.rows import Rows, unsigned

WALKS = 10
"""Enough to hide the latency of a step, and few enough to stay in registers."""


@dataclass(frozen=True)
class Links:
    nodes: Memory
    roots: Memory
    width: int
    combiner: str


def walk_many_trees(links: Links, keys: Rows, sums: Rows, count: Size) -> None:
    trees = links.roots.shape[0] - 1
    for row in dsl.loop(count):
        for tree in dsl.loop(trees, step=WALKS):
            roots = [links.roots.base[minimum(tree + n, trees)] for n in range(WALKS)]
            _vote(links, sums[row], sums.stride, _descend(links, roots, [keys[row]] * WALKS))


def walk_many_rows(links: Links, keys: Rows, sums: Rows, count: Size) -> None:
    for tree in dsl.loop(links.roots.shape[0] - 1):
        root = links.roots.base[tree]
        for row in dsl.loop(count, step=WALKS):
            leaves = _descend(links, [root] * WALKS, [keys[row]] * WALKS, keys.stride)
            for n, leaf in enumerate(leaves):
                _vote(links, sums[row + n], sums.stride, [leaf])


def _descend(
    links: Links, roots: Sequence[Value], keys: Sequence[Pointer], stride: int = 0
) -> list[Pointer]:
    """Step all the walks together until each is at a leaf. Their keys are `stride` further apart."""
    nodes = links.nodes.base
    positions = [dsl.Variable(unsigned(root)) for root in roots]
    with dsl.repeat() as steps:
        for _ in range(2):
            for n, (position, row) in enumerate(zip(positions, keys)):
                node = nodes + position.value
                greater = (row + unsigned(node[0]))[n * stride] > node[1]
                position.value = unsigned(_unpredictable(greater, node[3], node[2]))
        every = reduce(Value.__and__, (position.value for position in positions))
        steps.leave_if((every & 1).equals(1))
    return [nodes + position.value for position in positions]


def _unpredictable(test: Value, then: Value, otherwise: Value) -> Value:
    """A `select` that LLVM does not turn back into a branch."""
    instruction = f"select {test}, {then}, {otherwise}, !unpredictable !{{}}"
    return dsl.pure(instruction, then.dtype, 1, test, then, otherwise)


def _vote(links: Links, sums: Pointer, stride: int, leaves: Sequence[Pointer]) -> None:
    """Leaves that vote for every target are combined in registers."""
    whole = stride == links.width
    width = min(links.width & -links.width, dsl.target().lanes(sums.dtype))
    for group in [leaves] if whole else ([leaf] for leaf in leaves):
        place = sums if whole else sums + unsigned(group[0][1])
        for start in dsl.loop(links.width, step=width):
            votes = ((leaf.to(sums.dtype) + 4 + start).load(width) for leaf in group)
            before = (place + start).load(width)
            (place + start).store(reduce(dsl.SCALARS[links.combiner], votes, before))
