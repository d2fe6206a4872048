"""ONNX: reading its files, and its operators as functions over tensors."""

import importlib
import pkgutil

from onnxjit.ops.loading import load_model
from onnxjit.ops.model import Model
from onnxjit.ops.tracing import trace_model

__all__ = ["Model", "load_model", "trace_model"]

for _module in pkgutil.walk_packages(
    __path__, f"{__name__}."
):  # importing one registers its operators
    importlib.import_module(_module.name)
