"""The table of operators. Each is one function over tensors:

    @operator("HardSigmoid")
    def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
        return g.clip(alpha * x + beta, 0, 1)

Inputs come by position, as None if omitted. Attributes come by keyword, with the defaults of
ONNX's schema: text as `str`, lists as tuples, tensors as constants, graphs as `Subgraph`s.
A function may also ask for `opset`, and for `outputs`, the number that its node has.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import onnx
from onnx import AttributeProto

from onnxjit.core import errors
from onnxjit.core.errors import InvalidGraph, error
from onnxjit.ops.model import Node

F = TypeVar("F", bound=Callable[..., Any])
DEFINITIONS: dict[tuple[str, str], dict[int, Callable[..., Any]]] = defaultdict(dict)
"""By domain and name, then by the first opset that each serves."""


def operator(*names: str, since: int = 1, domain: str = "") -> Callable[[F], F]:
    def register(function: F) -> F:
        for name in names:
            DEFINITIONS[domain, name][since] = function
        return function

    return register


@dataclass(frozen=True)
class Operator:
    """A definition together with what the schema of one opset says about it."""

    function: Callable[..., Any]
    keywords: frozenset[str] | None
    """None if it takes any."""
    required: frozenset[str]
    """The attributes that have no default anywhere."""
    defaults: Mapping[str, Any]
    arity: range
    optional: frozenset[int]
    """The positions of the inputs that may be omitted."""
    input_types: tuple[frozenset[str], ...]
    """What the schema allows at each position. The last goes for any further ones."""

    def checked_inputs(self, node: Node, inputs: list[Any]) -> list[Any]:
        """Without the omitted ones at the end. A function's caller may omit more than its nodes."""
        count = max((n for n, x in enumerate(inputs, 1) if x is not None), default=0)
        omitted = {n for n, x in enumerate(inputs[:count]) if x is None}
        if count not in self.arity or omitted - self.optional:
            raise error(
                InvalidGraph, f"{node.label} does not have the inputs that its operator takes"
            )
        return inputs[:count]


def plain_attribute(proto: AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, list):
        return tuple(map(bytes.decode, value) if proto.type == AttributeProto.STRINGS else value)
    return value.decode() if isinstance(value, bytes) else value


def find(node: Node, opsets: Mapping[str, int]) -> Operator:
    """The operator for a node, once the node has been checked against it."""
    if node.domain not in opsets:
        raise error(
            InvalidGraph, f"{node.label}: the model does not import the domain {node.domain!r}"
        )
    version = opsets[node.domain]
    found = (
        _built_in(_definition(node, version), node.op_type, version, node.domain)
        if node.definition is None
        else _describe(node.definition, node.op_type, version, node.domain)
    )
    found.checked_inputs(node, [name or None for name in node.inputs])
    if missing := found.required - node.attributes.keys():
        raise error(InvalidGraph, f"{node.label} lacks the attribute {min(missing)!r}")
    for name, value in node.attributes.items():
        ignored = found.keywords is not None and name not in found.keywords
        if (
            ignored
            and name != "consumed_inputs"
            and not name.startswith("__")
            and value != found.defaults.get(name)
        ):
            raise error(InvalidGraph, f"{node.label} has the unknown attribute {name!r}")
    return found


def _definition(node: Node, version: int) -> Callable[..., Any]:
    if not (
        versions := [n for n in DEFINITIONS.get((node.domain, node.op_type), ()) if n <= version]
    ):
        known = onnx.defs.has(node.op_type, version, node.domain)
        where = f"opset {version} of the domain {node.domain or 'ai.onnx'!r}"
        if known:
            raise error(
                errors.NotImplemented, f"{node.label}: this operator is not supported in {where}"
            )
        raise error(InvalidGraph, f"{node.label}: no such operator is known in {where}")
    return DEFINITIONS[node.domain, node.op_type][max(versions)]


def _describe(function: Callable[..., Any], name: str, version: int, domain: str) -> Operator:
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
    kinds = {p.kind for p in parameters}
    defaults: dict[str, Any] = {}
    types: list[frozenset[str]] = []
    fewest = sum(p.default is p.empty for p in positional)
    most = 1 << 30 if inspect.Parameter.VAR_POSITIONAL in kinds else len(positional)
    optional = {n for n, p in enumerate(positional) if "None" in str(p.annotation)}
    if onnx.defs.has(name, version, domain):
        schema = onnx.defs.get_schema(name, version, domain)
        defaults = {
            n: plain_attribute(a.default_value)
            for n, a in schema.attributes.items()
            if a.default_value.type
        }
        types = [frozenset(formal.types) for formal in schema.inputs]
        fewest = max(fewest, schema.min_input)
    elif onnx.defs.has(name, domain):  # it is used before its first opset
        types = [frozenset(formal.types) for formal in onnx.defs.get_schema(name, domain).inputs]
    return Operator(
        function,
        None if inspect.Parameter.VAR_KEYWORD in kinds else frozenset(p.name for p in keywords),
        frozenset(p.name for p in keywords if p.default is p.empty)
        - defaults.keys()
        - {"opset", "outputs"},
        defaults,
        range(fewest, most + 1),
        frozenset(optional),
        tuple(types),
    )


_built_in = cache(_describe)
