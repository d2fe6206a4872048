"""`IOBinding`: inputs and outputs that are named once and live in the caller's memory."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from onnxjit.api.devices import check_device
from onnxjit.api.options import RunOptions
from onnxjit.api.values import OrtValue, array_at, numeric_type
from onnxjit.api.variants import Shared
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import ERRORS, detail

if TYPE_CHECKING:
    from onnxjit.api.session import InferenceSession

_FAILURES: tuple[type[Exception], ...] = (*ERRORS, ValueError)


def _shared(feeds: Mapping[str, Any], buffers: Mapping[str, Array]) -> Shared:
    """The buffers that are exactly one feed each, which a run may then update where they lie."""
    arrays = {name: x for name, x in feeds.items() if isinstance(x, np.ndarray) and x.size}
    starts = {x.ctypes.data: name for name, x in arrays.items()}
    shared = []
    for output, buffer in buffers.items():
        if (name := starts.get(buffer.ctypes.data)) is not None:
            feed = arrays[name]
            plain = buffer.flags.c_contiguous and buffer.flags.writeable and feed.dtype.isnative
            if plain and _form(feed) == _form(buffer) and feed.dtype.kind not in "OUST":
                shared.append((output, name))
    # The feeds must not overlap, or updating one would change another.
    spans = (
        sorted((x.ctypes.data, x.ctypes.data + x.nbytes) for x in arrays.values()) if shared else []
    )
    apart = all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
    return tuple(shared) if apart and all(x.flags.c_contiguous for x in arrays.values()) else ()


def _form(value: Any) -> tuple[Any, ...]:
    return (value.dtype, value.shape) if isinstance(value, np.ndarray) else (type(value),)


class _Plan(NamedTuple):
    names: tuple[str, ...]
    shared: Shared
    buffers: list[tuple[str, Array]]
    """The outputs that have one."""


class IOBinding:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        interface = session._engine.interface
        self._input_names = {port.name for port in (*interface.inputs, *interface.overridable)}
        self._feeds: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}
        self._results: dict[str, Any] = {}
        self._plan: _Plan | None = None
        """Until something else is bound."""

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
        self._feeds[name], self._plan = ortvalue.value, None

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
        self.bind_ortvalue_output(name, OrtValue(buffer))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = self._results[name] = ortvalue.value if ortvalue.is_tensor() else None
        self._plan = None

    def synchronize_inputs(self) -> None:
        """Does nothing: no copy is ever pending."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return list(map(OrtValue, self._results.values()))

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return deepcopy(list(self._results.values()))

    def clear_binding_inputs(self) -> None:
        self._feeds, self._plan = {}, None

    def clear_binding_outputs(self) -> None:
        self._buffers, self._results, self._plan = {}, {}, None

    def _run(self, options: RunOptions | None) -> None:
        """A buffer may also be a feed."""
        session, (names, shared, buffers) = self._session, self._plan or self._planned()
        try:
            if shared:
                values = session._run_in_general(
                    session._checked_names(names), self._feeds, options, shared
                )
            else:
                values = session._run(names, self._feeds, options)
            results = dict(zip(names, values))
            if buffers:
                _deliver(results, buffers, shared)
        except _FAILURES as failure:
            raise RuntimeError(f"Error in execution: {detail(failure)}") from failure
        self._results = results

    def _planned(self) -> _Plan:
        if not self._buffers:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        buffers = {name: x for name, x in self._buffers.items() if x is not None}
        shared = _shared(self._feeds, buffers) if buffers else ()
        self._plan = _Plan(tuple(self._buffers), shared, list(buffers.items()))
        return self._plan


def _deliver(results: dict[str, Any], buffers: list[tuple[str, Array]], shared: Shared) -> None:
    """Into all the buffers or none. A run gives None for one that it has updated in place."""
    for name, buffer in buffers:
        if (result := results[name]) is None and name in dict(shared):
            results[name] = buffer
        elif _form(buffer) != _form(result):
            raise ValueError(f"output {name!r} is {_form(result)}, but its buffer {_form(buffer)}")
    for name, buffer in buffers:
        if results[name] is not buffer:
            buffer[...], results[name] = results[name], buffer
