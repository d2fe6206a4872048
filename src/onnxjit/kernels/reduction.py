"""Reductions and running totals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, DType
from onnxjit.core.sizes import (
    Index,
    Size,
    ceil_divide,
    estimate,
    minimum,
    product,
    static,
    stride_of,
)
from onnxjit.dsl import Value
from onnxjit.kernels.access import Memory, Sink, Source, fitting_width
from onnxjit.kernels.nest import Loop, Nest, run_parallel, run_serial, vector_cost
from onnxjit.kernels.work import Work

_RUN = 4096
_CYCLES_TO_FOLD_LANES = 10
_MOST_UNROLLED, _MOST_ROWS, _FEW_READS = 9, 4, 3


def chained_width(length: Size, dtype: DType) -> int:
    """A width for sums along an axis: several registers, so that additions overlap."""
    lanes = dsl.target().lanes(dtype)
    if not isinstance(length, int):
        return 2 * lanes
    fits = (n * lanes for n in (4, 2) if length % (n * lanes) == 0 or length >= 16 * n * lanes)
    return next(fits, fitting_width(length, lanes))


def reduce(work: Work, sink: Sink, source: Source, combiner: str, axes: Sequence[int]) -> None:
    """The sink has length 1 along `axes`."""

    def kept(index: Index) -> Index:
        return tuple(0 if axis in axes else i for axis, i in enumerate(index))

    nest = Nest(
        source.shape, lambda index: source.addresses(index) + sink.addresses(kept(index)), axes
    )
    outer, inner = ([loop for loop in nest.loops if loop.folded == f] for f in (False, True))
    combine, identity = dsl.SCALARS[combiner], source.dtype.identity(combiner)
    reads, length = source.addresses(nest.index), product(loop.extent for loop in inner)
    widest = dsl.target().lanes(source.dtype)
    along, across = (
        vector_cost(loops[-1], reads, widest) if loops else math.inf for loops in (inner, outer)
    )
    if along + _CYCLES_TO_FOLD_LANES / max(estimate(length), 1) < across:
        width = chained_width(inner[-1].extent, source.dtype)
        for _ in run_parallel(work, outer, 1, ceil_divide(length, 6) + 8):
            total = _Total(combiner, source.dtype, width, length)
            for lanes in run_serial(inner, width):
                total.take(lanes.only(source.load(nest.index, lanes), identity))
            sink.store(kept(nest.index), dsl.fold_lanes(total.value, combine))
        return
    width = chained_width(outer[-1].extent, source.dtype) if outer else 1
    looped, unrolled = _split_off_taps(inner, reads)
    width = width if looped else min(width, widest)  # short sums overlap with their neighbours
    outer, rows = _in_blocks_of_rows(outer, reads, width // widest)
    for lanes in run_parallel(work, outer, width, len(rows) * length * ceil_divide(width, 6) + 2):
        totals = [_Total(combiner, source.dtype, lanes.width, length) for _ in rows]
        for _ in run_serial(looped):
            for tap in itertools.product(*(range(*static([loop.extent])) for loop in unrolled)):
                for go_to_row, total in zip(rows, totals):
                    go_to_row()
                    total.take(source.load(nest.index_at(unrolled, tap), lanes))
        for go_to_row, total in zip(rows, totals):
            go_to_row()
            sink.store(kept(nest.index), total.value, lanes)


def _split_off_taps(loops: list[Loop], reads: Sequence[Size]) -> tuple[list[Loop], list[Loop]]:
    """The last loops are unrolled if they are as short as a window, and their body is small."""
    first, room = len(loops), _MOST_UNROLLED if len(reads) <= _FEW_READS else 0
    while first and (loop := loops[first - 1]).extent in range(1, room + 1) and not loop.is_merged:
        first, room = first - 1, room // estimate(loop.extent)
    return loops[:first], loops[first:]


def _in_blocks_of_rows(
    loops: list[Loop], reads: Sequence[Size], registers: int
) -> tuple[list[Loop], list[Callable[[], None]]]:
    """Steps of an outer loop that read the same vectors are taken together, and share the loads.

    Gives the new loops, and for each step in a block, a function that makes it the current one.
    """
    vectors = [a for a in reads if loops and stride_of(a, loops[-1].variable) != 0]
    for position, loop in enumerate(
        loops[:-1] if 0 < len(vectors) < len(reads) <= _FEW_READS else []
    ):
        if all(stride_of(address, loop.variable) == 0 for address in vectors):
            most = min(dsl.target().registers // 2 // max(registers, 1), _MOST_ROWS)
            count = max(min(most, loop.extent), 1) if isinstance(loop.extent, int) else most
            blocks = Loop(dsl.new_counter(n := ceil_divide(loop.extent, count)), n, False)
            steps = (minimum(blocks.variable * count + k, loop.extent - 1) for k in range(count))
            rows = [partial(dsl.bind, loop.variable, step) for step in steps]
            return [*loops[:position], blocks, *loops[position + 1 :]], [*rows]
    return loops, [lambda: None]


class _Total:
    """A float sum that may be long goes in runs, or its later terms would be lost in rounding."""

    def __init__(self, combiner: str, dtype: DType, width: int, length: Size) -> None:
        self._combine = dsl.SCALARS[combiner]
        self._nothing = dsl.constant(dtype.identity(combiner), dtype, width)
        short = isinstance(length, int) and length <= _RUN
        self._in_runs = combiner == "add" and dtype.is_float and not short
        self._recent = dsl.Variable(self._nothing)
        if self._in_runs:
            self._earlier, self._count = (
                dsl.Variable(self._nothing),
                dsl.Variable(dsl.constant(0, INT32)),
            )

    def take(self, term: Value) -> None:
        self._recent.value = self._combine(self._recent.value, term)
        if self._in_runs:
            self._count.value += 1
            with dsl.when(self._count.value.equals(_RUN)):
                self._earlier.value, self._recent.value = self.value, self._nothing
                self._count.value = dsl.constant(0, INT32)

    @property
    def value(self) -> Value:
        return self._earlier.value + self._recent.value if self._in_runs else self._recent.value


def accumulate(work: Work, sink: Sink, source: Source, combiner: str, axis: int) -> None:
    nest = Nest(source.shape, lambda index: source.addresses(index) + sink.addresses(index), [axis])
    outer, inner = ([loop for loop in nest.loops if loop.folded == f] for f in (False, True))
    across = outer and nest.contiguous(outer[-1], nest.addresses) > 0
    width = chained_width(outer[-1].extent, source.dtype) if across else 1
    for lanes in run_parallel(work, outer, width, 4 * source.shape[axis] + 2):
        total = dsl.Variable(
            dsl.constant(source.dtype.identity(combiner), source.dtype, lanes.width)
        )
        for _ in run_serial(inner):
            total.value = dsl.SCALARS[combiner](total.value, source.load(nest.index, lanes))
            sink.store(nest.index, total.value, lanes)


def accumulate_linearly(work: Work, sink: Sink, factors: Memory, terms: Memory) -> None:
    *outer, length = terms.shape
    for index in work.grid(outer, product(outer) * 4 * (length + 1)):
        total = dsl.Variable(dsl.constant(0, terms.base.dtype))
        for column in dsl.loop(length):
            here = (*index, column)
            factor, term = (x.base[x.offset(here)] for x in (factors, terms))
            total.value = total.value * factor + term
            sink.store(here, total.value)
