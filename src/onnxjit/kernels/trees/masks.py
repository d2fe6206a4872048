"""Makes every test of a small tree, in vectors, and finds the leaf from a mask of bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32, INT32, INT64, DType
from onnxjit.core.sizes import Size
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Memory
from onnxjit.kernels.trees.rows import Rows, number_of, unsigned

BLOCK = 64
_MOST_PERMUTED = 4


@dataclass(frozen=True)
class Masks:
    columns: Memory
    thresholds: Memory
    rules_out: Memory
    test_counts: Memory
    votes: Memory
    spans: Memory

    def test(self, tree: Size, number: Size, lanes: int = 1) -> tuple[Value, Value, Value]:
        """The column, threshold and mask of a test, in each of some neighbouring trees."""
        _, tests, bundle = self.columns.shape
        offset = dsl.let(tree // bundle * tests * bundle + tree % bundle) + number * bundle
        column, threshold, mask = (
            (table.base + offset).load(lanes)
            for table in (self.columns, self.thresholds, self.rules_out)
        )
        return column, threshold, mask

    def trees(self, target: Size, step: int = 1) -> Iterator[Size]:
        first, end = (dsl.as_size(self.spans.base[2 * target + n]) for n in (0, 1))
        return dsl.loop(end, first, step)


def fits_registers(length: int, dtype: DType) -> bool:
    """Whether permuting a table is quicker than gathering from it."""
    lanes = dsl.target().lanes(dtype)
    return lanes >= 8 and dtype.bits == 32 and length <= _MOST_PERMUTED * lanes


def mask_many_trees(
    masks: Masks, combiner: str, keys: Rows, columns: int, sums: Rows, count: Size
) -> None:
    """A tree in each lane, for rows whose keys fit in registers."""
    dtype, lanes = sums.base.dtype, dsl.target().lanes(keys.base.dtype)
    for row in dsl.loop(count):
        parts = _parts(keys[row], columns, lanes)
        for target in dsl.loop(masks.spans.shape[0]):
            total = dsl.Variable(dsl.constant(dtype.identity(combiner), dtype))
            for tree in masks.trees(target, lanes):
                tests = dsl.fold_lanes((masks.test_counts.base + tree).load(lanes), dsl.maximum)
                ruled_out = dsl.Variable(dsl.constant(0, INT32, lanes))
                for number in dsl.loop(dsl.as_size(tests)):
                    column, threshold, mask = masks.test(tree, number, lanes)
                    greater = _permuted(parts, dsl.cast(column, INT32)) > threshold
                    ruled_out.value |= dsl.select(greater, mask, 0)
                reached = dsl.local(INT32, lanes)
                reached.store(_first_zero(ruled_out.value))
                for lane in range(lanes):
                    votes = masks.votes.base + (tree + lane) * masks.votes.shape[1]
                    total.value = dsl.SCALARS[combiner](total.value, votes[unsigned(reached[lane])])
            sums[row][target] = total.value


def mask_many_rows(masks: Masks, combiner: str, keys: Rows, sums: Rows, count: Size) -> None:
    """A row in each lane, from keys by column. Vectors share each test, unless most would be idle."""
    lanes = dsl.target().lanes(keys.base.dtype)
    several = min(BLOCK // lanes, 8)
    step = several * lanes
    shared = dsl.let((count + step // 2 - 1) // step * step)
    for row in dsl.loop(shared, step=step):
        _mask_rows(masks, combiner, keys, sums, row, several)
    for row in dsl.loop(count, shared, lanes):
        _mask_rows(masks, combiner, keys, sums, row, 1)


def _mask_rows(masks: Masks, combiner: str, keys: Rows, sums: Rows, row: Size, count: int) -> None:
    dtype, lanes = sums.base.dtype, dsl.target().lanes(keys.base.dtype)
    leaves, first_keys = number_of(masks.votes.shape[1]), keys.base + row
    for target in dsl.loop(masks.spans.shape[0]):
        start = dsl.constant(dtype.identity(combiner), dtype, lanes)
        totals = [dsl.Variable(start) for _ in range(count)]
        for tree in masks.trees(target):
            ruled_out = [dsl.Variable(dsl.constant(0, INT32, lanes)) for _ in range(count)]
            for number in dsl.loop(dsl.as_size(masks.test_counts.base[tree])):
                column, threshold, mask = masks.test(tree, number)
                column_keys = first_keys + unsigned(column) * keys.stride
                for n, bits in enumerate(ruled_out):
                    greater = (column_keys + n * lanes).load(lanes) > threshold
                    bits.value |= dsl.select(greater, mask, 0)
            for total, bits in zip(totals, ruled_out):
                vote = _look_up(masks.votes.base + tree * leaves, leaves, _first_zero(bits.value))
                total.value = dsl.SCALARS[combiner](total.value, vote)
        for n, total in enumerate(totals):
            place = sums[row + n * lanes] + target
            if sums.stride > 1:
                place += dsl.vector(range(0, lanes * sums.stride, sums.stride), INT64)
            place.store(total.value)


def _first_zero(bits: Value) -> Value:
    """The lowest bit that is clear, read from a float's exponent: few processors count in vectors."""
    power = dsl.bitcast(dsl.cast(~bits & (bits + 1), FLOAT32), INT32)
    return ((power >> 23) - 127) & 31


def _look_up(table: Pointer, length: int, index: Value) -> Value:
    if fits_registers(length, table.dtype):
        return _permuted(_parts(table, length, index.lanes), index)
    return (table + index).load()


def _parts(table: Pointer, length: int, lanes: int) -> list[Value]:
    return [(table + start).load(lanes) for start in range(0, length, lanes)]


def _permuted(parts: Sequence[Value], index: Value) -> Value:
    """Elements of a table that is held in vectors. LLVM makes one instruction of each part."""
    lanes = index.lanes
    if len(parts) > 1:
        half = 1 << (len(parts) - 1).bit_length() - 1
        low, high = _permuted(parts[:half], index), _permuted(parts[half:], index)
        return dsl.select((index & half * lanes).differs(0), high, low)
    result, within = parts[0], index & lanes - 1
    for lane in range(lanes):
        result = result.with_lane(lane, parts[0].lane(within.lane(lane)))
    return result
