"""`Module`: a model that gives losses, and leaves gradients in its state."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxjit.api.devices import check_device
from onnxjit.api.options import SessionOptions
from onnxjit.api.values import OrtValue
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import Fail, InvalidArgument, error
from onnxjit.ops.loading import read_type
from onnxjit.training import models, updates
from onnxjit.training.passes import Pass
from onnxjit.training.state import CheckpointState


class Module:
    """Each mode is compiled when it is first called."""

    def __init__(
        self,
        train_model_uri: models.Source,
        state: CheckpointState,
        eval_model_uri: models.Source | None = None,
        device: str = "cpu",
        session_options: SessionOptions | None = None,
    ) -> None:
        check_device(device.partition(":")[0])
        self.training = True
        self._state, self._options = state, session_options or SessionOptions()
        self._models = {True: models.read_artifact(train_model_uri, "training")}
        if eval_model_uri is not None:
            self._models[False] = models.read_artifact(eval_model_uri, "eval")
        for model, note in self._models.values():
            _match(model, note, state)
        self._passes: dict[bool, Pass] = {}
        self._statistics = [state.arrays[name] for name in self._models[True][1]["statistics"]]
        self._output_count = len(self.output_names())
        self._add: updates.Updater | None = None

    def __call__(self, *user_inputs: Any) -> Any:
        """The loss, or a tuple of it and the other outputs. In training, gradients add up."""
        state, count, run = self._state, self._output_count, self._passes.get(self.training)
        if run is None or run.revision != state.revision:
            state.require_values()
            run = Pass(*self._model(self.training), state, self._options)
            self._passes[self.training] = run
        if self.training and not state.accumulates:
            state.gradients, state.is_pending = [], False  # so that the new ones get their memory
        results = run(user_inputs)
        if self.training:
            for old, new in zip(self._statistics, results[count:]):
                old[...] = new
            self._take(results[count + len(self._statistics) :])
        if user_inputs and isinstance(user_inputs[0], OrtValue):
            results = list(map(OrtValue, results[:count]))
        return results[0] if count == 1 else tuple(results[:count])

    def train(self, mode: bool = True) -> Module:
        self.training = bool(mode)
        return self

    def eval(self) -> Module:
        return self.train(False)

    def lazy_reset_grad(self) -> None:
        """The next batch's gradients take the place of the present ones."""
        self._state.accumulates = False

    def input_names(self) -> list[str]:
        inputs = self._model(self.training)[0].graph.input
        return [x.name for x in inputs if x.name not in self._state.arrays]

    def output_names(self) -> list[str]:
        names = [x.name for x in self._model(self.training)[0].graph.output]
        return names[: len(names) - self.training * len(self._statistics)]

    def get_parameters_size(self, trainable_only: bool = True) -> int:
        return sum(x.size for x in self._arrays(trainable_only))

    def get_contiguous_parameters(self, trainable_only: bool = False) -> OrtValue:
        self._state.require_values()
        return OrtValue(
            np.concatenate(
                [x.ravel() for x in self._arrays(trainable_only)],
                dtype=np.float32,
                casting="unsafe",
            )
        )

    def copy_buffer_to_parameters(
        self, buffer: OrtValue | Array, trainable_only: bool = True
    ) -> None:
        state, size = self._state, self.get_parameters_size(trainable_only)
        values = np.asarray(buffer.value if isinstance(buffer, OrtValue) else buffer).ravel()
        if values.size != size:
            raise error(InvalidArgument, f"the buffer has {values.size} elements, not {size}")
        if trainable_only and state.contents.frozen:
            state.require_values()
        for array in self._arrays(trainable_only):
            array[...], values = values[: array.size].reshape(array.shape), values[array.size :]
        state.is_nominal = False
        state.revision += bool(state.contents.frozen) and not trainable_only

    def export_model_for_inferencing(
        self, inference_model_uri: str | os.PathLike[str], graph_output_names: Sequence[str]
    ) -> None:
        """Write an ordinary model that computes these values with the present parameters."""
        self._state.require_values()
        model = models.for_inference(self._model(False)[0], graph_output_names, self._state.arrays)
        models.write(model, Path(inference_model_uri))

    def _model(self, training: bool) -> tuple[ModelProto, dict[str, Any]]:
        if training not in self._models:
            raise error(Fail, "this needs the evaluation model: give the Module an eval_model_uri")
        return self._models[training]

    def _arrays(self, trainable_only: bool) -> list[Array]:
        contents = self._state.contents
        names = contents.trainable if trainable_only else contents.trainable + contents.frozen
        return [self._state.arrays[name] for name in names]

    def _take(self, gradients: list[Array]) -> None:
        state = self._state
        if state.gradients:
            if self._add is None:
                self._add = updates.Updater(updates.add, [[x] for x in gradients], 0, self._options)
            self._add(gradients, state.gradients)
        else:
            state.gradients = gradients
        state.accumulates = state.is_pending = True
        state.contents.batches += 1


def _match(model: ModelProto, note: Mapping[str, Any], state: CheckpointState) -> None:
    """Check that a checkpoint belongs to a model. A nominal one is given room for its values."""
    contents, problem = state.contents, "the checkpoint belongs to another model"
    for role, names in ("trainable", contents.trainable), ("frozen", contents.frozen):
        if odd := set(names) ^ set(note[role]):
            raise error(InvalidArgument, f"{problem}: {min(odd)!r} is {role} in only one of them")
    for value in model.graph.input:
        if value.name in state.parameters:
            port = read_type(value.name, value.type)
            assert port.dtype is not None
            shape: Any = port.shape
            if value.name not in state.arrays:
                state.arrays[value.name] = np.zeros(shape, port.dtype.numpy)
            array = state.arrays[value.name]
            if (array.dtype, array.shape) != (port.dtype.numpy, shape):
                raise error(
                    InvalidArgument,
                    f"{problem}: its {value.name!r} is {array.dtype}{list(array.shape)}, "
                    f"not {port.dtype}{list(shape)}",
                )
