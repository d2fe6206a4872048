"""onnxruntime's exception classes, with its message format.

Each is a direct child of `Exception`, as there, so `ERRORS` stands in for a common base.
"""

from __future__ import annotations

from typing import TypeVar


class Fail(Exception):
    """A model cannot be loaded or run, for a reason that has no class of its own."""


class InvalidArgument(Exception):
    """A feed, a name or an attribute is wrong."""


class NoSuchFile(Exception):
    """The model's file does not exist."""


class NoModel(Exception):
    """There is no model to load."""


class EngineError(Exception):
    """Code generation failed."""


class RuntimeException(Exception):
    """A run failed, for lack of memory for instance."""


class InvalidProtobuf(Exception):
    """The bytes are not an ONNX model."""


class ModelLoaded(Exception):
    """A model has been loaded already."""


class NotImplemented(Exception):
    """The model is valid, but uses something that is not supported."""


class InvalidGraph(Exception):
    """The model breaks the ONNX specification."""


class EPFail(Exception):
    """An execution provider failed."""


class ModelLoadCanceled(Exception):
    """Loading was cancelled."""


class ModelRequiresCompilation(Exception):
    """The model must be compiled first."""


class NotFound(Exception):
    """Something asked for by name does not exist."""


class DeviceReset(Exception):
    """The device was reset."""


_CODES: dict[type[Exception], tuple[int, str]] = {
    Fail: (1, "FAIL"),
    InvalidArgument: (2, "INVALID_ARGUMENT"),
    NoSuchFile: (3, "NO_SUCHFILE"),
    NoModel: (4, "NO_MODEL"),
    EngineError: (5, "ENGINE_ERROR"),
    RuntimeException: (6, "RUNTIME_EXCEPTION"),
    InvalidProtobuf: (7, "INVALID_PROTOBUF"),
    ModelLoaded: (8, "MODEL_LOADED"),
    NotImplemented: (9, "NOT_IMPLEMENTED"),
    InvalidGraph: (10, "INVALID_GRAPH"),
    EPFail: (11, "EP_FAIL"),
    ModelLoadCanceled: (12, "MODEL_LOAD_CANCELED"),
    ModelRequiresCompilation: (13, "MODEL_REQUIRES_COMPILATION"),
    NotFound: (14, "NOT_FOUND"),
    DeviceReset: (15, "DEVICE_RESET"),
}
ERRORS = tuple(_CODES)
_Error = TypeVar("_Error", bound=Exception)


def error(kind: type[_Error], detail: str) -> _Error:
    """An exception whose text has the form that clients of onnxruntime parse."""
    code, name = _CODES[kind]
    return kind(f"[ONNXRuntimeError] : {code} : {name} : {detail}")


def detail(exception: Exception) -> str:
    """The part of an exception's text that is meant for people."""
    text = str(exception)
    return text.split(" : ", 3)[-1] if isinstance(exception, ERRORS) else text
