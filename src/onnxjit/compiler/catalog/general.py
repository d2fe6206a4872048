"""Kernels for the folds and the composites of neural networks."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit import dsl
from onnxjit.compiler.catalog.table import IN_PLACE, MEMORY, OFTEN, ONCE, kernel
from onnxjit.compiler.in_place import Overwrite, Update
from onnxjit.core.layout import broadcast_index
from onnxjit.core.sizes import Index, estimate
from onnxjit.kernels import attention, fill, fourier, reduction, rows, scatter, sort
from onnxjit.kernels.access import WIDEST_STRIDE, Lanes, Memory, Sink, Source
from onnxjit.kernels.work import Work


@kernel(g.Reduce, ONCE)
def reduce(work: Work, op: g.Reduce, sink: Sink, x: Source) -> None:
    reduction.reduce(work, sink, x, op.combiner, op.axes)


@kernel(g.Accumulate, ONCE)
def accumulate(work: Work, op: g.Accumulate, sink: Sink, x: Source) -> None:
    reduction.accumulate(work, sink, x, op.combiner, op.axis)


@kernel(g.SortOrder, ONCE)
def sort_order(work: Work, op: g.SortOrder, sink: Sink, x: Source) -> None:
    if op.axis == len(x.shape) - 1:
        sort.sort_rows(work, sink, x, op.descending)
    else:
        sort.select_across(work, sink, x, op.axis, op.descending)


@kernel(Overwrite, IN_PLACE, ONCE, OFTEN)
@kernel(g.Scatter, IN_PLACE, ONCE, OFTEN)
def scatter_into(
    work: Work, op: g.Scatter, table: Memory, updates: Source, *indices: Source
) -> None:
    scatter.scatter(work, table, updates, indices, op.follows, op.combiner)


@kernel(Update, ONCE, OFTEN, MEMORY)
def update(
    work: Work, op: Update, sink: Sink, changes: Source, factors: Source, *tables: Memory
) -> None:
    numbers = [factors.load((n,)) for n in range(*g.static(factors.shape))]
    fill.update(work, changes, tables, lambda x, *old: op.rule(dsl.compute, x, numbers, *old))


@kernel(g.LinearScan, MEMORY)
def scan(work: Work, op: g.LinearScan, sink: Sink, factors: Memory, terms: Memory) -> None:
    reduction.accumulate_linearly(work, sink, factors, terms)


@kernel(g.Fourier, ONCE, ONCE, MEMORY)
def transform(
    work: Work, op: g.Fourier, sink: Sink, real: Source, imaginary: Source, *roots: Memory
) -> None:
    fourier.transform(work, sink, [real, imaginary], roots)


def _suits_rows(t: g.Tensor) -> bool:
    """Many very short rows go faster side by side, as the body takes them."""
    short = t.shape[-1] in range(WIDEST_STRIDE + 1) and estimate(t.size, 256) >= 256
    return getattr(t.op, "axis", t.rank - 1) == t.rank - 1 and not short


@kernel(g.LogSoftmax, ONCE, accepts=_suits_rows)
def log_softmax(work: Work, op: g.LogSoftmax, sink: Sink, x: Source) -> None:
    rows.log_softmax(work, sink, x)


@kernel(g.Softmax, ONCE, accepts=_suits_rows)
def softmax(work: Work, op: g.Softmax, sink: Sink, x: Source) -> None:
    rows.softmax(work, sink, x)


@kernel(g.Normalize, ONCE, accepts=_suits_rows)
def normalize(work: Work, op: g.Normalize, sink: Sink, x: Source) -> None:
    rows.normalize(work, sink, x, op.epsilon, op.centre)


def _has_short_rows(t: g.Tensor) -> bool:
    return all(x.shape[-1] in range(1, attention.MOST_FEATURES + 1) for x in t.inputs[1:3])


@kernel(g.Attention, ONCE, ONCE, ONCE, OFTEN, accepts=_has_short_rows)
def attend(
    work: Work,
    op: g.Attention,
    sink: Sink,
    queries: Source,
    keys: Source,
    values: Source,
    *others: Source,
) -> None:
    def adjust(index: Index, scores: dsl.Value, lanes: Lanes) -> dsl.Value:
        loaded = [x.load(broadcast_index(index, x.shape), lanes) for x in others]
        return op.adjust(scores, loaded, dsl.compute)

    may_mask = op.adjust.is_monotonic and any(x.shape[-1:] not in ((), (1,)) for x in others)
    attention.attend(
        work, sink, queries, keys, values, attention.Scoring(adjust, may_mask, op.zero_masked)
    )
