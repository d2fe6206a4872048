"""The classes of `onnxruntime.training.api`."""

from onnxjit.training.module import Module
from onnxjit.training.optimizer import LinearLRScheduler, Optimizer
from onnxjit.training.state import CheckpointState

__all__ = ["CheckpointState", "LinearLRScheduler", "Module", "Optimizer"]
