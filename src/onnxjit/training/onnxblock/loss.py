"""The four usual losses. Each adds an input for the right answers, unless the model has it."""

from __future__ import annotations

from typing import Any

import onnx

from onnxjit.training.onnxblock.blocks import Block, InputLike


class _Loss(Block):
    def __init__(self, reduction: str = "mean") -> None:
        if reduction not in ("mean", "sum", "none"):
            raise RuntimeError(f"the reduction is 'mean', 'sum' or 'none', not {reduction!r}")
        self._reduction = reduction

    def _target(self, prediction: str, name: str) -> str:
        return name if name in self._names() else str(InputLike(prediction)(name))

    def _reduced(self, losses: str) -> str:
        if self._reduction == "none":
            return losses
        return self._node(f"Reduce{self._reduction.title()}", losses, keepdims=0)


class MSELoss(_Loss):
    def build(self, loss_input_name: str, target_name: str = "target") -> str:
        error = self._node("Sub", loss_input_name, self._target(loss_input_name, target_name))
        return self._reduced(self._node("Mul", error, error))


class L1Loss(_Loss):
    def build(self, loss_input_name: str, target_name: str = "target") -> str:
        error = self._node("Sub", loss_input_name, self._target(loss_input_name, target_name))
        return self._reduced(self._node("Abs", error))


class BCEWithLogitsLoss(_Loss):
    def __init__(self, weight: Any = None, reduction: str = "mean", pos_weight: Any = None) -> None:
        super().__init__(reduction)
        self._weights, self._positive = weight, pos_weight

    def build(self, loss_input_name: str, target_name: str = "target") -> str:
        """Softplus keeps it finite for a confident logit."""
        x, node = loss_input_name, self._node
        target = self._target(x, target_name)

        def weighted(terms: str, weights: Any) -> str:
            return terms if weights is None else node("Mul", terms, self._weight_like(weights, x))

        missed = weighted(node("Mul", node("Softplus", node("Neg", x)), target), self._positive)
        false = node("Mul", node("Softplus", x), node("Sub", self._weight_like(1, x), target))
        return self._reduced(weighted(node("Add", missed, false), self._weights))


class CrossEntropyLoss(_Loss):
    """Classes lie along axis 1."""

    def __init__(
        self, weight: Any = None, reduction: str = "mean", ignore_index: int | None = None
    ) -> None:
        super().__init__(reduction)
        self._weights, self._ignored = weight, ignore_index

    def build(self, scores_input_name: str, labels_name: str = "labels") -> str:
        scores = scores_input_name
        if labels_name not in self._names():
            kind = self._type_of(scores)
            kind.tensor_type.elem_type = onnx.TensorProto.INT64
            del kind.tensor_type.shape.dim[1:2]
            self.base.graph.input.append(onnx.helper.make_value_info(labels_name, kind))
        weights = [] if self._weights is None else [self._weight_like(self._weights, scores)]
        return self._node(
            "SoftmaxCrossEntropyLoss",
            scores,
            labels_name,
            *weights,
            reduction=self._reduction,
            ignore_index=self._ignored,
        )
