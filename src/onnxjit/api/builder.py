"""Turns a model into images. A start from the cache imports neither this nor what it imports."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnxjit.graph as g
from onnxjit.api.settings import Settings
from onnxjit.api.variants import Findings, Interface, Variant
from onnxjit.cache.store import Store
from onnxjit.compiler import Constants, compile_function
from onnxjit.core.errors import ERRORS
from onnxjit.core.logs import LOGGER
from onnxjit.core.ports import Port
from onnxjit.native.host import host
from onnxjit.ops import load_model, trace_model
from onnxjit.rewrite import optimize

Progress = Callable[[int, int], None] | None


class Builder:
    """It pickles, together with its weights in their packed form."""

    def __init__(self, source: Path | bytes, settings: Settings) -> None:
        self.model, self.settings, self.constants = load_model(source), settings, Constants()
        body, fixed = self.model.body, dict(settings.lengths)
        body.inputs[:] = (_with_lengths(port, fixed) for port in body.inputs)
        self.interface = Interface(
            [port for port in body.inputs if port.name not in body.weights],
            [port for port in body.inputs if port.name in body.weights],
            [_with_lengths(port, fixed) for port in body.outputs],
            self.model.metadata,
        )

    def build_ahead(self, store: Store | None, progress: Progress) -> Variant | None:
        """None if the first run's feeds are needed, to give a value or to mend a wrong guess."""
        facts, interface = g.Facts(), self.interface
        try:
            function = trace_model(self.model, interface.inputs, interface.output_names, facts)
        except g.ValueNeeded:
            return None
        except ERRORS:
            if facts.guessed_blindly:
                return None
            raise
        interface.outputs = list(map(_refined, interface.outputs, function.results))
        return self._compile(function, interface.inputs, interface.output_names, store, progress)

    def build_for(
        self,
        feeds: Mapping[str, Any],
        outputs: tuple[str, ...],
        findings: Findings,
        store: Store | None,
        progress: Progress,
    ) -> Variant:
        ports = [
            port
            for port in (*self.interface.inputs, *self.interface.overridable)
            if port.name in feeds
        ]
        function = trace_model(
            self.model, ports, outputs, g.Facts(findings.hints, findings.cases), feeds
        )
        return self._compile(function, ports, outputs, store, progress)

    def let_go_of_files(self) -> None:
        for weight in self.model.weights:
            weight.own()

    def _compile(
        self,
        function: g.Function,
        ports: Sequence[Port],
        outputs: tuple[str, ...],
        store: Store | None,
        progress: Progress,
    ) -> Variant:
        start, settings = time.perf_counter(), self.settings
        function = optimize(function) if settings.optimized else function
        image = compile_function(
            function,
            host(),
            self.constants,
            reduced=settings.reduced,
            store=store,
            progress=progress,
        )
        LOGGER.info(
            "compiled %d kernels in %.2f s", len(image.kernels), time.perf_counter() - start
        )
        return Variant(tuple(port.name for port in ports), outputs, image)


def _with_lengths(port: Port, fixed: Mapping[str, int]) -> Port:
    if port.shape is None:
        return port
    return replace(
        port, shape=tuple(fixed.get(n, n) if isinstance(n, str) else n for n in port.shape)
    )


def _refined(port: Port, result: g.Tensor) -> Port:
    """An output's declared shape, with the lengths that it leaves open and the trace has found."""
    if not port.is_tensor or (port.shape is not None and len(port.shape) != result.rank):
        return port
    declared = port.shape or (None,) * result.rank
    shape = (
        found if isinstance(found, int) and not isinstance(n, int) else n
        for n, found in zip(declared, result.shape)
    )
    return replace(port, shape=tuple(shape))
