"""Reads a model from a path or from bytes, and refuses one that is broken."""

from __future__ import annotations

import graphlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto

from onnxjit.core import errors
from onnxjit.core.errors import Fail, InvalidGraph, InvalidProtobuf, NoSuchFile, error
from onnxjit.core.files import data_path, signature
from onnxjit.core.ports import Metadata, Port
from onnxjit.core.supplied import Supplied
from onnxjit.core.type_codes import CODES
from onnxjit.graph import Weight
from onnxjit.ops import registry
from onnxjit.ops.model import Body, LocalFunction, Model, Node, Reference
from onnxjit.ops.tensors import (
    element_type,
    read_sparse_weight,
    read_weight,
    stored_bytes,
    type_name,
)


def load_model(source: Path | bytes, supplied: Supplied | None = None) -> Model:
    proto, reader = parse_model(source), Reader(source, supplied or Supplied())
    body = reader.graph(proto.graph)
    if proto.ir_version < 4:  # these had to list every initializer as an input
        body.inputs[:] = (port for port in body.inputs if port.name not in body.weights)
    if missing := reader.supplied.required - reader.replaced:
        raise error(Fail, f"the model has no initializer {min(missing)!r} to replace")
    model = Model(
        body,
        _opsets(proto.opset_import),
        {(_domain(f.domain), f.name, f.overload): reader.function(f) for f in proto.functions},
        Metadata(
            proto.producer_name,
            proto.graph.name,
            proto.domain,
            proto.doc_string,
            proto.graph.doc_string,
            proto.model_version if proto.HasField("model_version") else 2**63 - 1,
            {entry.key: entry.value for entry in proto.metadata_props},
        ),
        reader.weights,
        reader.data_files,
    )
    _check(model)
    return model


def parse_model(source: Path | bytes) -> onnx.ModelProto:
    name = f"the file {source}" if isinstance(source, Path) else "the data"
    try:
        proto = onnx.ModelProto.FromString(
            source.read_bytes() if isinstance(source, Path) else source
        )
    except FileNotFoundError:
        raise error(NoSuchFile, f"{name} does not exist") from None
    except OSError as failure:
        raise error(Fail, f"{name} cannot be read: {failure.strerror}") from None
    except DecodeError:
        raise error(InvalidProtobuf, f"{name} is not an ONNX model, or is cut short") from None
    if not proto.HasField("graph"):
        raise error(InvalidProtobuf, f"{name} is not an ONNX model: it holds no graph")
    if proto.ir_version > onnx.IR_VERSION:
        newest = f"the installed onnx stops at {onnx.IR_VERSION}"
        raise error(Fail, f"{name} has IR version {proto.ir_version}, but {newest}")
    return proto


def _text(field: str) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(field, bytes):
        raise error(InvalidProtobuf, f"the name {field!r} is not valid text")
    return field


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else _text(name)


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {_domain(entry.domain): entry.version for entry in imports}
    for domain, version in opsets.items():
        if not 0 <= version < 2**31:
            raise error(InvalidGraph, f"{version} is no version of the domain {domain!r}")
    if opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise error(
            Fail, f"the model needs opset {opsets['']}, but the installed onnx stops at {newest}"
        )
    return opsets


def _check(model: Model) -> None:
    if model.body.outer:
        raise error(InvalidGraph, f"the model reads {model.body.outer[0]!r}, which nothing defines")
    for port in model.body.inputs:
        if not port.type:
            raise error(InvalidGraph, f"input {port.name!r} has no type")
    parts = [
        (model.body, model.opsets),
        *((f.body, model.opsets | f.opsets) for f in model.functions.values()),
    ]
    for body, opsets in parts:
        for node in body.all_nodes():
            if (node.domain, node.op_type, node.overload) not in model.functions:
                registry.find(node, opsets)


def read_type(name: str, proto: onnx.TypeProto) -> Port:
    match proto.WhichOneof("value"):
        case "tensor_type" if proto.tensor_type.elem_type:
            dtype, dims = element_type(proto.tensor_type.elem_type), proto.tensor_type.shape.dim
            shape = tuple(
                d.dim_value
                if d.HasField("dim_value") and d.dim_value >= 0
                else _text(d.dim_param) or None
                for d in dims
            )
            return Port(
                name,
                f"tensor({type_name(dtype)})",
                dtype,
                shape if proto.tensor_type.HasField("shape") else None,
                tuple(d.denotation.lower() for d in dims),
            )
        case "sequence_type":
            prefix, inner = "seq(", proto.sequence_type.elem_type
        case "optional_type":
            prefix, inner = "optional(", proto.optional_type.elem_type
        case "map_type":
            prefix, inner = (
                f"map({type_name(element_type(proto.map_type.key_type))},",
                proto.map_type.value_type,
            )
        case "sparse_tensor_type":
            raise NotImplementedError("sparse inputs and outputs are not supported")
        case _:
            return Port(name)
    item = read_type(name, inner)
    return Port(name, f"{prefix}{item.type})", item.dtype, item.shape)


def _in_order(
    nodes: list[Node], defined: Iterable[str]
) -> tuple[list[Node], dict[str, Node | None]]:
    """The nodes after their inputs, and what defines each name."""
    makers: dict[str, Node | None] = dict.fromkeys(defined)
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in makers:
                raise error(InvalidGraph, f"{node.label} defines {name!r} a second time")
            makers[name] = node
    needs = {node: [maker for name in node.reads if (maker := makers.get(name))] for node in nodes}
    position = {node: number for number, node in enumerate(nodes)}
    if all(position[maker] < position[node] for node in nodes for maker in needs[node]):
        return nodes, makers
    try:
        return list(graphlib.TopologicalSorter(needs).static_order()), makers
    except graphlib.CycleError as cycle:
        raise error(InvalidGraph, f"{cycle.args[1][0].label} depends on its own output") from None


