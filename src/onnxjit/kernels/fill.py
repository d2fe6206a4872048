"""The kernel for anything elementwise: it copies a source to a sink, and they do the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Protocol

from onnxjit import dsl
from onnxjit.core.sizes import (
    Index,
    Size,
    ceil_divide,
    estimate,
    maximum,
    minimum,
    product,
    static,
    stride_of,
    symbols_of,
)
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import WIDEST_STRIDE, Lanes, Memory, Sink, Source, fitting_width
from onnxjit.kernels.nest import Loop, Nest, run_parallel, run_serial
from onnxjit.kernels.transposition import transpose
from onnxjit.kernels.work import Work

_PIECE_BYTES = 1 << 14
_LONG_RUN_BYTES, _LONGEST_RUN_BYTES = 1 << 12, 1 << 16
_LONG_CHAIN = range(16, 64)
_SHORT = range(2, WIDEST_STRIDE + 1)
_MOST_CUTS, _SHORTEST_CUT_ROW, _MOST_CYCLES_TO_REPEAT = 3, 8, 24


class Survey(Protocol):
    """What computing one element involves."""

    sizes: list[Size]
    margins: list[Size]
    """The sizes whose sign chooses between two ways, as at the edge of padding."""
    cycles: int
    lookups: list[Size]
    """The addresses that depend on data."""


class Computed(Source, Protocol):
    def survey(self, index: Index) -> Survey: ...


def fill(work: Work, sink: Sink, source: Computed) -> None:
    nest = Nest(sink.shape, partial(_addresses, sink, source), merging=False)
    survey = source.survey(nest.index)
    reads, widest = survey.sizes, dsl.target().lanes(sink.dtype)
    if not _loop_to_read_along(nest, survey) and (position := _loop_to_cut(nest, survey)):
        _fill_in_segments(work, nest, position, sink, source, survey)
        return
    nest.merge()
    loops, cycles = nest.loops, survey.cycles
    if _copies_long_runs(nest, sink, source):
        _copy_runs(work, nest, sink, source)
    elif not survey.lookups and _has_short_rows(nest, sink, reads):
        _fill_interleaved(work, nest, sink, source, cycles)
    elif along := _loop_to_read_along(nest, survey):
        transpose(work, nest, along, sink, source, cycles)
    else:
        # A long chain of steps fills the scheduler, unless there is a second to take turns with.
        is_chain = cycles in _LONG_CHAIN and not (survey.lookups or survey.margins)
        chains = 2 if is_chain and dsl.target().registers >= 32 else 1
        width = fitting_width(loops[-1].extent, chains * widest) if loops else 1
        for lanes in run_parallel(work, loops, width, cycles * -(-width // widest)):
            sink.store(nest.index, source.load(nest.index, lanes), lanes)


def _addresses(sink: Sink, source: Source, index: Index) -> list[Size]:
    return source.addresses(index) + sink.addresses(index)


def _copies_long_runs(nest: Nest, sink: Sink, source: Source) -> bool:
    places = [x.place(nest.index) for x in (sink, source)]
    return (
        bool(nest.loops)
        and dsl.target().system != "wasm"
        and estimate(nest.loops[-1].extent, 1) * sink.dtype.itemsize >= _LONG_RUN_BYTES
        and all(place and stride_of(place[1], nest.loops[-1].variable) == 1 for place in places)
    )


def _copy_runs(work: Work, nest: Nest, sink: Sink, source: Source) -> None:
    """The C library's copy need not fetch the lines that it overwrites."""
    (*outer, run), size = nest.loops, sink.dtype.itemsize
    most, extents = _LONGEST_RUN_BYTES // size, [loop.extent for loop in outer]
    variables = [
        *(loop.variable for loop in outer),
        dsl.new_counter(pieces := ceil_divide(run.extent, most)),
    ]
    for *_, piece in work.grid(
        [*extents, pieces], product([*extents, run.extent, size]) // 16, variables
    ):
        dsl.bind(run.variable, piece * most)
        to, origin = (
            base + offset
            for base, offset in filter(None, (x.place(nest.index) for x in (sink, source)))
        )
        to.copy_from(origin, minimum(run.extent - piece * most, most))


def _loop_to_read_along(nest: Nest, survey: Survey) -> Loop | None:
    """An outer loop that runs through the source, where the last would have to gather."""
    loops, reads = nest.loops, survey.lookups or survey.sizes
    if len(loops) < 2 or nest.contiguous(loops[-1], reads) >= bool(survey.lookups):
        return None
    best = max(loops, key=lambda loop: nest.contiguous(loop, reads))
    close = best.extent in _SHORT and any(
        stride_of(address, loops[-1].variable) == best.extent for address in reads
    )
    return best if nest.contiguous(best, reads) > 0 and not close else None


def _cuts(nest: Nest, loop: Loop, survey: Survey) -> list[Size]:
    """The positions along a loop at which the source changes its way, whatever the others' are."""
    counters = {other.variable.atom for other in nest.loops}
    cuts: dict[Size, None] = {}
    for margin in survey.margins:
        if (stride := stride_of(margin, loop.variable)) in (1, -1):
            cut = loop.variable - margin if stride == 1 else loop.variable + margin + 1
            if not any(atom in counters or atom.limit is not None for atom in symbols_of(cut)):
                cuts[cut] = None
    return sorted(cuts, key=estimate)


