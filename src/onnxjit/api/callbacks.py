"""Operators whose work a user's NumPy function does, in the middle of each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import STRING, Array, DType, as_text, from_numpy


@dataclass(frozen=True)
class Callback:
    function: Callable[..., Any]
    results: Callable[..., Sequence[tuple[Any, Sequence[Any]]]] | None

    def __call__(self, *inputs: g.Tensor, **attributes: Any) -> list[g.Tensor]:
        attributes = {
            name: g.value_of(x) if isinstance(x, g.Tensor) else x for name, x in attributes.items()
        }
        declared = (
            self.results(*inputs, **attributes)
            if self.results
            else [(inputs[0].dtype, inputs[0].shape)]
        )
        # Every length is read from what the function returns, and only then compared.
        types = [(_element_type(dtype), [None] * len(shape)) for dtype, shape in declared]
        results = g.call_python(
            partial(_call, self.function, attributes, [x is STRING for x, _ in types]),
            inputs,
            types,
        )
        for result, (_, shape) in zip(results, declared):
            wanted = [found if n is None else n for found, n in zip(result.shape, shape)]
            g.require_shape(result.shape, wanted, "its callback gave the shape {}, not {}")
        return results


def _element_type(dtype: Any) -> DType:
    return dtype if isinstance(dtype, DType) else from_numpy(np.dtype(dtype))


def _call(
    function: Callable[..., Any], attributes: dict[str, Any], are_text: list[bool], *inputs: Array
) -> list[Any]:
    results = function(*inputs, **attributes)
    listed = list(results) if isinstance(results, tuple) else [results]
    for position, (result, is_text) in enumerate(zip(listed, are_text)):
        listed[position] = as_text(np.asarray(result, object)) if is_text else result
    return listed
