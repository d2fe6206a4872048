"""Decision trees, as tables. Nothing checks the tables again once they are here.

Every test has one form: whether a row's integer key in some column is greater than a threshold.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from onnxjit.core.dtypes import Array, DType
from onnxjit.graph.ir import Op, Tensor, Type
from onnxjit.graph.scalars import SCALARS


@dataclass(frozen=True)
class Trees(Op):
    """For each row and target, the votes of the leaves that the row reaches, combined in order.

    Inputs: the nodes, the roots, then keys as [row, column] in pieces that lie side by side.

    A node is four words of the keys' type: a column, a threshold, and the positions of the next
    node if the key is not greater and if it is. A leaf is a node at an odd position that leads to
    itself. It has a target for a threshold, and is followed by the bits of `width` votes, for that
    target and the next ones. The last root is a leaf whose votes change nothing.
    """

    tables: ClassVar[int] = 2
    dtype: DType
    targets: int
    width: int
    combiner: str

    def infer(self, *inputs: Tensor) -> Type:
        return Type(self.dtype, (inputs[self.tables].shape[0], self.targets))

    def evaluate(self, *inputs: Array) -> Array:
        nodes, roots, keys = *inputs[:2], np.concatenate(inputs[self.tables :], axis=1)
        rows, span = np.arange(len(keys))[:, None], np.arange(self.width)
        at = np.tile(roots, (len(keys), 1))
        while not (at & 1).all():
            at = nodes[at + 2 + (keys[rows, nodes[at]] > nodes[at + 1])]
        shape = len(keys), self.targets + self.width
        scores = np.full(shape, self.dtype.identity(self.combiner), self.dtype.numpy)
        votes = nodes.view(scores.dtype)[at[..., None] + 4 + span]
        combine: Any = SCALARS[self.combiner].numpy
        combine.at(scores, (rows[..., None], nodes[at + 1][..., None] + span), votes)
        return scores[:, : self.targets]


@dataclass(frozen=True)
class SmallTrees(Trees):
    """Trees of at most 32 leaves that each vote for one target, given a second time as bit masks.

    A tree's leaves are numbered from its lowest keys up. A key that is greater than a threshold
    rules some out, and the first that is left is the one reached. Six more tables precede the keys:
    the tests' columns, thresholds and masks, each as [bundle, test, tree in the bundle]; each
    tree's number of tests; votes as [tree, leaf]; and the first and end of each target's trees.
    A target begins a bundle, and the trees that fill its last one change nothing.
    """

    tables = 8
