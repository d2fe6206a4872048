"""`Optimizer`, and the schedule of its learning rate."""

from __future__ import annotations

import math

import numpy as np

from onnxjit.core.dtypes import Array, from_numpy
from onnxjit.core.errors import InvalidArgument, error
from onnxjit.training import models
from onnxjit.training.checkpoints import aligned_copy
from onnxjit.training.module import Module
from onnxjit.training.onnxblock import optim
from onnxjit.training.updates import Updater


class Optimizer:
    def __init__(self, optimizer_uri: models.Source, module: Module) -> None:
        self._method = method = optim.described(models.read_artifact(optimizer_uri, "optimizer")[1])
        self._state, self._contents = module._state, module._state.contents
        self._parameters = {name: self._state.arrays[name] for name in self._contents.trainable}
        tensors = self._contents.tensors
        for role in method.moments:
            if role not in tensors:
                tensors[role] = {name: _zero_moment(x) for name, x in self._parameters.items()}
        groups = [
            [tensors[role][name] for role in ("parameter", *method.moments)]
            for name in self._parameters
        ]
        self._tables = [array for group in groups for array in group]
        most_norm = method.clip_grad.max_norm if method.clip_grad else None
        self._update = Updater(
            method, groups, len(method.factors(0, 1)), module._options, most_norm
        )

    def step(self) -> None:
        """Move every trainable parameter by the gradients that have added up."""
        state, contents = self._state, self._contents
        state.require_values()
        self._update.factors[:] = self._method.factors(contents.learning_rate, contents.steps + 1)
        gradients = state.gradients or [np.zeros_like(x) for x in self._parameters.values()]
        self._update(gradients, self._tables)
        contents.steps, state.is_pending = contents.steps + 1, False

    def set_learning_rate(self, learning_rate: float) -> None:
        if not math.isfinite(learning_rate):
            raise error(InvalidArgument, f"the learning rate cannot be {learning_rate}")
        self._contents.learning_rate = float(learning_rate)

    def get_learning_rate(self) -> float:
        return self._contents.learning_rate


def _zero_moment(parameter: Array) -> Array:
    zero = np.zeros((), from_numpy(parameter.dtype).arithmetic.numpy)
    return aligned_copy(np.broadcast_to(zero, parameter.shape))


class LinearLRScheduler:
    """The rate rises from zero to `initial_lr` over the warm-up, and is zero again at the end.

    It goes by the optimiser's count of steps, so it has no state to save.
    """

    def __init__(
        self, optimizer: Optimizer, warmup_step_count: int, total_step_count: int, initial_lr: float
    ) -> None:
        if not 0 <= warmup_step_count <= total_step_count:
            raise error(
                InvalidArgument,
                f"cannot warm up for {warmup_step_count} of {total_step_count} steps",
            )
        self._optimizer, self._peak = optimizer, initial_lr
        self._warmup, self._total = warmup_step_count, total_step_count
        self.step()

    def step(self) -> None:
        done = self._optimizer._contents.steps
        if done < self._warmup:
            share = done / self._warmup
        else:
            share = max(self._total - done, 0) / max(self._total - self._warmup, 1)
        self._optimizer.set_learning_rate(self._peak * share)
