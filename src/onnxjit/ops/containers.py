"""Sequences and optionals while a model is traced.

A sequence of known length is a tuple of tensors and leaves nothing to do at run time. Any other
is a Python list behind an OBJECT handle. An optional is its value, or else `Absent`. A map, or a
sequence of maps, is a plain OBJECT tensor.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, INT64, OBJECT, Array, DType
from onnxjit.core.ports import Port
from onnxjit.core.sizes import Size, ceil_divide, equal, minimum
from onnxjit.graph import Tensor

OUT_OF_RANGE = "position {} is out of range for a sequence of length {}"


class Container:
    prefixes: ClassVar[tuple[str, ...]]
    """How the types that admit it begin."""
    description: ClassVar[str]


@dataclass(frozen=True)
class Absent(Container):
    prefixes, description = ("optional(",), "an optional without a value"
    port: Port
    """The type that it would have."""


@dataclass(frozen=True)
class TensorSequence(Container):
    prefixes, description = ("seq(", "optional(seq("), "a sequence"
    dtype: DType

    def length(self) -> Size:
        raise NotImplementedError

    def at(self, position: Tensor) -> Tensor:
        """`position` is a scalar, and counts from the end if negative."""
        raise NotImplementedError

    def boxed(self) -> Boxed:
        raise NotImplementedError


Value: TypeAlias = Tensor | TensorSequence | Absent


@dataclass(frozen=True)
class Items(TensorSequence):
    tensors: tuple[Tensor, ...]

    def length(self) -> int:
        return len(self.tensors)

    def at(self, position: Tensor) -> Tensor:
        if isinstance(position.scalar, int):
            return self.tensors[checked_position(position.scalar, len(self.tensors))]
        if len({x.shape for x in self.tensors}) == 1:
            return g.take(g.stack(self.tensors, 0), position, 0)
        return self.boxed().at(position)

    def boxed(self) -> Boxed:
        rank = self.tensors[0].rank if self.tensors else None
        return Boxed(self.dtype, python_object(_listed, *self.tensors), rank)


@dataclass(frozen=True)
class Chunks(TensorSequence):
    """A tensor cut along an axis into pieces of one length, but for the last."""

    whole: Tensor
    axis: int
    size: Size
    squeezed: bool

    def length(self) -> Size:
        return ceil_divide(self.whole.shape[self.axis], self.size)

    def at(self, position: Tensor) -> Tensor:
        x, axis = self.whole, self.axis
        if self.size == 1:
            piece = g.take(x, position, axis)
            return piece if self.squeezed else g.expand_dims(piece, axis)
        number, count = g.size_of(position), self.length()
        for claim in number >= -count, number < count:
            g.require(claim, OUT_OF_RANGE, number, count)
        start = number % count * self.size
        shape = g.replaced(x.shape, axis, minimum(x.shape[axis] - start, self.size))
        return g.window_of(x, g.replaced([0] * x.rank, axis, start), shape)

    def boxed(self) -> Boxed:
        cut = partial(_cut, self.axis, self.squeezed)
        handle = python_object(cut, self.whole, g.sizes(self.size))
        return Boxed(self.dtype, handle, self.whole.rank - self.squeezed)


@dataclass(frozen=True)
class Boxed(TensorSequence):
    handle: Tensor
    rank: int | None
    """A guess at its tensors' rank."""

    def length(self) -> Size:
        return g.length_of(g.call_python(_length, [self.handle], [(INT64, [])])[0])

    def at(self, position: Tensor) -> Tensor:
        return python_tensor(_item, [self.handle, position], self.dtype, self.rank)

    def boxed(self) -> Boxed:
        return self

    def inserted(self, x: Tensor, *position: Tensor) -> Boxed:
        return Boxed(self.dtype, python_object(_insert, self.handle, x, *position), x.rank)

    def erased(self, position: Tensor) -> Boxed:
        return replace(self, handle=python_object(_erase, self.handle, position))


def checked_position(position: int, length: int, *, past_end: bool = False) -> int:
    if not -length <= position < length + past_end:
        raise ValueError(OUT_OF_RANGE.format(position, length))
    return position + length if position < 0 else position


