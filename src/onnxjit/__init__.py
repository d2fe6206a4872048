"""Runs ONNX models on a CPU by compiling them to machine code, behind onnxruntime's interface."""

from onnxjit import capi
from onnxjit.alias import replace_onnxruntime
from onnxjit.api.environment import VERSION
from onnxjit.capi.onnxruntime_pybind11_state import *

__version__ = VERSION
__all__ = [name for name in dir() if not name.startswith("_")]
