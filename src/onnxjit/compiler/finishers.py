"""Takes the Python steps that only dress up a result, such as ZipMap, out of the native run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import onnxjit.graph as g
from onnxjit.core.dtypes import OBJECT, Array
from onnxjit.graph import Function, Tensor


def split_finishers(
    function: Function,
) -> tuple[Function, dict[int, Callable[[Array], Sequence[Any]]]]:
    results, finishers = list(function.results), {}
    for position, result in enumerate(function.results):
        match result:
            case Tensor(
                g.Pick(), (Tensor(g.Host(types=(g.Type(dtype, ()),), function=finish), (x,)),)
            ):
                if dtype is OBJECT and x.dtype.kind != "handle":
                    results[position], finishers[position] = x, finish
    return replace(function, results=tuple(results)) if finishers else function, finishers
