"""A model with its compiled variants.

A variant is a program together with the guesses that it was traced on. The first is compiled on
loading and nearly always serves every run. A run that no variant's guards accept gets a new one.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.api.logs import LOGGER
from onnxjit.compiler import Constants, compile_function
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import ERRORS, Fail, error
from onnxjit.core.ports import Port
from onnxjit.native import llvm
from onnxjit.native.program import Mismatch, Program
from onnxjit.ops import load_model, trace_model
from onnxjit.rewrite import optimize

_MOST_VARIANTS = 32
_MOST_TRACES_FOR_A_RUN = 256
_MOST_VERSIONS_OF_A_BODY = 32


@dataclass(frozen=True, eq=False)
class Variant:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    program: Program


@dataclass
class _Findings:
    """What the attempts at one run have shown, for the next trace to follow."""

    hints: dict[str, int] = field(default_factory=dict)
    cases: dict[str, list[Mapping[str, int]]] = field(default_factory=dict)

    def add(self, mismatch: Mismatch) -> bool:
        """Whether another trace may get further."""
        loop, symbols = mismatch.loop, mismatch.symbols
        new = not symbols.items() <= self.hints.items()
        self.hints |= symbols
        if loop is None:
            return new
        cases = self.cases.get(loop, [{}])
        # The last version of the body gives way unless it has finished some step.
        self.cases[loop] = [*(cases if loop in symbols else cases[:-1]), symbols]
        return symbols not in cases and len(cases) < _MOST_VERSIONS_OF_A_BODY


class Engine:
    def __init__(
        self, source: Path | bytes, threads: int, optimized: bool, progress: llvm.Progress | None
    ) -> None:
        self.model = load_model(source)
        body = self.model.body
        self.inputs = [port for port in body.inputs if port.name not in body.weights]
        self.overridable = [port for port in body.inputs if port.name in body.weights]
        self.outputs = list(body.outputs)
        self.variants: list[Variant] = []
        """The one that was used last comes first. The list is replaced, never changed."""
        self.compilations = 0
        self._threads, self._optimized, self._progress = threads, optimized, progress
        self._constants, self._runs = Constants(), np.zeros(1, np.int64)
        self._compile_ahead()
        for weight in self.model.weights:
            weight.own()

    def run(
        self, feeds: Mapping[str, Any], outputs: tuple[str, ...], *controls: Array
    ) -> list[Any]:
        """`feeds` come from `prepare_feeds`."""
        findings = _Findings()
        candidates = [v for v in self.variants if (v.inputs, v.outputs) == (tuple(feeds), outputs)]
        for attempt in range(len(candidates) + _MOST_TRACES_FOR_A_RUN):
            fresh = attempt >= len(candidates)
            variant = self._compile_for(feeds, outputs, findings) if fresh else candidates[attempt]
            results = variant.program.run(feeds, *controls)
            if not isinstance(results, Mismatch):
                self._promote(variant)
                return results
            if not findings.add(results) and fresh:
                break
        raise error(Fail, "the model's ranks or axes depend on values that change within a run")

    def _compile_ahead(self) -> None:
        """Unless the first run's feeds are needed, to give a value or to mend a wrong guess."""
        facts, names = g.Facts(), tuple(port.name for port in self.outputs)
        try:
            function = trace_model(self.model, self.inputs, names, facts)
        except g.ValueNeeded:
            return
        except ERRORS:
            if facts.guessed_blindly:
                return
            raise
        self.outputs = list(map(_refined, self.outputs, function.results))
        self._promote(self._compile(function, self.inputs, names))

    def _compile_for(
        self, feeds: Mapping[str, Any], outputs: tuple[str, ...], findings: _Findings
    ) -> Variant:
        ports = [port for port in (*self.inputs, *self.overridable) if port.name in feeds]
        facts = g.Facts(findings.hints, findings.cases)
        return self._compile(trace_model(self.model, ports, outputs, facts, feeds), ports, outputs)

    def _compile(
        self, function: g.Function, ports: Sequence[Port], outputs: tuple[str, ...]
    ) -> Variant:
        function = optimize(function) if self._optimized else function
        names, start = tuple(port.name for port in ports), time.perf_counter()
        with llvm.LOCK:  # the constants are shared, and a fork must not find them half made
            image = compile_function(function, llvm.host(), self._constants, self._progress)
            self.compilations += 1
        LOGGER.info(
            "compiled %d kernels in %.2f s", len(image.kernels), time.perf_counter() - start
        )
        return Variant(names, outputs, Program(image, names, self._threads, self._runs))

    def _promote(self, variant: Variant) -> None:
        others = (other for other in self.variants if other is not variant)
        self.variants = [variant, *others][:_MOST_VARIANTS]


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
