"""Distances between the rows of two matrices."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator


def squared_distances(rows: Tensor, columns: Tensor) -> Tensor:
    """From differences: expanding the square into a product would lose the nearest points."""
    message = "points of {} features cannot be compared with points of {}"
    g.require(equal(rows.shape[1], columns.shape[0]), message, rows.shape[1], columns.shape[0])
    differences = g.expand_dims(rows, 2) - columns
    return g.reduce(differences * differences, "add", [1], keep=False)


@operator("CDist", domain="com.microsoft")
def distances(left: Tensor, right: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    if metric not in ("euclidean", "sqeuclidean"):
        raise NotImplementedError(f"the metric {metric!r} is not supported")
    if left.rank != 2 or right.rank != 2:
        raise ValueError("both inputs must be matrices")
    squares = squared_distances(left, g.copy(g.swap_last(right)))
    return g.sqrt(squares) if metric == "euclidean" else squares
