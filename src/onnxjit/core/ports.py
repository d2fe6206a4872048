"""What a model says about itself: its inputs, its outputs and its metadata."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from onnxjit.core.dtypes import DType


@dataclass(frozen=True)
class Port:
    name: str
    type: str = ""
    """As onnxruntime spells it: `tensor(float)`, `seq(map(string,tensor(float)))`."""
    dtype: DType | None = None
    """Of a tensor, or of the tensors in a container."""
    shape: tuple[int | str | None, ...] | None = None
    """Likewise. None if not even the rank is declared."""

    @property
    def is_tensor(self) -> bool:
        return self.type.startswith("tensor(")

    @property
    def is_sequence(self) -> bool:
        """Of tensors. Maps, and sequences of them, are opaque objects."""
        return self.type.startswith("seq(tensor(")

    @property
    def is_optional(self) -> bool:
        return self.type.startswith("optional(")

    @property
    def present(self) -> Port:
        """What it is when it has a value."""
        return replace(self, type=self.type[len("optional(") : -1]) if self.is_optional else self


@dataclass
class Metadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
