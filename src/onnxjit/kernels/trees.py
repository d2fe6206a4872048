"""Decision trees, with no branch that depends on a test. `graph/trees.py` describes the tables.

A task copies the keys of a block of rows, and then takes one of three ways through the trees:
bit masks with a row in each lane, one tree for several rows at once, or several trees at once for
one row. Each adds a row's votes in the same order, so a row scores the same bits in any batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from onnxjit import dsl
from onnxjit.core import dtypes
from onnxjit.core.dtypes import FLOAT32, INT32, INT64
from onnxjit.core.sizes import Size, ceil_divide, maximum, minimum, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Memory, Sink, Source, fitting_width, vectors
from onnxjit.kernels.fill import turned
from onnxjit.kernels.work import THREADS, Work

_WALKS = 10
"""Enough to hide the latency of a step, and few enough to stay in registers."""
_MASKED_ROWS = 64
_FEWEST_MASKED_ROWS = 3
_BLOCK_BYTES = 1 << 17
_CYCLES_OF_A_WALK = 30


@dataclass(frozen=True)
class Links:
    nodes: Memory
    roots: Memory
    width: int
    combiner: str


@dataclass(frozen=True)
class Masks:
    tests: Memory
    votes: Memory
    test_starts: Memory
    tree_starts: Memory


@dataclass(frozen=True)
class _Rows:
    """A matrix in scratch memory. Spare rows hold rubbish, which reaches some leaf like any key."""

    base: Pointer
    stride: int

    def __getitem__(self, row: Size) -> Pointer:
        return self.base + row * self.stride


def score(
    work: Work, sink: Sink, pieces: Sequence[Source], links: Links, masks: Masks | None
) -> None:
    rows, targets, key_type = sink.shape[0], _number(sink.shape[1]), pieces[0].dtype
    lanes, trees = dsl.target().lanes(key_type), links.roots.shape[0] - 1
    columns = round_up(sum(_number(piece.shape[1]) for piece in pieces), lanes)
    # Rows an odd number of vectors apart spread over the cache's sets.
    key_stride = _number(columns) | lanes
    sum_stride = links.width if links.width >= targets else targets + links.width - 1
    most = _BLOCK_BYTES // ((key_stride + sum_stride) * key_type.itemsize * _WALKS)
    room = _MASKED_ROWS if masks else min(max(most, 1), 50) * _WALKS
    block = room if masks else _even_share(rows, room)
    keys = _Rows(work.scratch(key_type, room * key_stride), key_stride)
    sums = _Rows(work.scratch(sink.dtype, room * sum_stride + lanes), sum_stride)
    by_column = _Rows(work.scratch(key_type, columns * room if masks else 0), room)
    cycles = masks.tests.shape[0] // lanes + trees if masks else trees * _CYCLES_OF_A_WALK
    for (task,) in work.grid([ceil_divide(rows, block)], rows * (cycles + columns // 2 + targets)):
        first = dsl.let(task * block)
        count = dsl.let(minimum(rows - first, block), room + 1)
        for row in dsl.loop(count):
            _copy_keys(pieces, first + row, keys[row])
        for start in dsl.loop(
            round_up(count, _WALKS) * sum_stride if not masks else count * sum_stride, step=lanes
        ):
            (sums.base + start).store(
                dsl.constant(sink.dtype.identity(links.combiner), sink.dtype, lanes)
            )
        few = _FEWEST_MASKED_ROWS if masks else _WALKS // 2
        with dsl.when(count < few):
            _walk_many_trees(links, keys, sums, count)
        with dsl.when(count >= few):
            if masks:
                _transpose(keys, by_column, count, columns)
                _mask_block(masks, links.combiner, by_column, sums, count)
            else:
                _walk_many_rows(links, keys, sums, count)
        _store(sink, sums, first, count)


def _number(size: Size) -> int:
    assert isinstance(size, int)
    return size


def _even_share(rows: Size, room: int) -> Size:
    """Rows for a task: many, because each reads every tree, but as many tasks for each thread."""
    tasks = THREADS * maximum(ceil_divide(rows, THREADS * room), 1)
    return minimum(maximum(round_up(ceil_divide(rows, tasks), _WALKS), _WALKS), room)


def _copy_keys(pieces: Sequence[Source], row: Size, keys: Pointer) -> None:
    for piece in pieces:
        for column, lanes in vectors(piece.shape[1], dsl.target().lanes(piece.dtype)):
            lanes.store(keys, column, piece.load((row, column), lanes))
        keys += piece.shape[1]


def _store(sink: Sink, sums: _Rows, first: Size, count: Size) -> None:
    targets, widest = sink.shape[1], dsl.target().lanes(sink.dtype)
    if targets == 1:
        for row, lanes in vectors(count, widest):
            sink.store((first + row, 0), (sums.base + row).load(widest), lanes)
        return
    for number in dsl.loop(count):
        for target, lanes in vectors(targets, fitting_width(targets, widest)):
            sink.store((first + number, target), (sums[number] + target).load(lanes.width), lanes)


def _walk_many_trees(links: Links, keys: _Rows, sums: _Rows, count: Size) -> None:
    trees = links.roots.shape[0] - 1
    for row in dsl.loop(count):
        for tree in dsl.loop(trees, step=_WALKS):
            roots = [links.roots.base[minimum(tree + n, trees)] for n in range(_WALKS)]
            _vote(links, sums[row], sums.stride, _descend(links, roots, [keys[row]] * _WALKS))


def _walk_many_rows(links: Links, keys: _Rows, sums: _Rows, count: Size) -> None:
    for tree in dsl.loop(links.roots.shape[0] - 1):
        root = links.roots.base[tree]
        for row in dsl.loop(count, step=_WALKS):
            leaves = _descend(links, [root] * _WALKS, [keys[row]] * _WALKS, keys.stride)
            for n, leaf in enumerate(leaves):
                _vote(links, sums[row + n], sums.stride, [leaf])


def _descend(
    links: Links, roots: Sequence[Value], keys: Sequence[Pointer], stride: int = 0
) -> list[Pointer]:
    """Step all the walks together until each is at a leaf. Their keys are `stride` further apart."""
    nodes = links.nodes.base
    positions = [dsl.Variable(_position(root)) for root in roots]
    with dsl.repeat() as steps:
        for _ in range(2):
            for n, (position, row) in enumerate(zip(positions, keys)):
                node = nodes + position.value
                greater = (row + _position(node[0]))[n * stride] > node[1]
                position.value = _position(_unpredictable(greater, node[3], node[2]))
        every = reduce(Value.__and__, (position.value for position in positions))
        steps.leave_if((every & 1).equals(1))
    return [nodes + position.value for position in positions]


def _position(word: Value) -> Value:
    return dsl.cast(dsl.bitcast(word, dtypes.integer(word.dtype.bits, signed=False)), INT64)


def _unpredictable(test: Value, then: Value, otherwise: Value) -> Value:
    """A `select` that LLVM does not turn back into a branch."""
    instruction = f"select {test}, {then}, {otherwise}, !unpredictable !{{}}"
    return dsl.pure(instruction, then.dtype, 1, test, then, otherwise)


def _vote(links: Links, sums: Pointer, stride: int, leaves: Sequence[Pointer]) -> None:
    """Leaves that vote for every target are combined in registers."""
    whole = stride == links.width
    width = min(links.width & -links.width, dsl.target().lanes(sums.dtype))
    for group in [leaves] if whole else ([leaf] for leaf in leaves):
        place = sums if whole else sums + _position(group[0][1])
        for start in dsl.loop(links.width, step=width):
            votes = ((leaf.to(sums.dtype) + 4 + start).load(width) for leaf in group)
            before = (place + start).load(width)
            (place + start).store(reduce(dsl.SCALARS[links.combiner], votes, before))


def _transpose(keys: _Rows, by_column: _Rows, count: Size, columns: Size) -> None:
    dtype = keys.base.dtype
    side = dsl.target().lanes(dtype)
    for top in dsl.loop(count, step=side):
        for left in dsl.loop(columns, step=side):

            def load(row: Size, top: Size = top, left: Size = left) -> Value:
                return (keys[top + row] + left).load(side)

            square = turned(dtype, side, side, load)
            for column in dsl.loop(side):
                (by_column[left + column] + top).store((square + column * side).load(side))


def _mask_block(masks: Masks, combiner: str, keys: _Rows, sums: _Rows, count: Size) -> None:
    """Several vectors share each test that is loaded, unless most of them would be idle."""
    lanes = dsl.target().lanes(keys.base.dtype)
    several = min(_MASKED_ROWS // lanes, 8)
    step = several * lanes
    shared = dsl.let((count + step // 2 - 1) // step * step)
    for row in dsl.loop(shared, step=step):
        _mask_rows(masks, combiner, keys, sums, row, several)
    for row in dsl.loop(count, shared, lanes):
        _mask_rows(masks, combiner, keys, sums, row, 1)


def _mask_rows(
    masks: Masks, combiner: str, keys: _Rows, sums: _Rows, row: Size, count: int
) -> None:
    dtype, lanes = sums.base.dtype, dsl.target().lanes(keys.base.dtype)
    leaves, first_keys = _number(masks.votes.shape[1]), keys.base + row
    for target in dsl.loop(masks.tree_starts.shape[0] - 1):
        start = dsl.constant(dtype.identity(combiner), dtype, lanes)
        totals = [dsl.Variable(start) for _ in range(count)]
        for tree in dsl.loop(*_span(masks.tree_starts, target)):
            ruled_out = [dsl.Variable(dsl.constant(0, INT32, lanes)) for _ in range(count)]
            for number in dsl.loop(*_span(masks.test_starts, tree)):
                test = masks.tests.base + 3 * number
                column = first_keys + _position(test[0]) * keys.stride
                threshold, mask = test[1], dsl.cast(test[2], INT32)
                for n, bits in enumerate(ruled_out):
                    greater = (column + n * lanes).load(lanes) > threshold
                    bits.value |= dsl.select(greater, mask, 0)
            for total, bits in zip(totals, ruled_out):
                vote = _look_up(masks.votes.base + tree * leaves, leaves, _first_zero(bits.value))
                total.value = dsl.SCALARS[combiner](total.value, vote)
        for n, total in enumerate(totals):
            place = sums[row + n * lanes] + target
            if sums.stride > 1:
                place += dsl.vector(range(0, lanes * sums.stride, sums.stride), INT64)
            place.store(total.value)


def _span(starts: Memory, number: Size) -> tuple[Size, Size]:
    """A loop's stop and start."""
    return dsl.as_size(starts.base[number + 1]), dsl.as_size(starts.base[number])


def _first_zero(bits: Value) -> Value:
    """The lowest bit that is clear, read from a float's exponent: few processors count in vectors."""
    power = dsl.bitcast(dsl.cast(~bits & (bits + 1), FLOAT32), INT32)
    return ((power >> 23) - 127) & 31


def _look_up(table: Pointer, length: int, index: Value) -> Value:
    """A table that fits a few vectors is permuted, which is far quicker than a gather."""
    lanes = index.lanes
    if not lanes <= length <= 4 * lanes or lanes < 8:
        return (table + index).load()
    within = index & lanes - 1
    parts = []
    for start in range(0, length, lanes):
        part = permuted = (table + start).load(lanes)
        for lane in range(lanes):
            permuted = permuted.with_lane(lane, part.lane(within.lane(lane)))
        parts.append(permuted)
    for bit in range(len(parts).bit_length() - 1):
        upper = (index & lanes << bit).differs(0)
        parts = [dsl.select(upper, high, low) for low, high in zip(parts[::2], parts[1::2])]
    return parts[0]
