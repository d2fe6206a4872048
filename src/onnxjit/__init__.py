"""Runs ONNX models on a CPU by compiling them to machine code, behind onnxruntime's interface."""

from onnxjit.alias import replace_onnxruntime
from onnxjit.api.options import ExecutionMode, GraphOptimizationLevel, SessionOptions
from onnxjit.api.seeds import set_seed
from onnxjit.api.session import InferenceSession, NodeArg
from onnxjit.core.errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from onnxjit.core.logs import set_default_logger_severity

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "Fail",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
    "SessionOptions",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_seed",
]
