"""Fine-tuning in one call."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from rich.console import Console
from rich.progress import Progress, TextColumn

from onnxjit.core.dtypes import Array
from onnxjit.ops.loading import read_type
from onnxjit.training import artifacts, models
from onnxjit.training.artifacts import LossType, OptimType
from onnxjit.training.checkpoints import aligned_copy
from onnxjit.training.module import Module
from onnxjit.training.onnxblock import Block, optim
from onnxjit.training.optimizer import LinearLRScheduler, Optimizer
from onnxjit.training.state import CheckpointState

_FLOATS = {getattr(onnx.TensorProto, name) for name in ("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16")}
_FIRST_SETTING = {
    "BatchNormalization": 3,
    "RotaryEmbedding": 1,
    "Where": 0,
    "Range": 0,
} | dict.fromkeys(
    ["Resize", "Upsample", "Clip", "Pow", "Pad", "Dropout", "QuantizeLinear", "DequantizeLinear"], 1
)
"""From this position on, an operator's inputs are settings or statistics rather than weights."""


@dataclass(frozen=True)
class Tuned:
    model: onnx.ModelProto
    """With the inputs and outputs of the original."""
    losses: list[float]
    """The mean of each epoch."""

    def save(self, path: str | os.PathLike[str]) -> None:
        models.write(models.read(self.model), Path(path))


def fine_tune(
    model: models.Source,
    inputs: Array | Mapping[str, Array],
    targets: Array,
    *,
    epochs: int = 3,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    trainable: Sequence[str] | None = None,
    loss: LossType | Block | None = None,
    optimizer: OptimType | optim.Method = OptimType.AdamW,
    output: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Tuned:
    """Train a model's `output`, by default its first, to give the targets for the inputs.

    Integer targets are classes, and others are fitted by least squares, unless a `loss` is given.
    The learning rate falls to zero over the run. A `checkpoint` is written after each epoch, and
    the same call resumes from it.
    """
    if min(epochs, batch_size) < 1:
        raise ValueError("epochs and batch_size must be at least 1")
    proto, targets = models.read(model), np.asarray(targets)
    outputs = [x.name for x in proto.graph.output]
    if loss is None:
        loss = LossType.CrossEntropyLoss if targets.dtype.kind in "iub" else LossType.MSELoss
    names = weights_of(proto) if trainable is None else trainable
    prepared = artifacts.prepare(proto, names, (), loss, [output or outputs[0]])
    if checkpoint is not None and Path(checkpoint).exists():
        state = CheckpointState.load_checkpoint(checkpoint)
    else:
        state = CheckpointState(prepared.contents)
        state.arrays.update({name: aligned_copy(x) for name, x in state.arrays.items()})
        state.contents.seed = seed
    module = Module(prepared.training, state)
    columns = _columns(prepared.training, module.input_names(), inputs, targets)
    stepper = Optimizer(artifacts.optimizer_model(optimizer), module)
    starts = range(0, len(targets), batch_size)
    schedule = LinearLRScheduler(stepper, 0, epochs * len(starts), learning_rate)
    notes = [f"loss of epoch {epoch + 1}" for epoch in range(epochs)]
    shown = *Progress.get_default_columns(), TextColumn("{task.fields[loss]}")
    with Progress(*shown, console=Console(stderr=True), disable=not progress) as bar:
        task = bar.add_task("", total=epochs * len(starts), completed=state.contents.steps, loss="")
        for epoch in range(sum(note in state.properties for note in notes), epochs):
            order, total = np.random.default_rng([seed, epoch]).permutation(len(targets)), 0.0
            for start in starts:
                rows = order[start : start + batch_size]
                module.lazy_reset_grad()
                results = module(*(column[rows] for column in columns))
                stepper.step()
                schedule.step()
                total += float(
                    np.mean(results[0] if isinstance(results, tuple) else results)
                ) * len(rows)
                mean = total / (start + len(rows))
                bar.update(
                    task,
                    advance=1,
                    description=f"epoch {epoch + 1}/{epochs}",
                    loss=f"loss {mean:.4f}",
                )
            state.properties[notes[epoch]] = mean
            if checkpoint is not None:
                CheckpointState.save_checkpoint(state, checkpoint, include_optimizer_state=True)
    tuned = models.for_inference(prepared.evaluation, outputs, state.arrays)
    return Tuned(tuned, [float(state.properties[note]) for note in notes])


def weights_of(model: onnx.ModelProto) -> list[str]:
    """The initializers that look like learnt weights: floats that are no scalars and no settings."""
    settings = {
        name
        for graph in models.graphs_in(model.graph)
        for node in graph.node
        for name in node.input[_FIRST_SETTING.get(node.op_type, len(node.input)) :]
    }
    floats = (x.name for x in model.graph.initializer if x.dims and x.data_type in _FLOATS)
    return [name for name in floats if name not in settings]


def _columns(
    model: onnx.ModelProto, names: Sequence[str], inputs: Any, targets: Array
) -> list[Array]:
    """An array for each name, in the type that the model takes. The loss's input is the last."""
    given = dict(inputs) if isinstance(inputs, Mapping) else {names[0]: inputs}
    if given.keys() != set(names[:-1]):
        raise ValueError(f"the model takes {list(names[:-1])}, but the inputs are {list(given)}")
    ports = {x.name: read_type(x.name, x.type) for x in model.graph.input}
    columns = []
    for name in names:
        column, port = np.asarray(given.get(name, targets)), ports[name]
        if not column.ndim or not len(column) or len(column) != len(targets):
            raise ValueError(
                f"{name!r} has shape {list(column.shape)}, and the targets {list(targets.shape)}: "
                "both need a row for each example"
            )
        if port.dtype is not None and np.can_cast(column.dtype, port.dtype.numpy, "same_kind"):
            column = column.astype(port.dtype.numpy, copy=False)
        columns.append(
            column[:, None] if column.ndim == 1 and (port.shape or ())[1:] == (1,) else column
        )
    return columns