def python_object(function: Any, *inputs: Tensor) -> Tensor:
    """The handle of what a Python function returns."""
    return g.call_python(partial(_alone, function), inputs, [(OBJECT, [])])[0]


def python_tensor(
    function: Any, inputs: Sequence[Tensor], dtype: DType, rank: int | None
) -> Tensor:
    """The array that a Python function returns, whose rank is only a guess."""
    types = [(dtype, [None]), (INT64, [None])]
    flat, shape = g.call_python(partial(_flattened, function), inputs, types)
    if rank is None or not g.assume(equal(shape.size, rank)):
        rank = g.fix(shape.size)
    return g.reshape(flat, g.lengths_of(g.window_of(shape, [0], [rank])))


def as_object(value: Value, *, copied: bool = False) -> Tensor:
    """The handle of an array, a list of arrays or None. A fed sequence's arrays are the caller's."""
    if isinstance(value, Absent):
        return python_object(_nothing)
    if isinstance(value, Tensor):
        return value if value.dtype is OBJECT else python_object(np.asarray, value)
    handle = value.boxed().handle
    return (
        python_object(_copies if copied else list, handle) if isinstance(value, Boxed) else handle
    )


def from_object(handle: Tensor, like: Value, *, optional: bool) -> Value:
    """The inverse of `as_object`, for a value of the same type as `like`."""
    if isinstance(like, Absent):
        port, dtype = like.port, like.port.dtype or OBJECT
        is_sequence, rank = port.is_sequence, None if port.shape is None else len(port.shape)
    else:
        dtype, is_sequence = like.dtype, isinstance(like, TensorSequence)
        port = Port("", "seq(tensor())" if is_sequence else "tensor()", dtype)
        rank = like.rank if isinstance(like, Tensor | Boxed) else None
    if optional and not g.decide(g.call_python(_is_present, [handle], [(BOOL, [])])[0]):
        return Absent(port)
    if is_sequence:
        return Boxed(dtype, handle, rank)
    return handle if dtype is OBJECT else python_tensor(np.asarray, [handle], dtype, rank)


class _Prefix(Sequence[Array]):
    """The start of a list. Appending shares the list, so a loop of appends takes linear time."""

    def __init__(self, items: list[Array]) -> None:
        self.items, self.length = items, len(items)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Array]:
        return iter(self.items[: self.length])

    def __getitem__(self, position: Any) -> Any:
        return self.items[range(self.length)[position]]


def _alone(function: Any, *inputs: Any) -> list[Any]:
    return [function(*inputs)]


def _flattened(function: Any, *inputs: Any) -> list[Any]:
    array = function(*inputs)
    return [array.reshape(-1), array.shape]


def _copies(items: Sequence[Array]) -> list[Array]:
    return [x.copy() for x in items]


def _nothing() -> None:
    return None


def _is_present(value: Any) -> list[bool]:
    return [value is not None]


def _listed(*arrays: Array) -> list[Array]:
    return list(arrays)


def _cut(axis: int, squeezed: bool, whole: Array, size: Array) -> list[Array]:
    length = whole.shape[axis]
    if (step := int(size)) == 1 and whole.ndim > squeezed:
        order = axis, *range(axis), *range(axis + 1, whole.ndim)
        rows = whole.transpose(order) if squeezed else whole[None].swapaxes(0, axis + 1)
        return list(map(np.ndarray.copy, rows))
    before = (slice(None),) * axis
    pieces = (whole[*before, start : start + step] for start in range(0, length, step))
    return [(x.squeeze(axis) if squeezed else x).copy() for x in pieces]


def _length(items: Sequence[Array]) -> list[int]:
    return [len(items)]


def _item(items: Sequence[Array], position: Array) -> Array:
    return items[checked_position(int(position), len(items))]


def _insert(items: Sequence[Array], x: Array, position: Array | None = None) -> Sequence[Array]:
    length = len(items)
    where = length if position is None else checked_position(int(position), length, past_end=True)
    shared = isinstance(items, _Prefix) and where == len(items.items)
    extended = items.items if shared and isinstance(items, _Prefix) else list(items)
    extended.insert(where, x)
    return _Prefix(extended)


def _erase(items: Sequence[Array], position: Array) -> list[Array]:
    remaining = list(items)
    del remaining[checked_position(int(position), len(items))]
    return remaining
