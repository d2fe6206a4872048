"""`InferenceSession`."""

from __future__ import annotations

import copy
import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxjit.api.engine import Engine
from onnxjit.api.feeds import prepare_feeds
from onnxjit.api.options import GraphOptimizationLevel, SessionOptions
from onnxjit.api.settings import Settings
from onnxjit.core.errors import InvalidArgument, error
from onnxjit.core.ports import Metadata, Port
from onnxjit.native.runtime import runtime

PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A length is a number, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]

    @staticmethod
    def of(port: Port) -> NodeArg:
        return NodeArg(port.name, port.type, list(port.shape or ()) if port.is_tensor else [])


class InferenceSession:
    """Compiles a model, given by its path or as bytes, and runs it.

    `progress` is called with the number of kernels compiled so far and the number needed.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        progress: Callable[[int, int], None] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        for provider in providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != PROVIDER:
                warnings.warn(
                    f"the provider {name!r} is not available, so {PROVIDER} is used", stacklevel=2
                )
        options = self._options = copy.deepcopy(sess_options) or SessionOptions()
        if options.intra_op_num_threads < 0:
            raise error(InvalidArgument, "intra_op_num_threads cannot be negative")
        precision = options._entries.get("onnxjit.precision", "full")
        if precision not in ("full", "reduced"):
            raise error(
                InvalidArgument, f"onnxjit.precision is 'full' or 'reduced', not {precision!r}"
            )
        optimized = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        self._engine = Engine(
            source,
            Settings(optimized, precision == "reduced"),
            options.intra_op_num_threads,
            progress,
        )
        self._output_names = self._engine.interface.output_names
        self._positions = {name: position for position, name in enumerate(self._output_names)}
        weakref.finalize(self, runtime().free_spare_memory).atexit = False

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Any]:
        """The named outputs, or all of them."""
        engine, results = self._engine, None
        for name in output_names or ():
            if name not in self._positions:
                raise error(
                    InvalidArgument,
                    f"Invalid output name: {name}. The model gives {list(self._positions)}",
                )
        for program in engine.programs.values():
            results = program.call(input_feed) if program.is_numeric else None
            break
        if type(results) is not list:
            results = engine.run(
                prepare_feeds(input_feed, engine.interface.inputs, engine.interface.overridable),
                self._output_names,
            )
        return (
            [results[self._positions[name]] for name in output_names] if output_names else results
        )

    def get_inputs(self) -> list[NodeArg]:
        return list(map(NodeArg.of, self._engine.interface.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(NodeArg.of, self._engine.interface.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(map(NodeArg.of, self._engine.interface.overridable))

    def get_modelmeta(self) -> Metadata:
        return self._engine.interface.metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]
