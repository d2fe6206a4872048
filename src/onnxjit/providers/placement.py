"""Shares a model's nodes out among providers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import onnxjit.graph as g
from onnxjit.core.dtypes import OBJECT
from onnxjit.core.errors import ERRORS, InvalidGraph, detail, error
from onnxjit.core.logs import LOGGER
from onnxjit.core.ports import Port
from onnxjit.core.supplied import Supplied
from onnxjit.ops import Model, trace_model
from onnxjit.ops.loading import parse_model, read_type
from onnxjit.ops.model import Body, Node
from onnxjit.providers.choice import CPU, REMOTE, REMOTE_OPERATOR, Chosen
from onnxjit.providers.interface import Part
from onnxjit.providers.steps import DOMAIN, Step, value_of

_UNTRACEABLE: tuple[type[Exception], ...] = (g.ValueNeeded, *ERRORS)


def with_operators(supplied: Supplied, providers: Sequence[Chosen]) -> Supplied:
    """What lets a model with the providers' own operators be read."""
    keys = [REMOTE_OPERATOR, *(key for x in providers for key in x.provider.operators)]
    return replace(supplied, operators=dict.fromkeys(keys, _unplaced) | supplied.operators)


def _unplaced(first: g.Tensor | None = None, *inputs: g.Tensor, **attributes: Any) -> None:
    raise NotImplementedError(
        f"only a provider runs it, and only outside functions. A server needs {REMOTE} "
        "with the option 'endpoint'"
    )


class Placement:
    """Nodes of the providers' own operators are replaced in the model itself."""

    def __init__(self, model: Model, source: Path | bytes, providers: Sequence[Chosen]) -> None:
        self._whole = self._split = model
        self.steps: list[Step] = []
        if not providers:
            return
        proto = parse_model(source)
        opsets = dict(model.opsets)
        model.opsets[DOMAIN] = 1
        self._take_own_operators(model.body, proto.graph, providers, opsets)
        if preferred := [chosen for chosen in providers if chosen.precedes_cpu]:
            try:
                survey = _Survey(model, proto.graph, opsets)
            except _UNTRACEABLE as failure:
                reason = detail(failure) or "the model's ranks are not known until it runs"
                LOGGER.warning("no nodes are offered to %s: %s", preferred[0].name, reason)
            else:
                nodes = survey.split(preferred, self.steps)
                self._split = replace(model, body=replace(model.body, nodes=nodes))

    def model_for(self, inputs: Sequence[Port], outputs: Sequence[str]) -> Model:
        """Parts hide their inner values and hold their weights, so a run that names one has none."""
        body = self._whole.body
        is_usual = {port.name for port in body.outputs}.issuperset(outputs) and not any(
            port.name in body.weights for port in inputs
        )
        return self._split if is_usual else self._whole

    def rows(self) -> list[tuple[str, str]]:
        """A provider and its operators for each part, and then for the rest."""
        rest = [node for node in self._split.body.nodes if node.domain != DOMAIN]
        parts = [*((step.provider_name, step.nodes) for step in self.steps), (CPU, rest)]
        return [(name, _listed(nodes)) for name, nodes in parts if nodes]

    def log(self) -> None:
        for name, operators in self.rows() if self._whole.opsets.get(DOMAIN) else ():
            LOGGER.info("placed on %s: %s", name, operators)

    def _take_own_operators(
        self,
        body: Body,
        graph: onnx.GraphProto,
        providers: Sequence[Chosen],
        opsets: dict[str, int],
    ) -> None:
        protos = {tuple(node.output): node for node in graph.node}
        declared = {x.name: x.type for x in (*graph.value_info, *graph.output) if x.type.ByteSize()}
        for position, node in enumerate(body.nodes):
            proto = protos[node.outputs]
            for attribute in proto.attribute:
                if isinstance(inner := node.attributes[attribute.name], Body):
                    self._take_own_operators(inner, attribute.g, providers, opsets)
            for chosen in providers:
                if (node.domain, node.op_type) in chosen.provider.operators:
                    inputs = list(dict.fromkeys(filter(None, node.inputs)))
                    outputs = list(_declared_outputs(node, declared))
                    step = Step(chosen, [node], [_copy(proto)], inputs, outputs, {}, opsets)
                    self.steps.append(step)
                    body.nodes[position] = step.node(with_fallback=False)
                    break


def _listed(nodes: Sequence[Node]) -> str:
    counts = Counter(node.op_type for node in nodes)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def _copy(node: onnx.NodeProto) -> onnx.NodeProto:
    """The original would keep the whole file in memory."""
    return onnx.NodeProto.FromString(node.SerializeToString())


def _declared_outputs(node: Node, declared: Mapping[str, onnx.TypeProto]) -> Iterator[Port]:
    for name in filter(None, node.outputs):
        port = read_type(name, declared.get(name, onnx.TypeProto()))
        if not port.is_tensor or port.shape is None:
            raise error(
                InvalidGraph,
                f"{node.label}: the model must declare the element type and the shape of {name!r}",
            )
        yield port


