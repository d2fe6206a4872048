"""Turns a model into images. A start from the cache imports neither this nor what it imports."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import onnxjit.graph as g
from onnxjit.api.settings import Settings
from onnxjit.api.variants import Findings, Interface, Shared, Variant
from onnxjit.cache.store import Store
from onnxjit.compiler import Constants, compile_function
from onnxjit.core.dtypes import DType
from onnxjit.core.errors import ERRORS
from onnxjit.core.limits import within_means
from onnxjit.core.logs import LOGGER
from onnxjit.core.ports import Port, fits
from onnxjit.core.sizes import Shape, Size
from onnxjit.core.type_codes import CODES, type_name
from onnxjit.native.host import host
from onnxjit.ops import load_model, trace_model
from onnxjit.providers.placement import Placement, with_operators
from onnxjit.rewrite import optimize

Progress = Callable[[int, int], None] | None


class Builder:
    """It pickles, together with its weights in their packed form."""

    @within_means()
    def __init__(self, source: Path | bytes, settings: Settings) -> None:
        self.model = load_model(source, with_operators(settings.supplied, settings.providers))
        self.settings, self.constants, body = settings, Constants(), self.model.body
        body.inputs[:] = (_with_lengths(port, settings) for port in body.inputs)
        self.placement = Placement(self.model, source, settings.providers)
        self.interface = Interface(
            [port for port in body.inputs if port.name not in body.weights],
            [port for port in body.inputs if port.name in body.weights],
            self._declared_outputs(),
            self.model.metadata,
        )

    @within_means()
    def build_ahead(self, store: Store | None, progress: Progress) -> Variant | None:
        """None if the first run's feeds are needed, to give a value or to mend a wrong guess."""
        facts, interface = g.Facts(), self.interface
        model = self.placement.model_for(interface.inputs, interface.output_names)
        try:
            function = trace_model(model, interface.inputs, interface.output_names, facts)
        except g.ValueNeeded:
            return None
        except ERRORS:
            if facts.guessed_blindly:
                return None
            raise
        names = _names_of_lengths(interface.inputs, function)
        interface.outputs = [
            _refined(
                port, x.dtype, tuple(map(facts.resolve, x.shape)), names, facts.guessed_blindly
            )
            for port, x in zip(self._declared_outputs(), function.results)
        ]
        return self._compile(function, interface.inputs, interface.output_names, store, progress)

    @within_means()
    def build_for(
        self,
        feeds: Mapping[str, Any],
        outputs: tuple[str, ...],
        findings: Findings,
        store: Store | None,
        progress: Progress,
        shared: Shared = (),
    ) -> Variant:
        ports = [
            port
            for port in (*self.interface.inputs, *self.interface.overridable)
            if port.name in feeds
        ]
        model = self.placement.model_for(ports, outputs)
        function = trace_model(
            model, ports, outputs, g.Facts(findings.hints, findings.cases), feeds
        )
        return self._compile(function, ports, outputs, store, progress, shared)

    @within_means()
    def let_go_of_files(self) -> None:
        for weight in self.model.weights:
            weight.own()

    def _declared_outputs(self) -> list[Port]:
        ports = (_with_lengths(x, self.settings) for x in self.model.body.outputs)
        return [replace(port, unproven=port.shape if port.is_tensor else None) for port in ports]

    def _compile(
        self,
        function: g.Function,
        ports: Sequence[Port],
        outputs: tuple[str, ...],
        store: Store | None,
        progress: Progress,
        shared: Shared = (),
    ) -> Variant:
        start, settings = time.perf_counter(), self.settings
        function = optimize(function) if settings.optimized else function
        names = tuple(port.name for port in ports)
        image = compile_function(
            function,
            host(),
            self.constants,
            reduced=settings.reduced,
            shared={outputs.index(output): names.index(name) for output, name in shared},
            store=store,
            progress=progress,
        )
        LOGGER.info(
            "compiled %d kernels in %.2f s", len(image.kernels), time.perf_counter() - start
        )
        return Variant(names, outputs, image, shared)


def _with_lengths(port: Port, settings: Settings) -> Port:
    if port.shape is None:
        return port
    named: dict[object, int] = dict(settings.lengths)
    denoted = dict(settings.denoted_lengths)
    shape = (
        n if isinstance(n, int) else named.get(n, denoted.get(denotation, n))
        for n, denotation in zip_longest(port.shape, port.denotations)
    )
    return replace(port, shape=tuple(shape))


def _names_of_lengths(ports: Sequence[Port], function: g.Function) -> dict[Size, str]:
    """Those that the inputs give just one name."""
    names: dict[Size, set[int | str | None]] = defaultdict(set)
    for port, parameter in zip(ports, function.parameters):
        for length, name in zip(parameter.shape, port.shape or ()):
            names[function.facts.resolve(length)].add(name)
    return {size: x for size, (x, *others) in names.items() if isinstance(x, str) and not others}


def _refined(
    port: Port, dtype: DType, found: Shape, names: Mapping[Size, str], guessed: bool
) -> Port:
    """An output as declared, with what that leaves open and the trace has found."""
    if not port.type and dtype in CODES:
        port = Port(port.name, f"tensor({type_name(dtype)})", dtype)
    if not port.is_tensor:
        return port
    declared = (None,) * len(found) if port.shape is None else port.shape
    if fits(found, declared):
        port = replace(port, unproven=None)
    if len(declared) != len(found):
        return replace(port, shape=None)

    def merged(n: int | str | None, size: Size) -> int | str | None:
        if guessed and n is not None:  # clients size their buffers by it
            return n
        if isinstance(size, int):
            return None if isinstance(n, int) and n != size else size
        return names.get(size) if n is None else n

    return replace(port, shape=tuple(map(merged, declared, found)))