def _loop_to_cut(nest: Nest, survey: Survey) -> int | None:
    if survey.cycles > _MOST_CYCLES_TO_REPEAT:
        return None
    for position, loop in reversed(list(enumerate(nest.loops))[1:]):
        if count := len(_cuts(nest, loop, survey)):
            row = estimate(product(inner.extent for inner in nest.loops[position:]))
            return position if count <= _MOST_CUTS and row >= _SHORTEST_CUT_ROW else None
    return None


def _fill_in_segments(
    work: Work, nest: Nest, position: int, sink: Sink, source: Source, survey: Survey
) -> None:
    """Each stretch between the cuts of one loop gets loops of its own, which need no masks."""
    outer, (cut, *inner) = nest.loops[:position], nest.loops[position:]
    cuts = (minimum(size, cut.extent) for size in _cuts(nest, cut, survey))
    edges = [*accumulate([0, *cuts], maximum), cut.extent]
    widest, row = dsl.target().lanes(sink.dtype), product(loop.extent for loop in (cut, *inner))

    def index(start: Size, within: Index) -> Index:
        return nest.index_at([cut, *inner], [start + within[0], *within[1:]])

    for _ in run_parallel(work, outer, 1, ceil_divide(row, widest) * survey.cycles):
        for start, stop in pairwise(edges):
            place = partial(index, start)
            segment = Nest(
                (stop - start, *(loop.extent for loop in inner)),
                lambda within, place=place: _addresses(sink, source, place(within)),  # type: ignore[misc]
            )
            with dsl.when(stop > start):
                width = fitting_width(segment.loops[-1].extent, widest) if segment.loops else 1
                for lanes in run_serial(segment.loops, width):
                    here = place(segment.index)
                    sink.store(here, source.load(here, lanes), lanes)


def _has_short_rows(nest: Nest, sink: Sink, reads: Sequence[Size]) -> bool:
    """Whether the last loop is too short for a vector, and the one before it can take its place."""
    if len(nest.loops) < 2 or (short := nest.loops[-1]).extent not in _SHORT or short.is_merged:
        return False
    rows, [written] = nest.loops[-2], sink.addresses(nest.index)
    strides = (stride_of(address, rows.variable) for address in reads)
    return (
        (stride_of(written, rows.variable), stride_of(written, short.variable)) == (short.extent, 1)
        and estimate(rows.extent) > WIDEST_STRIDE
        and all(stride in range(-WIDEST_STRIDE, WIDEST_STRIDE + 1) for stride in strides)
    )


def _fill_interleaved(work: Work, nest: Nest, sink: Sink, source: Source, cycles: int) -> None:
    """A vector holds one column of many rows. The columns are woven together to be stored."""
    *loops, short = nest.loops
    [count], width = (
        static([short.extent]),
        fitting_width(loops[-1].extent, dsl.target().lanes(sink.dtype)),
    )
    for lanes in run_parallel(work, loops, width, count * (cycles + count)):
        indices = (nest.index_at([short], [column]) for column in range(count))
        columns = [dsl.splat(source.load(index, lanes), width) for index in indices]
        masks = [None] * count if lanes.mask is None else dsl.interleaved([lanes.mask] * count)
        for number, (value, mask) in enumerate(zip(dsl.interleaved(columns), masks)):
            dsl.bind(short.variable, number * width)
            sink.store(nest.index, value, Lanes(short.variable, width, condition=mask))


def update(
    work: Work, source: Source, tables: Sequence[Memory], rule: Callable[..., Sequence[Value]]
) -> None:
    """Replace the tables' elements by what the rule makes of the source's and of them."""
    nest = Nest(source.shape, lambda i: source.addresses(i) + [x.offset(i) for x in tables])
    width = dsl.target().lanes(source.dtype) if nest.loops else 1
    for lanes in run_parallel(work, nest.loops, width, 6 * len(tables)):
        places = [(table.base, table.offset(nest.index)) for table in tables]
        olds = (dsl.cast(lanes.load(*place), source.dtype) for place in places)
        for (base, offset), new in zip(places, rule(source.load(nest.index, lanes), *olds)):
            lanes.store(base, offset, dsl.cast(new, base.dtype))


def copy_past_caches(
    work: Work, target: Pointer, source: Pointer, rows: Size, length: Size, pitch: Size
) -> None:
    """Rows that lie end to end go `pitch` apart. All are whole, aligned cache lines of bytes."""
    width = dsl.target().vector_bytes
    for row, piece in work.grid([rows, ceil_divide(length, _PIECE_BYTES)], rows * length // 8):
        for offset in dsl.loop(
            minimum((piece + 1) * _PIECE_BYTES, length), piece * _PIECE_BYTES, 64
        ):
            for part in range(0, 64, width):
                value = (source + (row * length + offset + part)).load(width)
                (target + (row * pitch + offset + part)).store_past_caches(value)
    dsl.finish_stores()
