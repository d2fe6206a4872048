"""Runs parts of a graph through OpenVINO, on Intel's processors, GPUs and NPUs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.core.extras import require_extra
from onnxjit.core.logs import LOGGER
from onnxjit.providers.interface import Part, Provider, Runner, Unavailable

_PRECISIONS = {"FP32": "f32", "ACCURACY": "f32", "FP16": "f16", "BF16": "bf16"}
_EXACT_TYPES = ("float32", "float16", "int8", "uint8", "bool")
"""It computes float64 as float32, and wide integers as int32 or even as float32."""
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_UNFAITHFUL = ("Attention", "BitShift", "DFT", "DynamicQuantizeLinear", "SpaceToDepth", "Unique")
"""It converts these, but then fails some of ONNX's tests of them."""
_UNFAITHFUL_ATTRIBUTES = ("antialias", "ceil_mode", "exclude_outside")
"""Likewise, when they are set."""
_LARGEST_EXACT = 2**24


@cache
def _core() -> Any:
    """Importing the package reports to Intel, unless it fails to import its telemetry."""
    require_extra("openvino", "OpenVINOExecutionProvider", "openvino")
    name = "openvino_telemetry"
    before = sys.modules.get(name)
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino").Core()
    finally:
        if before is not None:
            sys.modules[name] = before


class OpenVino(Provider):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        self._device = options.get("device_type", "CPU")
        self._verdicts: dict[Hashable, bool] = {}
        if options.get("precision", "FP32") not in _PRECISIONS:
            raise ValueError(f"OpenVINO's precision is one of {list(_PRECISIONS)}")
        if not options.get("num_of_threads", "0").isdecimal():
            raise ValueError("OpenVINO's num_of_threads is a whole number")
        for key in options.keys() - {"device_type", "precision", "num_of_threads"}:
            LOGGER.warning("OpenVINOExecutionProvider ignores the option %r", key)
        try:
            _core().get_property(self._device.partition(":")[0], "FULL_DEVICE_NAME")
        except RuntimeError:
            devices = _core().available_devices
            raise Unavailable(f"it has no device {self._device!r}, only {devices}") from None

    def claims(self, part: Part) -> bool:
        [node], values = part.nodes, (*part.inputs, *part.outputs)
        if node.op_type.startswith(_RANDOM) or node.op_type in _UNFAITHFUL:
            return False
        if any(x.i and x.name in _UNFAITHFUL_ATTRIBUTES for x in node.attribute):
            return False
        if not all(x.dtype.name in _EXACT_TYPES or x.holds_sizes for x in values):
            return False
        if node.op_type != "Slice" and not all(map(_is_exact, part.constants.values())):
            return False
        kind = (
            node.domain,
            node.op_type,
            *(attribute.SerializeToString() for attribute in node.attribute),
            *(name in part.constants for name in node.input),
            *((x.dtype, len(x.shape)) for x in values),
        )
        if kind not in self._verdicts:
            self._verdicts[kind] = self._supports(part)
        return self._verdicts[kind]

    def compile(self, part: Part) -> Runner:
        config: dict[str, Any] = {"EXECUTION_MODE_HINT": "ACCURACY"}
        precision = _PRECISIONS[self.options.get("precision", "FP32")]
        if precision != "f32":
            config = {"INFERENCE_PRECISION_HINT": precision}
        if self._device == "CPU":
            threads = int(self.options.get("num_of_threads", self.threads))
            config |= {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        compiled = _core().compile_model(_read(part), self._device, config)
        if (len(compiled.inputs), len(compiled.outputs)) != (len(part.inputs), len(part.outputs)):
            raise ValueError("OpenVINO has dropped an input or an output")
        idle: list[Any] = []

        def run(*inputs: Array) -> list[Array]:
            try:
                request = idle.pop()
            except IndexError:
                request = compiled.create_infer_request()
            request.infer(list(inputs), share_inputs=True, share_outputs=True)
            results = [tensor.data.copy() for tensor in request.output_tensors]
            idle.append(request)
            return results

        return run

    def _supports(self, part: Part) -> bool:
        try:
            model = _read(part)
            if self._device == "CPU":  # it runs all that converts, and asking is slow
                return True
            taken = _core().query_model(model, self._device)
            return all(op.get_friendly_name() in taken for op in model.get_ops())
        except Exception:
            return False


def _read(part: Part) -> Any:
    return _core().read_model(part.model().SerializeToString())


def _is_exact(constant: Array) -> bool:
    if constant.dtype.name in ("int32", "int64"):
        return bool(np.all((constant >= -_LARGEST_EXACT) & (constant <= _LARGEST_EXACT)))
    return constant.dtype.name in _EXACT_TYPES
