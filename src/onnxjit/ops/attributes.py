"""Checks on attributes: their types, and the choices that the schemas give only in words."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import onnx

from onnxjit.graph import Tensor
from onnxjit.ops.model import Node

_CLASSES: dict[str, Any] = {
    "INT": int,
    "FLOAT": int | float,
    "STRING": str,
    "TENSOR": Tensor,
    "SPARSE_TENSOR": Tensor,
}
_ANNOTATED = {"int": "INT", "float": "FLOAT", "str": "STRING"}
_ANNOTATED |= {f"Sequence[{note}]": f"{kind}S" for note, kind in _ANNOTATED.items()}


def choice(name: str, value: str, *allowed: str) -> str:
    if value not in allowed:
        raise ValueError(f"its {name} is {value!r}, but must be one of {list(allowed)}")
    return value


def check_attribute_types(
    node: Node, version: int, function: Callable[..., Any], values: Mapping[str, Any]
) -> None:
    kinds = _attribute_kinds(node.op_type, version, node.domain, function)
    for name, value in values.items():
        if (kind := kinds.get(name)) and not _is_of_kind(value, kind):
            raise TypeError(f"its attribute {name!r} must be of type {kind}")


def _is_of_kind(value: Any, kind: str) -> bool:
    if kind.endswith("S"):  # the items of a list are all alike
        return isinstance(value, tuple) and all(_is_of_kind(x, kind[:-1]) for x in value[:1])
    return callable(value) if kind == "GRAPH" else isinstance(value, _CLASSES.get(kind, object))


@cache
def _attribute_kinds(
    name: str, version: int, domain: str, function: Callable[..., Any]
) -> dict[str, str | None]:
    """By the schema if ONNX has one, and else by the annotations.

    One function serves many opsets, so it may be given an attribute that only a later one has.
    """
    if onnx.defs.has(name, domain):
        attributes = onnx.defs.get_schema(name, domain).attributes
        if onnx.defs.has(name, version, domain):
            attributes |= onnx.defs.get_schema(name, version, domain).attributes
        return {key: str(found.type).rpartition(".")[2] for key, found in attributes.items()}
    notes = getattr(function, "__annotations__", {})
    return {key: _ANNOTATED.get(str(note).removesuffix(" | None")) for key, note in notes.items()}
