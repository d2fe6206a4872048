"""A block adds nodes to the model that is being built. It takes and gives the names of values."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_BASE: ContextVar[onnx.ModelProto] = ContextVar("base")


@contextmanager
def base(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """Make blocks add to this model."""
    token = _BASE.set(model)
    try:
        yield model
    finally:
        _BASE.reset(token)


class Block:
    """A subclass writes `build`, which calls other blocks or edits `self.base`, the model."""

    base: onnx.ModelProto

    def build(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no build method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (model := _BASE.get(None)) is None:
            raise RuntimeError("call a block from a loss that is given to generate_artifacts")
        self.base = model
        return self.build(*args, **kwargs)

    def _node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = self._new_name(op_type)
        self.base.graph.node.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _weight(self, array: Any, stem: str = "constant") -> str:
        name = self._new_name(stem)
        self.base.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def _weight_like(self, value: Any, like: str) -> str:
        kind = self._type_of(like).tensor_type.elem_type
        return self._weight(np.asarray(value, helper.tensor_dtype_to_np_dtype(kind)))

    def _names(self) -> set[str]:
        graph = self.base.graph
        given = {x.name for x in graph.input} | {x.name for x in graph.initializer}
        return given.union(*(node.output for node in graph.node))

    def _new_name(self, stem: str) -> str:
        taken = self._names()
        return next(name for n in itertools.count() if (name := f"onnx::{stem}::{n}") not in taken)

    def _type_of(self, name: str) -> onnx.TypeProto:
        """A copy. Shapes are inferred only if nothing declares the type."""
        for infer in (lambda model: model), onnx.shape_inference.infer_shapes:
            graph = infer(self.base).graph
            for value in *graph.input, *graph.output, *graph.value_info:
                if value.name == name and value.type.tensor_type.elem_type:
                    return onnx.TypeProto.FromString(value.type.SerializeToString())
        raise LookupError(f"the model has no tensor named {name!r} whose type is known")


class _Operator(Block):
    """The ONNX operator that the subclass is named after."""

    def __init_subclass__(cls) -> None:
        cls._op_type = getattr(cls, "_op_type", cls.__name__)

    _op_type: str

    def __init__(self, **attributes: Any) -> None:
        self._attributes = attributes

    def build(self, *inputs: str) -> str:
        return self._node(self._op_type, *inputs, **self._attributes)


class Abs(_Operator): ...


class Add(_Operator): ...


class Div(_Operator): ...


class Log(_Operator): ...


class Mul(_Operator): ...


class Neg(_Operator): ...


class Sigmoid(_Operator): ...


class Sub(_Operator): ...


class Cast(_Operator):
    def __init__(self, to: int) -> None:
        super().__init__(to=to)


class ReduceMean(_Operator):
    def __init__(self, keepdims: bool = True) -> None:
        super().__init__(keepdims=int(keepdims))


class ReduceSum(_Operator):
    def __init__(self, keepdims: bool = True) -> None:
        super().__init__(keepdims=int(keepdims))


class Pow(Block):
    def __init__(self, exponent: float) -> None:
        self._exponent = exponent

    def build(self, x: str) -> str:
        return self._node("Pow", x, self._weight(np.float32(self._exponent)))


class Clip(Block):
    def __init__(self, clip_min: float | None = None, clip_max: float | None = None) -> None:
        self._limits = {"Max": clip_min, "Min": clip_max}

    def build(self, x: str) -> str:
        for op_type, limit in self._limits.items():
            x = x if limit is None else self._node(op_type, x, self._weight_like(limit, x))
        return x


class Constant(Block):
    def __init__(self, value_float: float) -> None:
        self._value = value_float

    def build(self) -> str:
        return self._weight(np.array([self._value], np.float32))


class PassThrough(Block):
    def build(self, *inputs: str) -> tuple[str, ...]:
        return inputs


class InputLike(Block):
    """A new input with the type and shape of another value."""

    def __init__(self, like: str) -> None:
        self._like = like

    def build(self, input_name: str | None = None) -> str:
        name = input_name or self._new_name("input")
        self.base.graph.input.append(helper.make_value_info(name, self._type_of(self._like)))
        return name
