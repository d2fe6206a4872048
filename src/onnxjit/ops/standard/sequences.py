"""Operators on sequences and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import Array
from onnxjit.core.ports import Port
from onnxjit.graph import Tensor
from onnxjit.ops.containers import (
    Absent,
    Boxed,
    Chunks,
    Items,
    TensorSequence,
    Value,
    checked_position,
    python_object,
    python_tensor,
)
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.control import run_loop
from onnxjit.ops.tensors import element_type
from onnxjit.ops.tracing import Subgraph

_MOST_UNROLLED = 64


def _unrolled(sequence: TensorSequence) -> TensorSequence:
    count = sequence.length() if isinstance(sequence, Chunks) else None
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        return Items(sequence.dtype, tuple(sequence.at(g.sizes(n)) for n in range(count)))
    return sequence


@operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> Items:
    return Items(element_type(dtype), ())


@operator("SequenceConstruct")
def sequence_construct(*tensors: Tensor) -> Items:
    return Items(g.common_type(tensors), tensors)


@operator("SequenceLength")
def sequence_length(sequence: TensorSequence) -> Tensor:
    return g.sizes(sequence.length())


@operator("SequenceAt")
def sequence_at(sequence: TensorSequence, position: Tensor) -> Tensor:
    return sequence.at(g.reshape(position, []))


@operator("SequenceInsert")
def sequence_insert(
    sequence: TensorSequence, x: Tensor, position: Tensor | None = None
) -> TensorSequence:
    if x.dtype is not sequence.dtype:
        raise TypeError(f"a sequence of {sequence.dtype} cannot hold {x.dtype}")
    if isinstance(sequence := _unrolled(sequence), Items):
        tensors = sequence.tensors
        if isinstance(where := len(tensors) if position is None else position.scalar, int):
            where = checked_position(where, len(tensors), past_end=True)
            return Items(x.dtype, (*tensors[:where], x, *tensors[where:]))
    return sequence.boxed().inserted(x, *[] if position is None else [g.reshape(position, [])])


@operator("SequenceErase")
def sequence_erase(sequence: TensorSequence, position: Tensor | None = None) -> TensorSequence:
    position = g.sizes(-1) if position is None else g.reshape(position, [])
    if isinstance(sequence := _unrolled(sequence), Items) and isinstance(position.scalar, int):
        where = checked_position(position.scalar, len(tensors := sequence.tensors))
        return replace(sequence, tensors=tensors[:where] + tensors[where + 1 :])
    return sequence.boxed().erased(position)


@operator("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int
) -> TensorSequence:
    axis = g.normal_axis(axis, x.rank)
    if split is None:
        return Chunks(x.dtype, x, axis, 1, not keepdims)
    if split.rank == 0:
        g.require((size := g.length_of(split)) >= 1, "cannot split into pieces of length {}", size)
        return Chunks(x.dtype, x, axis, size, False)
    split = g.reshape(split, [split.size])
    if isinstance(split.size, int) and split.size <= _MOST_UNROLLED:
        return Items(x.dtype, tuple(g.split(x, g.lengths_of(split), axis)))
    return Boxed(x.dtype, python_object(partial(_split, axis), x, split), x.rank)


def _split(axis: int, x: Array, lengths: Array) -> list[Array]:
    if (lengths < 0).any() or sum(lengths.tolist()) != x.shape[axis]:
        raise ValueError(f"cannot split axis {axis} of {list(x.shape)} into {lengths.tolist()}")
    return [piece.copy() for piece in np.split(x, np.cumsum(lengths), axis)[:-1]]


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: int) -> Tensor:
    if isinstance(sequence, Chunks) and sequence.squeezed and new_axis:
        return g.move_axis(sequence.whole, sequence.axis, axis)
    if isinstance(sequence := _unrolled(sequence), Items):
        if not sequence.tensors:
            raise ValueError("the sequence is empty")
        return (g.stack if new_axis else g.concat)(sequence.tensors, axis)
    boxed = sequence.boxed()
    rank = None if boxed.rank is None else boxed.rank + bool(new_axis)
    return python_tensor(partial(_join, axis, new_axis), [boxed.handle], boxed.dtype, rank)


def _join(axis: int, new_axis: int, items: Sequence[Array]) -> Array:
    return np.stack(list(items), axis) if new_axis else np.concatenate(list(items), axis)


@operator("SequenceMap")
def sequence_map(first: TensorSequence, *others: Value, body: Subgraph) -> Sequence[Value]:
    operands, count = (first, *others), first.length()
    for other in others:
        if isinstance(other, TensorSequence):
            length = other.length()
            g.same_size(count, length, "the sequences have the lengths {} and {}", count, length)

    def apply(position: Tensor) -> list[Tensor]:
        items = body(*(x.at(position) if isinstance(x, TensorSequence) else x for x in operands))
        if not all(isinstance(x, Tensor) for x in items):
            raise TypeError("its body must give tensors")
        return items

    if isinstance(first, Items) and 0 < len(first.tensors) <= _MOST_UNROLLED:
        rows = [apply(g.sizes(position)) for position in range(len(first.tensors))]
        return [sequence_construct(*column) for column in zip(*rows)]

    def step(position: Tensor, *sequences: TensorSequence) -> list[Value]:
        return [g.constant(True), *map(sequence_insert, sequences, apply(position))]

    empty = [Items(port.dtype or first.dtype, ()) for port in body.body.outputs]
    return run_loop(g.sizes(count), g.constant(True), empty, step)


@operator("Optional")
def optional(x: Value | None = None, *, type: Port | None = None) -> Value:
    if x is None and type is None:
        raise ValueError("it needs an input or a type")
    return Absent(type or Port("")) if x is None else x


@operator("OptionalHasElement")
def optional_has_element(x: Value | None = None) -> Tensor:
    return g.constant(x is not None and not isinstance(x, Absent))


@operator("OptionalGetElement")
def optional_get_element(x: Value) -> Value:
    if isinstance(x, Absent):
        raise ValueError("the optional has no value")
    return x
