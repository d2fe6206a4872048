"""Sorting by a bitonic network, which takes whole vectors and never branches on the data.

What is sorted are items, each a key with its position, so that no two are equal and the order is
stable. A key of 32 bits shares one int64 with its position. A wider one takes two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from onnxjit import dsl
from onnxjit.core import dtypes
from onnxjit.core.dtypes import BOOL, INT32, INT64, DType
from onnxjit.core.sizes import Size, ceil_divide, round_up
from onnxjit.dsl import SIZE, Pointer, PointerTo, Value
from onnxjit.kernels.work import Work

Item: TypeAlias = Sequence[Value]
_WIDTH = 8


def key_type(dtype: DType) -> DType:
    return INT64 if dtype.bits > 32 else INT32


def key_of(x: Value, *, descending: bool) -> Value:
    """An integer that orders as `x` does, with the zeros equal and NaN greatest."""
    dtype = key_type(x.dtype)
    if x.dtype.is_float:
        magnitude = dsl.bitcast(abs(x), dtype)
        key = dsl.select(dsl.is_nan(x), dtype.highest, dsl.select(x < 0, -magnitude, magnitude))
    elif x.dtype is dtypes.integer(dtype.bits, signed=False):
        key = dsl.bitcast(x, dtype) ^ dtype.lowest
    else:
        key = dsl.cast(x, dtype)
    return ~key if descending else key


def item_of(key: Value, position: Value) -> Item:
    return [key, position] if key.dtype is INT64 else [dsl.cast(key, INT64) << 32 | position]


def position_in(item: Item) -> Value:
    return item[1] if len(item) > 1 else item[0] & 0xFFFFFFFF


def last_item(dtype: DType, lanes: int) -> Item:
    """One that comes after every other with keys of this type."""
    return [dsl.constant(INT64.highest, INT64, lanes)] * (dtype.bits // 32)


def ordered(first: Item, second: Item) -> tuple[Item, Item]:
    swap = second[0] < first[0]
    if len(first) > 1:
        swap |= second[0].equals(first[0]) & (second[1] < first[1])
    return _chosen(swap, second, first), _chosen(swap, first, second)


def _chosen(test: Value, then: Item, otherwise: Item) -> Item:
    return [dsl.select(test, a, b) for a, b in zip(then, otherwise)]


@dataclass(frozen=True)
class Items:
    dtype: DType
    """Of the keys."""
    arrays: Sequence[Pointer]

    @staticmethod
    def in_scratch(work: Work, dtype: DType, most: Size) -> Items:
        room = round_up(most, 16) + _WIDTH
        return Items(dtype, [work.scratch(INT64, room) for _ in range(dtype.bits // 32)])

    def load(self, place: Size | Value, lanes: int = 1) -> Item:
        return [(array + place).load(lanes) for array in self.arrays]

    def store(self, place: Size | Value, item: Item) -> None:
        for array, word in zip(self.arrays, item):
            (array + place).store(word)

    def key_at(self, place: Size) -> Value:
        word = self.arrays[0][place]
        return word if self.dtype is INT64 else dsl.cast(word >> 32, INT32)

    def sort(self, count: Size) -> None:
        self.store(count, last_item(self.dtype, _WIDTH))
        _sort(self.arrays[0], self.arrays[-1], ceil_divide(count, _WIDTH), dtype=self.dtype)


@dsl.subroutine(PointerTo(INT64), PointerTo(INT64), SIZE)
def _sort(first: Pointer, second: Pointer, vectors: Size, *, dtype: DType) -> None:
    """Every exchange puts the lesser first, so what lies past the end can be left out."""
    items, end = Items(dtype, [first, second][: dtype.bits // 32]), dsl.value_of(vectors * _WIDTH)
    _exchange_within(items, vectors, [1, 3, 1, 7, 2, 1])
    run = dsl.Variable(dsl.constant(_WIDTH, INT64))
    with dsl.repeat() as merges:
        merges.leave_if(run.value >= end)
        _exchange_between(items, end, run.value, mirrored=True)
        distance = dsl.Variable(run.value >> 1)
        with dsl.repeat() as halvings:
            halvings.leave_if(distance.value < _WIDTH)
            _exchange_between(items, end, distance.value, mirrored=False)
            distance.value >>= 1
        _exchange_within(items, vectors, [4, 2, 1])
        run.value *= 2


def _flipped(item: Item, bits: int) -> Item:
    return [dsl.shuffle(word, None, [lane ^ bits for lane in range(_WIDTH)]) for word in item]


def _exchange_within(items: Items, vectors: Size, steps: Sequence[int]) -> None:
    """Each step pairs the lanes whose numbers differ in its bits."""
    for vector in dsl.loop(vectors):
        item = items.load(vector * _WIDTH, _WIDTH)
        for bits in steps:
            is_first = dsl.vector([lane < lane ^ bits for lane in range(_WIDTH)], BOOL)
            item = _chosen(is_first, *ordered(item, _flipped(item, bits)))
        items.store(vector * _WIDTH, item)


def _exchange_between(items: Items, end: Value, distance: Value, *, mirrored: bool) -> None:
    """Pairs the two halves of each stretch of twice the distance."""
    place = dsl.Variable(distance)
    with dsl.repeat() as pairs:
        high = place.value
        low = high ^ (2 * distance - _WIDTH if mirrored else distance)
        flips = (_WIDTH - 1) * mirrored
        lesser, greater = ordered(
            items.load(low, _WIDTH), _flipped(items.load(high, _WIDTH), flips)
        )
        items.store(low, lesser)
        items.store(high, _flipped(greater, flips))
        place.value = high + _WIDTH | distance
        pairs.leave_if(place.value >= end)
