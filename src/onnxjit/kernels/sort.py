"""The positions of the first elements along an axis, once it is sorted."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Index, Size, ceil_divide, maximum, product, round_up, static
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels import bitonic
from onnxjit.kernels.access import Sink, Source, fitting_width, vectors
from onnxjit.kernels.bitonic import Items
from onnxjit.kernels.nest import Nest, run_parallel
from onnxjit.kernels.work import Work


def sort_rows(work: Work, sink: Sink, source: Source, descending: bool) -> None:
    """If few of a row are wanted, only those within a bound are sorted.

    The bound comes from the least keys of twice as many groups: enough of those are within it.
    """
    *outer, length = source.shape
    count, dtype = sink.shape[-1], bitonic.key_type(source.dtype)
    width = dsl.target().lanes(dtype)
    keys, items = (
        work.scratch(dtype, round_up(length, width)),
        Items.in_scratch(work, dtype, length),
    )
    parts = maximum(ceil_divide(2 * count, width), 1)

    def keep_keys(row: Index, start: Size, stop: Size) -> Value:
        least = dsl.Variable(dsl.constant(dtype.highest, dtype, width))
        for column, lanes in vectors(stop, width, start, variable=dsl.new_counter(length)):
            key = bitonic.key_of(source.load((*row, column), lanes), descending=descending)
            (keys + column).store(key := lanes.only(key, dtype.highest))
            least.value = dsl.minimum(least.value, key)
        return least.value

    for row in work.grid(outer, product(outer) * (length + 40 * count + 200)):
        is_selective = dsl.truth_of(length >= 4 * parts * width)
        part_count = dsl.as_size(dsl.select(is_selective, dsl.value_of(parts), 1))
        each = dsl.let(length // (parts * width) * width)
        for part in dsl.loop(part_count):
            stop = dsl.select(
                dsl.truth_of(part + 1 < part_count), *map(dsl.value_of, ((part + 1) * each, length))
            )
            least = keep_keys(row, part * each, dsl.as_size(stop))
            items.store(part * width, bitonic.item_of(least, dsl.constant(0, INT64, width)))
        kept = dsl.Variable(dsl.value_of(length))
        with dsl.when(is_selective):
            items.sort(parts * width)
            kept.value = _shortlist(items, keys, length, count, items.key_at(maximum(count - 1, 0)))
        with dsl.when(~is_selective):
            for start in dsl.loop(length, step=width):
                positions = dsl.value_of(start) + dsl.vector(range(width), INT64)
                items.store(start, bitonic.item_of((keys + start).load(width), positions))
        items.sort(dsl.as_size(kept.value))
        for column, lanes in vectors(count, width):
            sink.store((*row, column), bitonic.position_in(items.load(column, width)), lanes)


def _shortlist(items: Items, keys: Pointer, length: Size, count: Size, bound: Value) -> Value:
    """List the keys that are within the bound, and say how many there are."""
    kept, most = dsl.Variable(dsl.constant(0, INT64)), dsl.Variable(bound)
    below = dsl.maximum(bound, bound.dtype.lowest + 1) - 1
    for start, lanes in vectors(length, dsl.target().lanes(keys.dtype)):
        within = lanes.only((keys + start).load(lanes.width) <= most.value, False)
        for lane in dsl.true_lanes(within):
            position = dsl.value_of(start) + lane
            items.store(kept.value, bitonic.item_of(keys[position], position))
            kept.value += 1
            # Once there are enough, a later key that only equals the bound is of no use.
            most.value = dsl.select(kept.value >= dsl.value_of(count), below, bound)
    return kept.value


def select_across(work: Work, sink: Sink, source: Source, axis: int, descending: bool) -> None:
    """For an axis that is not the last. Each lane keeps its few best in registers, in order."""
    [count], dtype = static([sink.shape[axis]]), bitonic.key_type(source.dtype)

    def at(index: Index, position: Size) -> Index:
        return *index[:axis], position, *index[axis + 1 :]

    def addresses(index: Index) -> list[Size]:
        rank = dsl.new_counter(count)
        return source.addresses(at(index, dsl.new_counter(length))) + sink.addresses(
            at(index, rank)
        )

    length = source.shape[axis]
    nest = Nest(at(source.shape, 1), addresses)
    width = fitting_width(nest.loops[-1].extent, dsl.target().lanes(dtype)) if nest.loops else 1
    for lanes in run_parallel(work, nest.loops, width, length * (count + 3)):
        best = [
            list(map(dsl.Variable, bitonic.last_item(dtype, lanes.width))) for _ in range(count)
        ]
        for position in dsl.loop(length):
            key = bitonic.key_of(
                source.load(at(nest.index, position), lanes), descending=descending
            )
            rest = bitonic.item_of(key, dsl.value_of(position))
            for words in best:
                lesser, rest = bitonic.ordered([word.value for word in words], rest)
                for word, value in zip(words, lesser):
                    word.value = value
        for rank, words in enumerate(best):
            found = bitonic.position_in([word.value for word in words])
            sink.store(at(nest.index, rank), found, lanes)