class Reader:
    def __init__(self, source: Path | bytes, supplied: Supplied) -> None:
        self.path = source.absolute() if isinstance(source, Path) else None
        self.supplied = supplied
        self.replaced: set[str] = set()
        self.weights: list[Weight] = []
        self.data_files: dict[str, tuple[int, ...]] = {}

    def graph(self, proto: onnx.GraphProto) -> Body:
        weights = {x.name: self._initializer(x) for x in proto.initializer}
        weights |= {
            x.values.name: self._weight(read_sparse_weight, x, x.values.name)
            for x in proto.sparse_initializer
        }
        inputs, outputs = ([self._port(x) for x in side] for side in (proto.input, proto.output))
        return self._body(inputs, outputs, proto.node, weights)

    def function(self, proto: onnx.FunctionProto) -> LocalFunction:
        body = self._body([*map(Port, proto.input)], [*map(Port, proto.output)], proto.node, {})
        if body.outer:
            raise error(
                InvalidGraph,
                f"function {proto.name!r} reads {body.outer[0]!r}, which nothing defines",
            )
        return LocalFunction(
            body,
            _opsets(proto.opset_import),
            {a.name: self.attribute(a) for a in proto.attribute_proto},
        )

    def attribute(self, proto: AttributeProto) -> Any:
        if proto.ref_attr_name:
            return Reference(proto.ref_attr_name)
        match proto.type:
            case AttributeProto.TENSOR:
                return self.tensor(proto.t, proto.name)
            case AttributeProto.SPARSE_TENSOR:
                return self._weight(read_sparse_weight, proto.sparse_tensor, proto.name)
            case AttributeProto.GRAPH:
                return self.graph(proto.g)
            case AttributeProto.TYPE_PROTO:
                return read_type(proto.name, proto.tp)
        return registry.plain_attribute(proto)

    def tensor(self, proto: onnx.TensorProto, name: str = "") -> Weight:
        return self._weight(self._read, proto, proto.name or name)

    def _initializer(self, proto: onnx.TensorProto) -> Weight:
        if (array := self.supplied.initializers.get(proto.name)) is None:
            return self.tensor(proto)
        weight = Weight.of(array)
        if (CODES[weight.dtype], weight.shape) != (proto.data_type, tuple(proto.dims)):
            own = f"{element_type(proto.data_type)}{list(proto.dims)}"
            raise error(Fail, f"initializer {proto.name!r} is {own}, so {weight} cannot replace it")
        weight.borrowed = True
        self.replaced.add(proto.name)
        self.weights.append(weight)
        return weight

    def _read(self, proto: onnx.TensorProto, find_data: Callable[[str], Path]) -> Weight:
        entries = {entry.key: entry.value for entry in proto.external_data}
        if (
            entries
            and (name := os.path.normpath(entries.get("location", ""))) in self.supplied.files
        ):
            size = stored_bytes(element_type(proto.data_type), tuple(proto.dims))
            data = self.supplied.files[name][int(entries.get("offset", 0)) :][:size].tobytes()
            proto = onnx.TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=data)
        return read_weight(proto, find_data)

    def _body(
        self,
        inputs: list[Port],
        outputs: list[Port],
        protos: Iterable[onnx.NodeProto],
        weights: dict[str, Weight],
    ) -> Body:
        nodes, makers = _in_order(
            list(map(self._node, protos)), [*weights, *(port.name for port in inputs)]
        )
        read = [*(name for node in nodes for name in node.reads), *(port.name for port in outputs)]
        return Body(
            inputs,
            outputs,
            nodes,
            weights,
            list(dict.fromkeys(name for name in read if name not in makers)),
        )

    def _node(self, proto: onnx.NodeProto) -> Node:
        outputs = tuple(proto.output)
        name = (
            repr(proto.name) if proto.name else f"with output {next(filter(None, outputs), '')!r}"
        )
        label = f"{proto.op_type} node {name}"
        try:
            attributes = {_text(x.name): self.attribute(x) for x in proto.attribute}
        except ValueError as failure:
            raise error(InvalidGraph, f"{label} has a broken attribute: {failure}") from None
        return Node(
            label,
            _domain(proto.domain),
            _text(proto.op_type),
            tuple(proto.input),
            outputs,
            attributes,
            proto.overload,
            self.supplied.operators.get((_domain(proto.domain), proto.op_type)),
        )

    def _find_data(self, location: str) -> Path:
        path = data_path(location, self.path)
        self.data_files.setdefault(location, signature(path.stat()))
        return path

    def _port(self, proto: onnx.ValueInfoProto) -> Port:
        port: Port = _blaming(
            f"value {proto.name!r}", lambda: read_type(_text(proto.name), proto.type)
        )
        return port

    def _weight(
        self, read: Callable[[Any, Callable[[str], Path]], Weight], proto: Any, name: str
    ) -> Weight:
        self.weights.append(_blaming(f"tensor {name!r}", lambda: read(proto, self._find_data)))
        return self.weights[-1]


def _blaming(subject: str, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except FileNotFoundError as failure:
        raise error(NoSuchFile, f"{subject}: {failure}") from None
    except NotImplementedError as failure:
        raise error(errors.NotImplemented, f"{subject}: {failure}") from None
    except (ValueError, TypeError, IndexError, OSError) as failure:
        raise error(InvalidGraph, f"{subject}: {failure}") from None
