"""What a provider implements, and what it is shown."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from onnxjit.core.dtypes import Array

if TYPE_CHECKING:
    import onnx

Runner: TypeAlias = Callable[..., Sequence[Array]]
"""From a part's inputs to its outputs. Several threads may call it at once."""


class Unavailable(Exception):
    """A provider's constructor raises it, or ImportError, if it cannot work on this machine."""


@dataclass(frozen=True)
class Value:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    holds_sizes: bool = False
    """Whether it is computed from the shapes of tensors alone."""


@dataclass(frozen=True)
class Part:
    """Some nodes of a graph, in order."""

    nodes: Sequence[onnx.NodeProto]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    constants: Mapping[str, Array]
    """What the nodes read besides `inputs`."""
    opsets: Mapping[str, int]

    def model(self) -> onnx.ModelProto:
        """The part as a model of its own."""
        from onnx import helper, numpy_helper

        inputs, outputs = (
            [
                helper.make_tensor_value_info(
                    x.name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for x in side
            ]
            for side in (self.inputs, self.outputs)
        )
        opsets = [helper.make_opsetid(*entry) for entry in self.opsets.items()]
        model = helper.make_model(
            helper.make_graph(self.nodes, "part", inputs, outputs),
            opset_imports=opsets,
            ir_version=max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 4),
        )
        model.graph.initializer.extend(
            numpy_helper.from_array(x, name) for name, x in self.constants.items()
        )
        return model


class Provider:
    """Subclass it, and name the class in the entry point group `onnxjit.providers`."""

    operators: ClassVar[Sequence[tuple[str, str]]] = ()
    """Domains and names that it adds to onnxjit's. Each such node is a part, with no `claims`."""
    threads = 0
    """The session's limit, which is set after construction. 0 means none."""

    def __init__(self, options: Mapping[str, str]) -> None:
        """Raise ValueError for a wrong option."""
        self.options = dict(options)
        """What `get_provider_options` shows."""

    def claims(self, part: Part) -> bool:
        """Whether it takes this part, which has one node."""
        return False

    def compile(self, part: Part) -> Runner:
        """Prepare nodes that it has claimed. If it raises, they run on the CPU where they can."""
        raise NotImplementedError
