"""The ONNX files of training: ordinary models, with a note in their metadata."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from onnxjit.core.dtypes import Array
from onnxjit.core.errors import InvalidArgument, error
from onnxjit.core.files import replacing
from onnxjit.ops.loading import parse_model

Source: TypeAlias = str | os.PathLike[str] | ModelProto
_KEY, _VERSION = "onnxjit.training", 1
_LARGEST_FILE = (1 << 31) - (1 << 24)


def read(source: Source) -> ModelProto:
    """A model of the caller's own, with any external data."""
    if isinstance(source, ModelProto):
        model = ModelProto()
        model.CopyFrom(source)
        return model
    model = parse_model(Path(source))
    onnx.load_external_data_for_model(model, str(Path(source).parent))
    return model


def write(model: ModelProto, path: Path) -> None:
    if sum(x.ByteSize() for x in model.graph.initializer) > _LARGEST_FILE:
        path.with_name(data := f"{path.name}.data").unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=True, location=data)
        return
    with replacing(path) as file:
        file.write(model.SerializeToString())


def annotate(model: ModelProto, kind: str, **note: Any) -> ModelProto:
    _erase_note(model)
    model.metadata_props.add(
        key=_KEY, value=json.dumps({"version": _VERSION, "kind": kind, **note})
    )
    return model


def read_artifact(source: Source, kind: str) -> tuple[ModelProto, dict[str, Any]]:
    """The model and its note."""
    model, name = read(source), "the model" if isinstance(source, ModelProto) else os.fspath(source)
    note = json.loads(next((x.value for x in model.metadata_props if x.key == _KEY), "{}"))
    if not note:
        problem = (
            "was not made by onnxjit.training.artifacts.generate_artifacts. Artifacts from "
            "onnxruntime cannot be used: generate them again from the original model"
        )
    elif note["version"] != _VERSION:
        problem = f"has version {note['version']}, and this onnxjit reads version {_VERSION}"
    elif note["kind"] != kind:
        problem = f"is the {note['kind']} model, and the {kind} model is needed here"
    else:
        return model, note
    raise error(InvalidArgument, f"{name} {problem}")


def _erase_note(model: ModelProto) -> None:
    keep(model.metadata_props, [x for x in model.metadata_props if x.key != _KEY])


def keep(field: Any, items: Iterable[Any]) -> None:
    """Make a repeated field hold these."""
    kept = list(items)
    del field[:]
    field.extend(kept)


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        yield from _bodies(node)


def _bodies(node: NodeProto) -> Iterator[GraphProto]:
    return (body for a in node.attribute if a.HasField("g") for body in graphs_in(a.g))


def is_gathering_statistics(node: NodeProto) -> bool:
    return node.op_type == "BatchNormalization" and any(node.output[1:])


def switch_to_inference(model: ModelProto) -> None:
    """Turn dropout off, and have batch normalisation use its running statistics."""
    nodes = [node for graph in graphs_in(model.graph) for node in graph.node]
    for node in *nodes, *(node for function in model.functions for node in function.node):
        if node.op_type == "Dropout":
            del node.input[2:]
        elif node.op_type == "BatchNormalization":
            del node.output[1:]
            keep(node.attribute, [a for a in node.attribute if a.name != "training_mode"])


def set_outputs(graph: GraphProto, names: Sequence[str]) -> None:
    """What was declared of the old outputs is kept, for when they are wanted again."""
    declared = {x.name: x for x in (*graph.value_info, *graph.input, *graph.output)}
    known = {*declared, *(name for node in graph.node for name in node.output)}
    if missing := [name for name in names if name not in known]:
        raise error(InvalidArgument, f"the model has no value named {missing[0]!r}")
    ports = {*names, *(x.name for x in graph.input)}
    keep(graph.output, (declared.get(x) or helper.make_empty_tensor_value_info(x) for x in names))
    keep(graph.value_info, (x for name, x in declared.items() if name not in ports))


def for_inference(
    source: ModelProto, outputs: Sequence[str], parameters: Mapping[str, Array]
) -> ModelProto:
    """As much of an evaluation model as the outputs need, with the parameters inside."""
    model = read(source)
    graph, needed, nodes = model.graph, set(outputs), []
    _erase_note(model)
    set_outputs(graph, outputs)
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            nodes.append(node)
            needed.update(filter(None, node.input))
            for body in _bodies(node):
                needed.update((x.name for x in body.output), *(inner.input for inner in body.node))
    keep(graph.node, reversed(nodes))
    for field in graph.input, graph.initializer, graph.value_info:
        keep(field, [x for x in field if x.name in needed and x.name not in parameters])
    if not all(x.HasField("type") and x.type.WhichOneof("value") for x in graph.output):
        model = onnx.shape_inference.infer_shapes(model)
    model.graph.initializer.extend(
        numpy_helper.from_array(parameters[name], name) for name in sorted(needed & set(parameters))
    )
    model.ir_version = max(model.ir_version, 4)  # before that, every initializer is an input too
    return model
