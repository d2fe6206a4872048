"""A part of a graph as one node, which the compiled program hands to a provider."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import onnx

import onnxjit.graph as g
from onnxjit.core.dtypes import Array, as_text
from onnxjit.core.errors import EPFail, detail, error
from onnxjit.core.logs import LOGGER
from onnxjit.core.ports import Port
from onnxjit.core.sizes import Size, equal
from onnxjit.ops.model import Body, Node
from onnxjit.providers.choice import CPU, Chosen
from onnxjit.providers.interface import Part, Runner, Value

DOMAIN = "onnxjit.providers"


def value_of(name: str, x: g.Tensor) -> Value:
    shape = tuple(n if isinstance(n, int) else None for n in x.shape)
    return Value(name, x.dtype.numpy, shape, x.known is not None and x.dtype.kind == "int")


@dataclass(eq=False)
class Step:
    chosen: Chosen
    nodes: Sequence[Node]
    protos: Sequence[onnx.NodeProto]
    inputs: Sequence[str]
    outputs: Sequence[Port]
    """Their shapes are only expected. A name stands for the length in `lengths`."""
    constants: dict[str, g.Weight]
    opsets: dict[str, int]
    lengths: dict[str, tuple[int, int]] = field(default_factory=dict)
    """An input and an axis."""
    has_failed: bool = False
    _runners: dict[tuple[Value, ...], Runner] = field(default_factory=dict)

    @property
    def provider_name(self) -> str:
        return CPU if self.has_failed else self.chosen.name

    def node(self, *, with_fallback: bool) -> Node:
        first, others = self.nodes[0].label, len(self.nodes) - 1
        label = f"{first}{f' and {others} more' if others else ''} on {self.chosen.name}"
        attributes: dict[str, Any] = {"step": self}
        if with_fallback:
            ports = list(map(Port, self.inputs)), list(self.outputs)
            attributes["fallback"] = Body(*ports, list(self.nodes), {}, list(self.constants))
        outputs = tuple(port.name for port in self.outputs)
        return Node(
            label, DOMAIN, "Step", tuple(self.inputs), outputs, attributes, definition=_trace_step
        )

    def runner(self, tensors: Sequence[g.Tensor]) -> Runner:
        inputs = tuple(map(value_of, self.inputs, tensors))
        if inputs not in self._runners:
            outputs = [
                Value(port.name, port.dtype.numpy, (None,) * len(port.shape or ()))
                for port in self.outputs
                if port.dtype
            ]
            constants = {name: weight.read() for name, weight in self.constants.items()}
            part = Part(self.protos, inputs, outputs, constants, self.opsets)
            runner = self.chosen.provider.compile(part)
            self._runners[inputs] = partial(_run, g.current().origin, runner, outputs)
        return self._runners[inputs]

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _runners={}))


def _run(label: str, runner: Runner, outputs: Sequence[Value], *inputs: Array) -> list[Array]:
    try:
        results = list(map(np.asarray, runner(*inputs)))
        if len(results) != len(outputs):
            raise ValueError(f"it gave {len(results)} results, not {len(outputs)}")
        for x, wanted in zip(results, outputs):
            if (x.dtype, x.ndim) != (wanted.dtype, len(wanted.shape)):
                raise ValueError(
                    f"{wanted.name!r} came back as {x.dtype}{list(x.shape)}, "
                    f"but the model expects {wanted.dtype} of rank {len(wanted.shape)}"
                )
    except MemoryError:
        raise
    except Exception as failure:
        raise error(EPFail, f"{label}: {detail(failure)}") from failure
    return [as_text(x) if x.dtype == object else x for x in results]


def _trace_step(*inputs: g.Tensor, step: Step, fallback: Any = None) -> Sequence[g.Tensor]:
    origin = g.current().origin
    try:
        runner = None if step.has_failed else step.runner(inputs)
    except Exception as failure:
        if fallback is None:
            raise error(EPFail, f"{origin}: {detail(failure)}") from failure
        LOGGER.warning("%s cannot be compiled, so %s is used: %s", origin, CPU, failure)
        runner, step.has_failed = None, True
    if runner is None:
        return list(fallback(*inputs))
    types = [(x.dtype, [None] * len(x.shape or ())) for x in step.outputs if x.dtype]
    results = g.call_python(runner, inputs, types)
    named: dict[object, Size] = {
        name: inputs[position].shape[axis] for name, (position, axis) in step.lengths.items()
    }
    for result, port in zip(results, step.outputs):
        for found, expected in zip(result.shape, port.shape or ()):
            if (size := expected if isinstance(expected, int) else named.get(expected)) is not None:
                g.assume(equal(found, size))
    return results