class _Survey:
    """The type of every value of the main graph, from a trace."""

    def __init__(self, model: Model, graph: onnx.GraphProto, opsets: dict[str, int]) -> None:
        self.model, self.opsets, body = model, opsets, model.body
        self.protos = {tuple(node.output): node for node in graph.node}
        needed, self.nodes = {port.name for port in body.outputs}, list[Node]()
        for node in reversed(body.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.reads, filter(None, node.outputs))
                self.nodes.append(node)
        self.nodes.reverse()
        names, inputs = sorted(needed), [x for x in body.inputs if x.name not in body.weights]
        self.tensors = dict(zip(names, trace_model(model, inputs, names, g.Facts()).results))
        self.constants = dict(body.weights)
        for node in self.nodes:
            made = {name: self.tensors[name] for name in node.outputs if name}
            if self.constants.keys() >= set(node.reads) and all(
                x.is_constant for x in made.values()
            ):
                self.constants |= {name: _evaluated(x) for name, x in made.items()}

    def split(self, providers: Sequence[Chosen], steps: list[Step]) -> list[Node]:
        """The graph's nodes, with one for each part. Those are added to `steps`.

        A node's stage is the most changes of provider on any path to it. So the nodes that share
        a provider and a stage can run as one, since no path leaves them and comes back.
        """
        made: dict[str, tuple[int, int | None]] = {}
        groups: dict[tuple[int, int | None], list[Node]] = defaultdict(list)
        for node in self.nodes:
            if not self.constants.keys().isdisjoint(node.outputs):
                groups[-1, None].append(node)
                continue
            owner = self._owner(node, providers)
            earlier = (made[name] for name in node.reads if name in made)
            stage = max((n + (other != owner) for n, other in earlier), default=0)
            made |= dict.fromkeys(node.outputs, (stage, owner))
            groups[stage, owner].append(node)
        leaving = {port.name for port in self.model.body.outputs}
        for key, group in groups.items():
            leaving.update(x for node in group for x in node.reads if made.get(x) != key)
        nodes = []
        for (_, owner), group in sorted(groups.items(), key=lambda item: item[0][0]):
            outputs = [name for node in group for name in node.outputs if name in leaving]
            # Arithmetic on sizes costs nothing in the compiled code.
            if owner is None or all(self.tensors[name].known is not None for name in outputs):
                nodes += group
            else:
                steps.append(self._step(providers[owner], group, outputs))
                nodes.append(steps[-1].node(with_fallback=True))
        kept = set(self.nodes)
        return nodes + [node for node in self.model.body.nodes if node not in kept]

    def _owner(self, node: Node, providers: Sequence[Chosen]) -> int | None:
        outputs = list(filter(None, node.outputs))
        if (
            node.bodies
            or node.definition is not None
            or (node.domain, node.op_type, node.overload) in self.model.functions
            or any(self.tensors[name].dtype is OBJECT for name in (*node.reads, *outputs))
            or any(x.t.external_data for x in self.protos[node.outputs].attribute)
        ):
            return None
        inputs, constants = self._reads([node])
        part = Part(
            [self.protos[node.outputs]],
            [value_of(name, self.tensors[name]) for name in inputs],
            [value_of(name, self.tensors[name]) for name in outputs],
            {name: weight.read() for name, weight in constants.items()},
            self.opsets,
        )
        return next((n for n, x in enumerate(providers) if x.provider.claims(part)), None)

    def _reads(self, nodes: Sequence[Node]) -> tuple[list[str], dict[str, g.Weight]]:
        made = {name for node in nodes for name in node.outputs}
        names = dict.fromkeys(name for node in nodes for name in node.reads if name not in made)
        constants = {name: self.constants[name] for name in names if name in self.constants}
        return [name for name in names if name not in constants], constants

    def _step(self, chosen: Chosen, nodes: Sequence[Node], outputs: Sequence[str]) -> Step:
        inputs, constants = self._reads(nodes)
        ports = [
            Port(name, "", x.dtype, tuple(n if isinstance(n, int) else str(n) for n in x.shape))
            for name, x in zip(outputs, map(self.tensors.__getitem__, outputs))
        ]
        lengths = {
            str(length): (position, axis)
            for position, name in enumerate(inputs)
            for axis, length in enumerate(self.tensors[name].shape)
        }
        protos = [_copy(self.protos[node.outputs]) for node in nodes]
        return Step(chosen, nodes, protos, inputs, ports, constants, self.opsets, lengths)


def _evaluated(x: g.Tensor) -> g.Weight:
    [array] = g.evaluate(g.Function(x.graph.facts, (), (), (x,)), [])
    return g.Weight.of(np.asarray(array, x.dtype.numpy), x.dtype)
