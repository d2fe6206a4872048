"""What a model says about itself: its inputs, its outputs and its metadata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from onnxjit.core.dtypes import DType

Declared = tuple[int | str | None, ...]


@dataclass(frozen=True)
class Port:
    name: str
    type: str = ""
    """As onnxruntime spells it: `tensor(float)`, `seq(map(string,tensor(float)))`."""
    dtype: DType | None = None
    """Of a tensor, or of the tensors in a container."""
    shape: Declared | None = None
    """Likewise. None if not even the rank is declared."""
    denotations: tuple[str, ...] = ()
    """What each length means, such as `data_batch`."""
    unproven: Declared | None = None
    """An output's declared shape, if results may not have it."""

    @cached_property
    def is_tensor(self) -> bool:
        return self.type.startswith("tensor(")

    @cached_property
    def is_sequence(self) -> bool:
        """Of tensors. Maps, and sequences of them, are opaque objects."""
        return self.type.startswith("seq(tensor(")

    @cached_property
    def is_optional(self) -> bool:
        return self.type.startswith("optional(")

    @property
    def present(self) -> Port:
        """What it is when it has a value."""
        return replace(self, type=self.type[len("optional(") : -1]) if self.is_optional else self


def fits(shape: Sequence[object], declared: Declared) -> bool:
    """Names bind nobody."""
    return len(shape) == len(declared) and all(
        length == n for length, n in zip(shape, declared) if isinstance(n, int)
    )


def show_shape(declared: Declared) -> str:
    return f"[{', '.join('?' if n is None else str(n) for n in declared)}]"


@dataclass(frozen=True, repr=False)
class NodeArg:
    """An input or an output, as onnxruntime shows it."""

    _port: Port

    @property
    def name(self) -> str:
        return self._port.name

    @property
    def type(self) -> str:
        return self._port.type

    @property
    def shape(self) -> list[int | str | None]:
        """A new list each time, since clients fill in its names and Nones."""
        return list(self._port.shape or ()) if self._port.present.is_tensor else []

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class Metadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
