"""Ops that exist only between lowering and code generation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import Array
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Index
from onnxjit.graph import Tensor
from onnxjit.graph.ir import E
from onnxjit.graph.recurrence import Cell
from onnxjit.kernels.tile import Tiling


@dataclass(frozen=True)
class Lowered(g.Op):
    """An op that only a kernel can run."""

    foldable = False
    type: g.Type

    def infer(self, *inputs: Tensor) -> g.Type:
        return self.type


@dataclass(frozen=True)
class PackedProduct(Lowered):
    tiling: Tiling
    batch_axes: int


@dataclass(frozen=True)
class UnpackedProduct(PackedProduct):
    pass


@dataclass(frozen=True)
class PairedProduct(PackedProduct):
    """Inputs: `BalancedRows`, the panels, and likewise the columns' surpluses and scales."""


@dataclass(frozen=True)
class BalancedRows(Lowered):
    pass


@dataclass(frozen=True)
class Gained(g.Op):
    """A matrix of weights times a power of two for each row and column, which can be undone."""

    def infer(self, *inputs: Tensor) -> g.Type:
        return inputs[0].type

    def evaluate(self, *inputs: Array) -> Array:
        matrix, rows, columns = inputs
        result = np.multiply(matrix, rows[:, None], dtype=np.float32)
        return np.multiply(result, columns, result).astype(matrix.dtype, copy=False)


@dataclass(frozen=True)
class PackedRecurrence(Lowered):
    tiling: Tiling
    cell: Cell


@dataclass(frozen=True)
class TightProduct(Lowered):
    tiling: Tiling


@dataclass(frozen=True)
class BlockProduct(Lowered):
    tiling: Tiling
    bits: int
    block: int
    coarse: bool
    """Whether the left operand is `RoundedRows`."""


@dataclass(frozen=True)
class RoundedRows(Lowered):
    bits: int
    block: int


@dataclass(frozen=True)
class PackedConvolution(Lowered):
    tiling: Tiling
    windows: tuple[Window, ...]


@dataclass(frozen=True)
class WinogradConvolution(PackedConvolution):
    pass


@dataclass(frozen=True)
class PackedCorrelation(Lowered):
    tiling: Tiling
    windows: tuple[Window, ...]


@dataclass(frozen=True)
class DepthwiseConvolution(Lowered):
    """Inputs: the image, the filters, and the value of the padding."""

    windows: tuple[Window, ...]


@dataclass(frozen=True)
class ExpandedDepthwise(Lowered):
    """Inputs: the narrow image, the panels that widen it, the filters, and `activate`'s operands."""

    tiling: Tiling
    windows: tuple[Window, ...]
    activate: g.Formula


@dataclass(frozen=True)
class Rejoin(g.IndexedOp):
    """A concatenation that is stored, read from its pieces all the same.

    Inputs: the stored one, which is there to be written just before this is read; then the pieces.
    """

    foldable = False

    def infer(self, *inputs: Tensor) -> g.Type:
        return inputs[0].type

    def element(self, result: Tensor, index: Index, of: g.Elements[E]) -> E:
        joined = result.inputs[0]
        assert isinstance(joined.op, g.Concat)
        return joined.op.element(joined, index, of)


@dataclass(frozen=True)
class Result(g.IndexedOp):
    """A copy, for a result that would otherwise share memory with something else."""

    foldable = False
    position: int

    def infer(self, *inputs: Tensor) -> g.Type:
        return inputs[0].type

    def element(self, result: Tensor, index: Index, of: g.Elements[E]) -> E:
        return of.read(result.inputs[0], index)
