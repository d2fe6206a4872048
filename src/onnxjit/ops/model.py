"""A model as plain Python, free of the file and of protobuf."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from onnxjit.core.ports import Metadata, Port
from onnxjit.graph import Weight


@dataclass(frozen=True)
class Reference:
    """In a function's body, an attribute that takes its value from the calling node."""

    name: str


@dataclass(eq=False)
class Node:
    label: str
    """How messages name it."""
    domain: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    overload: str = ""
    definition: Callable[..., Any] | None = None
    """The caller's own operator for it."""

    @property
    def bodies(self) -> list[Body]:
        return [value for value in self.attributes.values() if isinstance(value, Body)]

    @property
    def reads(self) -> list[str]:
        """Its inputs, and what its bodies take from outside."""
        return [name for name in self.inputs if name] + [
            name for body in self.bodies for name in body.outer
        ]


@dataclass(eq=False)
class Body:
    """A graph. Its nodes come after those that they read from."""

    inputs: list[Port]
    outputs: list[Port]
    nodes: list[Node]
    weights: dict[str, Weight]
    outer: list[str]
    """The names that it reads but does not define."""

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.all_nodes()


@dataclass(eq=False)
class LocalFunction:
    body: Body
    opsets: dict[str, int]
    defaults: dict[str, Any]


@dataclass(eq=False)
class Model:
    body: Body
    opsets: dict[str, int]
    functions: dict[tuple[str, str, str], LocalFunction]
    """By domain, name and overload."""
    metadata: Metadata
    weights: list[Weight] = field(default_factory=list)
    """Every one, wherever in the model it stands."""
    data_files: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The external files that it names, each with its signature from before it was read."""
