"""Trains ONNX models, behind the interface of `onnxruntime.training`."""

from onnxjit.training import api, artifacts, onnxblock
from onnxjit.training.tuning import fine_tune

__all__ = ["api", "artifacts", "fine_tune", "onnxblock"]
