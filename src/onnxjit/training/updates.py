"""Compiles the programs that rewrite parameters, moments and gradients where they lie."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.api.options import SessionOptions
from onnxjit.compiler import Constants, compile_function
from onnxjit.compiler.in_place import Update
from onnxjit.core import locks
from onnxjit.core.dtypes import FLOAT64, Array, from_numpy
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.native.host import host
from onnxjit.native.program import Program

_ROW = 1024
_TINY_NORM = 1e-6


def add(compute: object, change: Any, factors: object, total: Any) -> list[Any]:
    """The rule that accumulates gradients."""
    return [total + change]


class Updater:
    """Applies a rule of `Update` to groups of arrays, each led by one shaped like its gradient."""

    def __init__(
        self,
        rule: Callable[..., Sequence[Any]],
        groups: Sequence[Sequence[Array]],
        factor_count: int,
        options: SessionOptions,
        most_norm: float | None = None,
    ) -> None:
        self.factors = np.zeros(factor_count)
        with locks.COMPILING, g.Graph().tracing() as graph:
            factors = _parameter(self.factors)
            changes = [g.widen(_parameter(group[0])) for group in groups]
            tables = [list(map(_parameter, group)) for group in groups]
            if most_norm is not None:
                scale = g.minimum(most_norm / (_norm(changes) + _TINY_NORM), 1)
                changes = [x * g.cast(scale, x.dtype) for x in changes]
            for change, group in zip(changes, tables):
                graph.effect(Update(rule), change, g.cast(factors, change.dtype), *group)
            function = graph.finish([])
            image = compile_function(function, host(), Constants())
        self._names = list(map(str, range(len(graph.parameters))))
        runs = np.zeros(2, np.int64)
        self._program = Program(image, self._names, options._threads(), runs, options._spins())

    def __call__(self, gradients: Sequence[Array], tables: Sequence[Array]) -> None:
        """`tables` are the groups, one after another."""
        feeds = dict(zip(self._names, [self.factors, *gradients, *tables]))
        if type(self._program.call(feeds)) is not list:
            results = self._program.run(feeds)
            assert isinstance(results, list)


def _parameter(array: Array) -> Tensor:
    """As a vector, so that arrays of one size share a kernel."""
    graph = g.current()
    lengths = [graph.facts.new_symbol("length") for _ in array.shape]
    parameter = graph.parameter(from_numpy(array.dtype), lengths)
    for length, wanted in zip(lengths, array.shape):
        g.require(equal(length, wanted), "a parameter has changed its shape")
    return g.reshape(parameter, [array.size])


def _norm(vectors: Sequence[Tensor]) -> Tensor:
    """Rows are summed first, which threads can share."""
    sums = []
    for x in vectors:
        rows = g.reshape(x, [-1, math.gcd(*g.static(x.shape), _ROW)])
        sums.append(g.reduce(g.cast(g.reduce(rows * rows, "add", [1], keep=False), FLOAT64), "add"))
    return g.sqrt(g.reduce(g.concat(sums, 0), "add"))
