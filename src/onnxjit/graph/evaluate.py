"""Running a graph with NumPy. This folds constants and is the oracle for generated code."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.core.errors import InvalidGraph, error
from onnxjit.core.limits import MOST_COMPUTED_BYTES, MOST_GROWTH, check_limit
from onnxjit.core.sizes import Expression, Shape, static
from onnxjit.graph.ir import Contradiction, Function, Tensor, ancestry
from onnxjit.graph.sources import Stored


def evaluate(
    function: Function, arguments: Sequence[Array], symbols: dict[str, int] | None = None
) -> list[Array]:
    """The function's results. `symbols` gains the values of those that the function defines."""
    symbols = {} if symbols is None else symbols
    for parameter, argument in zip(function.parameters, arguments, strict=True):
        bind(parameter.op.infer().shape, argument.shape, symbols)
    values = compute(function.tensors, dict(zip(function.parameters, arguments)), symbols)
    return [values[result] for result in function.results]


def compute(
    tensors: Iterable[Tensor], values: dict[Tensor, Array], symbols: dict[str, int]
) -> dict[Tensor, Array]:
    """Add to `values` each of the tensors, which come inputs first."""
    with np.errstate(all="ignore"):
        for tensor in tensors:
            if tensor not in values:
                value: Any = tensor.op.interpret(symbols, *(values[x] for x in tensor.inputs))
                values[tensor] = np.asarray(value) if tensor.op.foldable else value
    return values


def constant_value(tensor: Tensor, known: Mapping[Tensor, Array] | None = None) -> Array:
    """It does not look behind the `known` tensors, and drops each value after its last use."""
    known = known or {}
    tensors = ancestry([tensor], known.__contains__)
    values = {x: known[x] for x in tensors if x in known}
    given = sum(byte_count(x) for x in tensors if x in known or isinstance(x.op, Stored))
    limit = max(MOST_COMPUTED_BYTES, MOST_GROWTH * given)
    check_limit(max(map(byte_count, tensors)), limit, "the number of bytes in a computed constant")
    last_reader = {x: reader for reader in tensors for x in reader.inputs}
    for reader in tensors:
        try:
            compute([reader], values, {})
        except Contradiction as failure:
            raise error(InvalidGraph, f"{reader.origin}: {failure}") from failure
        for x in reader.inputs:
            if last_reader[x] is reader:
                values.pop(x, None)
    return values[tensor]


def byte_count(tensor: Tensor) -> int:
    return static([tensor.size])[0] * tensor.dtype.itemsize


def bind(shape: Shape, lengths: Sequence[int], symbols: dict[str, int]) -> None:
    """Give the symbols that stand alone in a shape the lengths of an array that has it."""
    for size, length in zip(shape, lengths, strict=True):
        if isinstance(size, Expression) and size.is_symbol:
            symbols[size.atom] = length
