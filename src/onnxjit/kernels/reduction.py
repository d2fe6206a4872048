"""Reductions, sliding windows and running totals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, DType
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Index, Shape, Size, ceil_divide, product
from onnxjit.dsl import Value
from onnxjit.kernels.access import SINGLE, Lanes, Sink, Source, fitting_width
from onnxjit.kernels.nest import Nest, run_parallel, run_serial
from onnxjit.kernels.work import Work

_RUN = 4096


def chained_width(length: Size, dtype: DType) -> int:
    """A width for sums along an axis: several registers, so that additions overlap."""
    lanes = dsl.target().lanes(dtype)
    if not isinstance(length, int):
        return 2 * lanes
    fits = (n * lanes for n in (4, 2) if length % (n * lanes) == 0 or length >= 16 * n * lanes)
    return next(fits, fitting_width(length, lanes))


def reduce(work: Work, sink: Sink, source: Source, combiner: str, axes: Sequence[int]) -> None:
    """The sink's axes are the source's first ones, with those in `axes` of length 1."""

    def kept(index: Index) -> Index:
        return tuple(0 if axis in axes else i for axis, i in enumerate(index[: len(sink.shape)]))

    nest = Nest(
        source.shape, lambda index: source.addresses(index) + sink.addresses(kept(index)), axes
    )
    outer, inner = ([loop for loop in nest.loops if loop.folded == f] for f in (False, True))
    combine, identity = dsl.SCALARS[combiner], source.dtype.identity(combiner)
    reads, length = source.addresses(nest.index), product(loop.extent for loop in inner)
    along, across = (
        (nest.contiguous(loops[-1], reads) if loops else -len(reads) - 1)
        for loops in (inner, outer)
    )
    short = bool(inner and outer) and fitting_width(inner[-1].extent, 8) < 8
    if along > across and not short:
        width = chained_width(inner[-1].extent, source.dtype)
        for _ in run_parallel(work, outer, 1, ceil_divide(length, 8) + 8):
            total = _Total(combiner, source.dtype, width, length)
            for lanes in run_serial(inner, width):
                total.take(lanes.only(source.load(nest.index, lanes), identity))
            sink.store(kept(nest.index), dsl.fold_lanes(total.value, combine))
    else:
        width = chained_width(outer[-1].extent, source.dtype) if outer else 1
        for lanes in run_parallel(work, outer, width, length * ceil_divide(width, 8) + 2):
            total = _Total(combiner, source.dtype, lanes.width, length)
            for _ in run_serial(inner):
                total.take(source.load(nest.index, lanes))
            sink.store(kept(nest.index), total.value, lanes)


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


@dataclass(frozen=True)
class _Windows:
    """A source seen as [*windows, *taps]."""

    source: Source
    windows: Sequence[Window]
    shape: Shape
    dtype: DType

    def load(self, index: Index, lanes: Lanes = SINGLE) -> Value:
        return self.source.load(self._position(index), lanes)

    def addresses(self, index: Index) -> list[Size]:
        return self.source.addresses(self._position(index))

    def _position(self, index: Index) -> Index:
        taps = index[len(self.windows) :]
        return tuple(window.source(i, tap) for window, i, tap in zip(self.windows, index, taps))


def reduce_windows(
    work: Work, sink: Sink, source: Source, combiner: str, windows: Sequence[Window]
) -> None:
    """The source has been padded already."""
    shape = (*sink.shape, *(window.size for window in windows))
    reduce(
        work,
        sink,
        _Windows(source, windows, shape, source.dtype),
        combiner,
        range(len(windows), len(shape)),
    )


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
