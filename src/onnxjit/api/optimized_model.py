"""Writes the file that `optimized_model_filepath` asks for.

It is standard ONNX, for tools such as quantisers to read, so it has only what makes a graph
plainer: constants are folded, batch normalisation joins its convolution, and unused parts go.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper

import onnxjit.graph as g
from onnxjit.api.builder import Builder
from onnxjit.api.settings import Settings
from onnxjit.core.dtypes import OBJECT, Array
from onnxjit.core.errors import Fail, error
from onnxjit.core.files import replacing
from onnxjit.ops import Model, trace_model
from onnxjit.ops.loading import Reader, parse_model
from onnxjit.ops.model import Node

_DATA_FILE = "session.optimized_model_external_initializers_file_name"
_LEAST_EXTERNAL_BYTES = "session.optimized_model_external_initializers_min_size_in_bytes"
_MOST_INLINE_BYTES = 2_000_000_000  # protobuf's limit, less room for the graph
_PAGE = 4096
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "DequantizeLinear", "Optional")


def save_optimized(
    source: Path | bytes, settings: Settings, path: Path, entries: Mapping[str, str]
) -> None:
    model, proto = Builder(source, settings).model, parse_model(source)
    graph, body = proto.graph, model.body
    arrays = {name: weight.read() for name, weight in body.weights.items()}
    by_outputs = {tuple(node.output): node for node in graph.node}
    nodes = {node: by_outputs[node.outputs] for node in body.nodes}
    if settings.optimized:
        _fold_constants(model, nodes, arrays)
        _fold_normalization(model, nodes, arrays)
    needed = {port.name for port in (*body.inputs, *body.outputs)}
    for node in reversed(list(nodes)):
        if needed.isdisjoint(nodes[node].output):
            del nodes[node]
        else:
            needed.update(nodes[node].input, *(inner.outer for inner in node.bodies))

    ports = {port.name: port for port in body.inputs}
    _refill(graph.input, [x for x in graph.input if x.name in ports])
    for value in graph.input:
        for dim, length in zip(value.type.tensor_type.shape.dim, ports[value.name].shape or ()):
            if isinstance(length, int):
                dim.dim_value = length
    _refill(graph.node, list(nodes.values()))
    _refill(graph.value_info, [x for x in graph.value_info if x.name in needed - arrays.keys()])
    del graph.initializer[:], graph.sparse_initializer[:]
    reader = Reader(source, settings.supplied)
    for tensor in _tensors(proto):
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(reader.tensor(tensor).read(), tensor.name))
    graph.initializer.extend(
        numpy_helper.from_array(x, n) for n, x in arrays.items() if n in needed
    )
    proto.ir_version = max(proto.ir_version, 4)  # before that, every initializer is an input too
    try:
        _write(proto, path, entries)
    except OSError as failure:
        raise error(Fail, f"the optimised model cannot be written to {path}: {failure}") from None


def _refill(field: Any, items: list[Any]) -> None:
    copies = [type(item).FromString(item.SerializeToString()) for item in items]
    del field[:]
    field.extend(copies)


def _tensors(message: Any) -> Iterator[TensorProto]:
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(item)


def _fold_constants(model: Model, nodes: dict[Node, NodeProto], arrays: dict[str, Array]) -> None:
    constant = arrays.keys() - {port.name for port in model.body.inputs}
    outputs, foldable = {port.name for port in model.body.outputs}, {}
    for node in nodes:
        plain = not (node.domain or node.bodies or node.op_type.startswith(_NEVER_FOLDED))
        if plain and constant.issuperset(node.reads) and outputs.isdisjoint(node.outputs):
            constant.update(node.outputs)
            foldable[node] = [name for name in node.outputs if name]
    read = {name for node in nodes if node not in foldable for name in node.reads}
    last = {node: names for node, names in foldable.items() if not read.isdisjoint(names)}
    wanted = [name for names in last.values() for name in names]
    function = trace_model(model, [], wanted, g.Facts())
    results = zip(wanted, function.results, g.evaluate(function, []))
    values = {name: np.asarray(x, t.dtype.numpy) for name, t, x in results if t.dtype is not OBJECT}
    for node, names in last.items():
        if values.keys() >= set(names):
            arrays.update((name, values[name]) for name in names)
            del nodes[node]


def _fold_normalization(
    model: Model, nodes: dict[Node, NodeProto], arrays: dict[str, Array]
) -> None:
    constant = arrays.keys() - {port.name for port in model.body.inputs}
    uses = Counter(name for node in nodes for name in node.reads)
    uses.update(port.name for port in model.body.outputs)
    convolutions = {n.outputs[0]: n for n in nodes if (n.domain, n.op_type) == ("", "Conv")}
    for node in [n for n in nodes if (n.domain, n.op_type) == ("", "BatchNormalization")]:
        first = convolutions.get(node.inputs[0])
        names = [f"{node.outputs[0]}_folded_{part}" for part in ("weight", "bias")]
        if (
            first is None
            or uses[node.inputs[0]] > 1
            or any(node.outputs[1:])
            or node.attributes.get("training_mode")
            or not node.attributes.get("spatial", 1)
            or not constant.issuperset([*first.reads[1:], *node.inputs[1:]])
            or any(name in uses for name in names)
        ):
            continue
        scale, shift, mean, variance = (arrays[x].astype(np.float64) for x in node.inputs[1:])
        weight, *bias = (arrays[name] for name in first.reads[1:])
        factor = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        folded = (weight.T * factor).T, ((bias[0] if bias else 0) - mean) * factor + shift
        arrays.update((name, x.astype(weight.dtype)) for name, x in zip(names, folded))
        nodes[first].input[1:], nodes[first].output[0] = names, node.outputs[0]
        del nodes[node]


def _write(proto: onnx.ModelProto, path: Path, entries: Mapping[str, str]) -> None:
    sizes = [(tensor, len(tensor.raw_data)) for tensor in _tensors(proto)]
    location = entries.get(_DATA_FILE)
    if location or sum(size for _, size in sizes) > _MOST_INLINE_BYTES:
        location = location or f"{path.name}.data"
        least = max(int(entries.get(_LEAST_EXTERNAL_BYTES, 1024)), 1)
        with replacing(path.parent / location) as file:
            for tensor, size in sizes:
                if size >= least:
                    file.write(bytes(-file.tell() % _PAGE))
                    onnx.external_data_helper.set_external_data(tensor, location, file.tell(), size)
                    file.write(tensor.raw_data)
                    tensor.ClearField("raw_data")
    with replacing(path) as file:
        file.write(proto.SerializeToString())
