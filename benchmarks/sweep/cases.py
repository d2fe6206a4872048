"""A model of one node, and the sizes that the sweep tries."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Sizes:
    image: tuple[int, int, int, int]
    """A feature map, channels first."""
    photo: tuple[int, int, int, int]
    tokens: tuple[int, int, int]
    logits: tuple[int, int]
    table: tuple[int, int]
    points: int


SMALL = Sizes((1, 32, 14, 14), (1, 3, 32, 32), (1, 16, 384), (1, 1000), (64, 32), 200)
LARGE = Sizes((1, 64, 112, 112), (1, 3, 480, 640), (8, 128, 768), (8, 50000), (4096, 256), 100000)


@dataclass(frozen=True)
class Random:
    """An input. Without limits it is normal, and with them uniform."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    limits: tuple[float, float] | None = None
    is_weight: bool = False

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if self.limits is None:
            return np.asarray(
                rng.standard_normal(self.shape) / (1 + 9 * self.is_weight), self.dtype
            )
        values = rng.uniform(*self.limits, self.shape)
        return np.asarray(values if "float" in self.dtype else np.floor(values), self.dtype)

    def __str__(self) -> str:
        return self.dtype.removeprefix("float32") + str(list(self.shape)).replace(" ", "")


@dataclass(frozen=True)
class Fed:
    """An input whose values matter."""

    array: np.ndarray

    def __str__(self) -> str:
        return str(Random(self.array.shape, self.array.dtype.name))


def weight(*shape: int, dtype: str = "float32") -> Random:
    return Random(shape, dtype, is_weight=True)


def unit(*shape: int, dtype: str = "float32") -> Random:
    return Random(shape, dtype, (0.05, 0.95))


def below(limit: int, *shape: int, dtype: str = "int64") -> Random:
    return Random(shape, dtype, (0, limit))


def flags(*shape: int) -> Random:
    return below(2, *shape, dtype="bool")


def fixed(x: Random) -> Random:
    return replace(x, is_weight=True)


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


class Case:
    """An input is `Random`, `Fed`, a shape of float32, None, or a constant."""

    def __init__(
        self, operator: str, *inputs: Any, outputs: int = 1, opset: int = 21, **attributes: Any
    ) -> None:
        self.domain, _, self.operator = operator.rpartition(".")
        self.inputs = [Random(x) if isinstance(x, tuple) else x for x in inputs]
        self.outputs, self.opset, self.attributes, self.is_open = outputs, opset, attributes, False

    def opened(self) -> Case:
        case = copy.copy(self)
        case.is_open = True
        return case

    @property
    def name(self) -> str:
        def short(value: Any) -> str:
            text = str(value.tolist() if isinstance(value, np.ndarray) else value).replace(" ", "")
            return text if len(text) < 28 else "..."

        given = (x for x in self.inputs if x is not None and not isinstance(x, np.generic))
        settings = (f"{key}={short(value)}" for key, value in self.attributes.items())
        words = [self.operator, *map(short, given), *settings, *["(open)"] * self.is_open]
        return " ".join(word for word in words if not word.endswith("..."))

    def build(self) -> tuple[onnx.ModelProto, dict[str, Any]]:
        rng, graph, feeds = np.random.default_rng(0), onnx.GraphProto(name="case"), {}
        names = ["" if x is None else f"x{n}" for n, x in enumerate(self.inputs)]
        for name, x in zip(names, self.inputs):
            if isinstance(x, Fed) or (isinstance(x, Random) and not x.is_weight):
                feeds[name] = array = x.array if isinstance(x, Fed) else x.draw(rng)
                code = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(helper.make_tensor_value_info(name, code, self._declared(array)))
            elif name:
                array = x.draw(rng) if isinstance(x, Random) else np.asarray(x)
                graph.initializer.append(numpy_helper.from_array(array, name))
        results = [f"y{n}" for n in range(self.outputs)]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
        graph.node.append(
            helper.make_node(self.operator, names, results, domain=self.domain, **self.attributes)
        )
        versions = {"": self.opset, "ai.onnx.ml": 5 if self.opset > 21 else 3, "com.microsoft": 1}
        opsets = [helper.make_opsetid(domain, versions[domain]) for domain in {"", self.domain}]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds

    def _declared(self, x: np.ndarray) -> list[int | None]:
        """Channels, features and coordinates stay fixed, as in exported models."""
        kept = 1 if x.ndim > 3 else x.ndim - 1
        return [
            None if self.is_open and axis != kept and (n > 4 or not axis) else n
            for axis, n in enumerate(x.shape)
        ]
