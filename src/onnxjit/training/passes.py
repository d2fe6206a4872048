"""Runs a training or evaluation model on a batch and a state's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import ModelProto

import onnxjit.graph as g
from onnxjit.api.builder import Builder
from onnxjit.api.engine import Engine
from onnxjit.api.feeds import prepare_feeds
from onnxjit.api.options import SessionOptions
from onnxjit.api.variants import Variant
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import InvalidArgument, error
from onnxjit.core.ports import Port
from onnxjit.native.program import Mismatch, Program
from onnxjit.training.differentiation import with_gradients
from onnxjit.training.state import CheckpointState


class _Builder(Builder):
    """Its variants give the gradients of `variables` after the model's outputs."""

    def __init__(
        self,
        model: ModelProto,
        options: SessionOptions,
        constants: Mapping[str, Array],
        variables: Sequence[str],
    ) -> None:
        super().__init__(model.SerializeToString(), options._settings())
        body, self._variables = self.model.body, variables
        body.weights |= {name: g.Weight.of(array) for name, array in constants.items()}
        for ports in body.inputs, self.interface.inputs:
            ports[:] = (port for port in ports if port.name not in constants)

    def _compile(
        self, function: g.Function, ports: Sequence[Port], *rest: Any, **more: Any
    ) -> Variant:
        if self._variables:
            names = [port.name for port in ports]
            function = with_gradients(function, list(map(names.index, self._variables)))
        return super()._compile(function, ports, *rest, **more)


class Pass:
    def __init__(
        self,
        model: ModelProto,
        note: Mapping[str, Any],
        state: CheckpointState,
        options: SessionOptions,
    ) -> None:
        self.revision, self._contents = state.revision, state.contents
        self._fed = {name: state.arrays[name] for name in (*note["trainable"], *note["statistics"])}
        constants = {name: x for name, x in state.arrays.items() if name not in self._fed}
        variables = state.contents.trainable if note["kind"] == "training" else []
        builder = _Builder(model, options, constants, variables)
        self._engine = Engine.of(builder, options._threads(), options._spins())
        self._names = [port.name for port in builder.interface.inputs if port.name not in self._fed]

    def __call__(self, batch: Sequence[Any]) -> list[Any]:
        if len(batch) != len(self._names):
            raise error(
                InvalidArgument, f"the model takes {self._names}, but got {len(batch)} inputs"
            )
        feeds, interface = self._fed.copy(), self._engine.interface
        feeds.update(zip(self._names, batch))
        if (program := self._engine.latest[1]) and program.checks_its_feeds:
            self._rewind()
            if type(results := program.call(feeds)) is list:
                return results
        feeds = prepare_feeds(feeds, interface.inputs, ())
        return self._engine.run(feeds, interface.output_names, through=self._attempt)

    def _attempt(self, program: Program, feeds: Mapping[str, Any]) -> list[Any] | Mismatch:
        self._rewind()
        return program.run(feeds)

    def _rewind(self) -> None:
        """Random numbers depend on the state alone, however many runs have failed."""
        runs = self._engine.runs
        runs[0], runs[1] = self._contents.batches, self._contents.seed
