"""Stable sorting of rows. Elements become int64 keys, so that one routine sorts every type."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core import dtypes
from onnxjit.core.dtypes import INT64, UINT64
from onnxjit.core.sizes import Size, minimum, product, round_up
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.access import Sink, Source, vectors
from onnxjit.kernels.work import Work

_WORDS = PointerTo(INT64)


def sort_order(work: Work, sink: Sink, source: Source, descending: bool) -> None:
    *outer, length = source.shape
    count, width = sink.shape[-1], dsl.target().lanes(source.dtype)
    room = round_up(length, 16)
    keys, space = work.scratch(INT64, room), work.scratch(INT64, 3 * room)
    for index in work.grid(outer, product(outer) * (length + 16 * count + 16)):
        for column, lanes in vectors(length, width):
            key = ordering_key(source.load((*index, column), lanes))
            lanes.store(keys, column, ~key if descending else key)
        order = Pointer.at(smallest_first(keys, length, count, space), INT64)
        for column, lanes in vectors(count, width):
            sink.store((*index, column), lanes.load(order, column), lanes)


def ordering_key(x: Value) -> Value:
    """An int64 that orders as `x` does, with the zeros equal and NaN last."""
    if x.dtype is UINT64:
        return dsl.bitcast(x, INT64) ^ INT64.lowest
    if not x.dtype.is_float:
        return dsl.cast(x, INT64)
    magnitude = dsl.cast(dsl.bitcast(abs(x), dtypes.integer(x.dtype.bits)), INT64)
    return dsl.select(dsl.is_nan(x), INT64.highest, dsl.select(x < 0, -magnitude, magnitude))


@dsl.subroutine(_WORDS, SIZE, SIZE, _WORDS, returns=INT64)
def smallest_first(keys: Pointer, length: Size, count: Size, space: Pointer) -> Value:
    """The address of the positions of the `count` smallest keys, in order.

    It spoils the keys, and needs `space` for three times as many.
    """
    for position in dsl.loop(length):
        space[position] = dsl.value_of(position)
    kept = dsl.Variable(dsl.value_of(length))
    with dsl.when(dsl.truth_of(count >= 1) & dsl.truth_of(8 * count <= length)):
        kept.value = _shortlist(keys, space, length, count)
    return _merge_sort(keys, space, dsl.as_size(kept.value), space + length)


def _shortlist(keys: Pointer, positions: Pointer, length: Size, count: Size) -> Value:
    """Move the keys that may be among the smallest to the front, and say how many there are.

    Cut the keys into `count` parts: the greatest of the parts' minima bounds the answer.
    """
    width, part = 8, length // count
    bound = dsl.Variable(dsl.constant(INT64.lowest, INT64))
    for number in dsl.loop(count):
        least = dsl.Variable(dsl.constant(INT64.highest, INT64, width))
        for column, lanes in vectors(part, width):
            key = lanes.only(lanes.load(keys, number * part + column), INT64.highest)
            least.value = dsl.minimum(least.value, key)
        bound.value = dsl.maximum(bound.value, dsl.fold_lanes(least.value, dsl.minimum))
    kept = dsl.Variable(dsl.constant(0, INT64))
    for first in dsl.loop(length, step=width):
        with dsl.when(dsl.any_lane((keys + first).load(width) <= bound.value)):
            for position in dsl.loop(minimum(first + width, length), first):
                key = keys[position]
                keys[kept.value], positions[kept.value] = key, dsl.value_of(position)
                kept.value += dsl.cast(key <= bound.value, INT64)
    return kept.value


def _merge_sort(keys: Pointer, positions: Pointer, length: Size, spare: Pointer) -> Value:
    """Bottom up, choosing without branches. Returns the address of the sorted positions."""
    sources = [dsl.Variable(array.integer) for array in (keys, positions)]
    targets = [dsl.Variable(array.integer) for array in (spare, spare + length)]
    run, end = dsl.Variable(dsl.constant(1, INT64)), dsl.value_of(length)
    with dsl.repeat() as passes:
        passes.leave_if(run.value >= end)
        old_keys, old_positions, new_keys, new_positions = (
            Pointer.at(v.value, INT64) for v in sources + targets
        )
        start = dsl.Variable(dsl.constant(0, INT64))
        with dsl.repeat() as pairs:
            middle, stop = (dsl.minimum(start.value + n * run.value, end) for n in (1, 2))
            left, right = dsl.Variable(start.value), dsl.Variable(middle)
            for place in dsl.loop(dsl.as_size(stop), dsl.as_size(start.value)):
                in_order = (
                    old_keys[dsl.minimum(left.value, end - 1)]
                    <= old_keys[dsl.minimum(right.value, end - 1)]
                )
                from_left = (left.value < middle) & ((right.value >= stop) | in_order)
                chosen = dsl.select(from_left, left.value, right.value)
                new_keys[place], new_positions[place] = old_keys[chosen], old_positions[chosen]
                left.value += dsl.cast(from_left, INT64)
                right.value += dsl.cast(~from_left, INT64)
            start.value = stop
            pairs.leave_if(stop >= end)
        for source, target in zip(sources, targets):
            source.value, target.value = target.value, source.value
        run.value *= 2
    return sources[1].value
