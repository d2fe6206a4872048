"""Options for sessions and for single runs, with onnxruntime's names and defaults."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

import numpy as np

from onnxjit.api import environment
from onnxjit.api.devices import read_providers
from onnxjit.api.settings import Settings
from onnxjit.api.values import OrtValue
from onnxjit.core import errors
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import Fail, InvalidArgument, error
from onnxjit.core.supplied import Supplied
from onnxjit.native.binding import Controls


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        """An attribute keeps the type of its default."""
        match default := getattr(self.__dataclass_fields__.get(name), "default", None):
            case bool():
                value = bool(value)
            case int():
                value = type(default)(operator.index(value))
            case str():
                value = os.fsdecode(value)
        object.__setattr__(self, name, value)

    def _add_entry(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"a config entry is two strings, not {key!r} and {value!r}")
        if not key:
            raise RuntimeError("a config key cannot be empty")
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions(_Options):
    intra_op_num_threads: int = 0
    """The most threads that one run uses. Zero means as many as the process may run at once."""
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    _lengths: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denoted: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _supplied: Supplied = field(default_factory=Supplied, init=False, repr=False)
    _providers: dict[str, Mapping[str, Any]] = field(default_factory=dict, init=False, repr=False)
    _is_cancelled: bool = field(default=False, init=False, repr=False)

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, length: int) -> None:
        self._lengths[name] = operator.index(length)

    def add_free_dimension_override_by_denotation(self, denotation: str, length: int) -> None:
        self._denoted[denotation.lower()] = operator.index(length)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Use this tensor in place of the model's initializer, if it has one of the name."""
        if not isinstance(value, OrtValue) or name in self._supplied.initializers:
            raise RuntimeError(f"initializer {name!r} must be given once, as an OrtValue")
        self._supplied.initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Likewise, but the model must have them. Their data files need not exist."""
        if len(names) != len(values):
            raise RuntimeError(f"there are {len(names)} names for {len(values)} initializers")
        for name, value in zip(names, values):
            self.add_initializer(name, value)
        self._supplied.required.update(names)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Give the contents of a model's external data files."""
        if not len(names) == len(buffers) == len(lengths):
            raise RuntimeError("each file needs a name, a buffer and a length")
        for name, buffer, length in zip(names, buffers, lengths):
            self._supplied.files[os.path.normpath(name)] = np.frombuffer(buffer, np.uint8, length)

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        """For the sessions that are given no providers of their own."""
        self._providers |= read_providers([name], [dict(options)])

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_load_cancellation_flag(self, cancel: bool) -> None:
        """Stop the loads that use these options, at the next kernel that they compile."""
        self._is_cancelled = cancel

    def register_custom_ops_library(self, path: str) -> None:
        raise error(
            Fail,
            f"{path} needs onnxruntime's C interface. "
            "Define its operators with register_operator or register_callback",
        )

    def register_operator(self, name: str, function: Callable[..., Any], domain: str = "") -> None:
        """Define an operator by a function over `onnxjit.graph`'s tensors, to be compiled."""
        self._supplied.operators["" if domain == "ai.onnx" else domain, name] = function

    def register_callback(
        self,
        name: str,
        function: Callable[..., Any],
        domain: str = "",
        results: Callable[..., Sequence[tuple[Any, Sequence[Any]]]] | None = None,
    ) -> None:
        """Define an operator by a function over NumPy arrays, which each run calls.

        `results` takes the same arguments, but symbolic, and lists each result's type and shape.
        Without it there is one result, like the first input.
        """
        from onnxjit.api.callbacks import Callback

        self.register_operator(name, Callback(function, results), domain)

    def __copy__(self) -> SessionOptions:
        """Later changes to either leave the other alone, but they share arrays."""
        twin = SessionOptions()
        for member in fields(self):
            setattr(twin, member.name, copy.copy(getattr(self, member.name)))
        return twin

    def _check_not_cancelled(self) -> None:
        if self._is_cancelled:
            raise error(errors.ModelLoadCanceled, "loading was cancelled through the options")

    def _threads(self) -> int:
        own = self.intra_op_num_threads
        return max(own if self.use_per_session_threads else environment.global_threads(), 0)

    def _spins(self) -> bool:
        return (
            self._entries.get("session.intra_op.allow_spinning") != "0"
            and self._entries.get("session.intra_op.spin_duration_us") != "0"
        )

    def _settings(self) -> Settings:
        precision = self._entries.get("onnxjit.precision", "full")
        if precision not in ("full", "reduced"):
            raise error(
                InvalidArgument, f"onnxjit.precision is 'full' or 'reduced', not {precision!r}"
            )
        for name, length in (self._lengths | self._denoted).items():
            if length < 0:
                raise error(InvalidArgument, f"the dimension {name!r} cannot be {length}")
        return Settings(
            optimized=self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
            reduced=precision == "reduced",
            lengths=tuple(sorted(self._lengths.items())),
            denoted_lengths=tuple(sorted(self._denoted.items())),
            supplied=copy.copy(self._supplied),
        )


@dataclass(slots=True, eq=False)
class RunOptions(_Options):
    only_execute_path_to_fetches: bool = False
    _words: Array = field(init=False, repr=False)
    """The driver's `Controls`, and then the word that cancels."""

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry

    def __post_init__(self) -> None:
        self._words = np.zeros(Controls.words + 1, np.int64)
        self._words[Controls.cancel] = self._words[-1:].ctypes.data

    @property
    def terminate(self) -> bool:
        """Setting it, from any thread, stops the runs that use these options."""
        return bool(self._words[-1])

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._words[-1] = bool(value)

    def __getstate__(self) -> dict[str, Any]:
        names = ["terminate", *(member.name for member in fields(self) if member.name != "_words")]
        return {name: copy.copy(getattr(self, name)) for name in names}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.__post_init__()
        for name, value in state.items():
            setattr(self, name, value)
