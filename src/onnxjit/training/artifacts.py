"""Prepares a model for training, as `onnxruntime.training.artifacts` does."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import onnx
from onnx import ModelProto, helper, numpy_helper

from onnxjit.core.dtypes import from_numpy
from onnxjit.training import checkpoints, models
from onnxjit.training.onnxblock import Block, base, optim
from onnxjit.training.onnxblock import loss as losses

_FIRST_OPSET_WITH_LOSSES = 12


class LossType(Enum):
    MSELoss = 1
    CrossEntropyLoss = 2
    BCEWithLogitsLoss = 3
    L1Loss = 4


class OptimType(Enum):
    AdamW = 1
    SGD = 2


@dataclass(frozen=True)
class Prepared:
    training: ModelProto
    evaluation: ModelProto
    contents: checkpoints.Contents


def generate_artifacts(
    model: models.Source,
    requires_grad: Sequence[str] | None = None,
    frozen_params: Sequence[str] | None = None,
    loss: LossType | Block | None = None,
    optimizer: OptimType | optim.Method | None = None,
    artifact_directory: str | bytes | os.PathLike[str] | None = None,
    prefix: str = "",
    ort_format: bool = False,
    custom_op_library: object = None,
    additional_output_names: Sequence[str] | None = None,
    nominal_checkpoint: bool = False,
    loss_input_names: Sequence[str] | None = None,
) -> None:
    """Write `training_model.onnx`, `eval_model.onnx`, `optimizer_model.onnx` and `checkpoint`.

    The loss takes the model's outputs, or the values in `loss_input_names`. Without one, the
    model's first output is the loss.
    """
    if ort_format or custom_op_library is not None:
        raise NotImplementedError("ort_format and custom_op_library are for onnxruntime alone")
    files = {} if optimizer is None else {"optimizer": optimizer_model(optimizer)}
    prepared = prepare(
        models.read(model),
        requires_grad or (),
        frozen_params or (),
        loss,
        loss_input_names,
        additional_output_names or (),
    )
    folder = Path(os.fsdecode(artifact_directory or "."))
    folder.mkdir(parents=True, exist_ok=True)
    for name, proto in (
        files | {"training": prepared.training, "eval": prepared.evaluation}
    ).items():
        models.write(proto, folder / f"{prefix}{name}_model.onnx")
    checkpoints.write(folder / f"{prefix}checkpoint", prepared.contents)
    if nominal_checkpoint:
        prepared.contents.tensors.clear()
        checkpoints.write(folder / f"{prefix}nominal_checkpoint", prepared.contents)


def optimizer_model(optimizer: OptimType | optim.Method) -> ModelProto:
    method = getattr(optim, optimizer.name)() if isinstance(optimizer, OptimType) else optimizer
    if not isinstance(method, optim.Method):
        raise TypeError(
            f"the optimizer is an OptimType, or optim's AdamW or SGD, not {optimizer!r}"
        )
    empty = helper.make_model(helper.make_graph([], "optimizer", [], []))
    return models.annotate(empty, "optimizer", **optim.describe(method))


def prepare(
    model: ModelProto,
    trainable: Sequence[str],
    frozen: Sequence[str],
    loss: LossType | Block | None,
    loss_inputs: Sequence[str] | None,
    other_outputs: Sequence[str] = (),
) -> Prepared:
    """It uses the model up."""
    if both := set(trainable) & set(frozen):
        raise RuntimeError(f"{sorted(both)} cannot both be frozen and require gradients")
    if not trainable:
        raise RuntimeError("requires_grad names no parameter, so there is nothing to train")
    statistics = _running_statistics(model.graph)
    # Scripts often ask for the gradient of every initializer. These have none.
    trainable = [name for name in dict.fromkeys(trainable) if name not in statistics]
    frozen = list(dict.fromkeys([*frozen, *statistics]))
    contents = _take_parameters(model.graph, trainable, frozen)
    model, outputs = _with_loss(model, loss, loss_inputs or [x.name for x in model.graph.output])
    outputs = list(dict.fromkeys([*outputs, *other_outputs]))
    note = {"trainable": trainable, "frozen": frozen, "statistics": list(statistics)}
    models.set_outputs(model.graph, outputs)
    evaluation = models.annotate(models.read(model), "eval", **note)
    models.switch_to_inference(evaluation)
    models.set_outputs(model.graph, [*outputs, *statistics.values()])
    return Prepared(models.annotate(model, "training", **note), evaluation, contents)


def _running_statistics(graph: onnx.GraphProto) -> dict[str, str]:
    """For each initializer that batch normalisation moves, the name of its next value."""
    stored = {x.name for x in graph.initializer}
    return {
        old: new
        for node in filter(models.is_gathering_statistics, graph.node)
        for old, new in zip(node.input[3:], node.output[1:])
        if new and old in stored
    }


def _take_parameters(
    graph: onnx.GraphProto, trainable: list[str], frozen: list[str]
) -> checkpoints.Contents:
    """Turn those initializers into inputs."""
    stored, arrays = {x.name: x for x in graph.initializer}, {}
    for name in *trainable, *frozen:
        if name not in stored:
            raise RuntimeError(f"the model has no initializer named {name!r}")
        arrays[name] = numpy_helper.to_array(stored[name])
        dtype = from_numpy(arrays[name].dtype)
        if name in trainable and not (dtype.is_float and dtype.bits >= 16):
            raise RuntimeError(f"{name!r} has type {dtype}, and so cannot be trained")
    inputs = [helper.make_tensor_value_info(x, stored[x].data_type, stored[x].dims) for x in arrays]
    models.keep(graph.input, [*(x for x in graph.input if x.name not in stored), *inputs])
    models.keep(graph.initializer, [x for name, x in stored.items() if name not in arrays])
    return checkpoints.Contents(trainable, frozen, {"parameter": arrays})


def _with_loss(
    model: ModelProto, loss: LossType | Block | None, inputs: Sequence[str]
) -> tuple[ModelProto, Sequence[str]]:
    block = getattr(losses, loss.name)() if isinstance(loss, LossType) else loss
    if block is None:
        return model, inputs
    if not isinstance(block, Block):
        raise RuntimeError(f"the loss is a LossType or an onnxblock.Block, not {loss!r}")
    if isinstance(loss, LossType) and len(inputs) > 2:
        raise RuntimeError(f"the loss takes one of {list(inputs)}: name it in loss_input_names")
    model.ir_version = max(model.ir_version, 4)
    versions = [x.version for x in model.opset_import if x.domain in ("", "ai.onnx")]
    if versions and versions[0] < _FIRST_OPSET_WITH_LOSSES:
        model = onnx.version_converter.convert_version(model, _FIRST_OPSET_WITH_LOSSES)
    with base(model):
        outputs = block(*inputs)
    return model, [outputs] if isinstance(outputs, str) else outputs
