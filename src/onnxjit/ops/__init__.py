"""ONNX: reading its files, and its operators as functions over tensors."""

from onnxjit.core.modules import import_all
from onnxjit.ops.loading import load_model
from onnxjit.ops.model import Model
from onnxjit.ops.tracing import trace_model

__all__ = ["Model", "load_model", "trace_model"]

import_all(__name__)
