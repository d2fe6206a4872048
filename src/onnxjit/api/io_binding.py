"""`IOBinding`: inputs and outputs that are named once and live in the caller's memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from onnxjit.api.devices import check_device
from onnxjit.api.options import RunOptions
from onnxjit.api.values import OrtValue, array_at, numeric_type
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import ERRORS, detail

if TYPE_CHECKING:
    from onnxjit.api.session import InferenceSession

_FAILURES: tuple[type[Exception], ...] = (*ERRORS, ValueError)


def run_into(
    session: InferenceSession,
    feeds: Mapping[str, Any],
    buffers: Mapping[str, Array | None],
    options: RunOptions | None,
) -> list[Any]:
    """The named results, each in its buffer if it has one. A buffer may also be a feed."""
    results = session._run(list(buffers), feeds, options)
    for (name, buffer), result in zip(buffers.items(), results):
        if buffer is not None and _form(buffer) != _form(result):
            raise ValueError(f"output {name!r} is {_form(result)}, but its buffer {_form(buffer)}")
    for position, buffer in enumerate(buffers.values()):
        if buffer is not None:
            buffer[...], results[position] = results[position], buffer
    return results


def _form(value: Any) -> tuple[Any, ...]:
    return (value.dtype, value.shape) if isinstance(value, np.ndarray) else (type(value),)


class IOBinding:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        interface = session._engine.interface
        self._input_names = {port.name for port in (*interface.inputs, *interface.overridable)}
        self._feeds: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        if not isinstance(arr_on_cpu, np.ndarray):
            raise RuntimeError(f"input {name!r} must be an array, not {type(arr_on_cpu).__name__}")
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory at `buffer_ptr` alive."""
        check_device(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, shape, numeric_type(element_type)))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"the model has no input {name!r}")
        self._feeds[name] = ortvalue.value

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output."""
        check_device(device_type)
        if buffer_ptr is None:
            buffer = None
        elif element_type is None or shape is None:
            raise ValueError("`buffer_ptr` needs `element_type` and `shape`")
        else:
            buffer = array_at(buffer_ptr, shape, numeric_type(element_type))
        self._buffers[name] = self._results[name] = buffer

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = self._results[name] = ortvalue.value if ortvalue.is_tensor() else None

    def synchronize_inputs(self) -> None:
        """Does nothing: no copy is ever pending."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return list(map(OrtValue, self._results.values()))

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return deepcopy(list(self._results.values()))

    def clear_binding_inputs(self) -> None:
        self._feeds.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def _run(self, options: RunOptions | None) -> None:
        if not self._buffers:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            results = run_into(self._session, self._feeds, self._buffers, options)
        except _FAILURES as failure:
            raise RuntimeError(f"Error in execution: {detail(failure)}") from failure
        self._results = dict(zip(self._buffers, results))
