"""ONNX's backend interface, which its test suite drives."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep

from onnxjit.api.options import SessionOptions
from onnxjit.api.session import InferenceSession


class PreparedModel(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """`inputs` is a list in the model's order, a mapping by name, or the only input."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self._session.get_inputs()]
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(names):
                raise RuntimeError(f"The model takes {len(names)} inputs, not {len(values)}")
            inputs = dict(zip(names, values))
        feeds = {n: np.asarray(x) if isinstance(x, np.generic) else x for n, x in inputs.items()}
        return self._session.run(None, feeds)


Source: TypeAlias = (
    onnx.ModelProto | str | bytes | os.PathLike[str] | InferenceSession | PreparedModel
)


class OnnxJitBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: Source, device: str | None = None, **kwargs: Any) -> bool:
        return cls.supports_device(device or "CPU")

    @classmethod
    def prepare(cls, model: Source, device: str | None = None, **kwargs: Any) -> PreparedModel:
        """Keywords that name an attribute of `SessionOptions` set it, and others are ignored."""
        if not cls.is_compatible(model, device):
            raise RuntimeError(f"Incompatible device expected '{device}', got 'CPU'")
        if isinstance(model, PreparedModel):
            return model
        if isinstance(model, InferenceSession):
            return PreparedModel(model)
        options = SessionOptions()
        for name, value in kwargs.items():
            if hasattr(options, name):
                setattr(options, name, value)
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return PreparedModel(InferenceSession(source, options))

    @classmethod
    def run_model(  # type: ignore[override]
        cls, model: Source, inputs: Any, device: str | None = None, **kwargs: Any
    ) -> list[Any]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        raise NotImplementedError("only whole models can be run: put the node in one")
