"""Tensors that are views of memory, and so need no code to read."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from onnxjit.core.layout import flatten
from onnxjit.core.sizes import Index, Size, counter, stride_of
from onnxjit.graph.ir import Tensor, apply
from onnxjit.graph.movement import View


@dataclass(frozen=True)
class ViewChain:
    views: tuple[Tensor, ...]
    """Outermost first."""
    base: Tensor

    @staticmethod
    def of(tensor: Tensor, folded: Container[Tensor] = ()) -> ViewChain:
        views = []
        while isinstance(tensor.op, View) and tensor not in folded:
            views.append(tensor)
            [tensor] = tensor.inputs
        return ViewChain(tuple(views), tensor)

    def applied_to(self, base: Tensor) -> Tensor:
        """The same views of another tensor of the base's shape."""
        for view in reversed(self.views):
            base = apply(view.op, base)
        return base

    def offset(self, index: Index) -> Size:
        for view in self.views:
            assert isinstance(view.op, View)
            index = view.op.source(index, view.inputs[0].shape)
        return flatten(index, self.base.shape)


def strides_of(tensor: Tensor) -> list[Size | None]:
    """Each axis's stride in the memory under the views, or None where it has no single one."""
    index = tuple(counter(f"_axis{axis}", size) for axis, size in enumerate(tensor.shape))
    offset = ViewChain.of(tensor).offset(index)
    return [1 if size == 1 else stride_of(offset, i) for i, size in zip(index, tensor.shape)]
