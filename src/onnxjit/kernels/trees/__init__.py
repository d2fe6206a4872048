"""Decision trees, with no branch that depends on a test. `graph/trees.py` describes the tables.

A task copies the keys of a block of rows, and then takes small trees by bit masks and others by
walks: several rows at once, or several trees if the rows are few. Every way combines a row's votes
in the same order, so a row scores the same bits in any batch.
"""

from __future__ import annotations

from collections.abc import Sequence

from onnxjit import dsl
from onnxjit.core.sizes import Size, ceil_divide, maximum, minimum, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Sink, Source, fitting_width, vectors
from onnxjit.kernels.transposition import turned
from onnxjit.kernels.trees.masks import (
    BLOCK,
    Masks,
    fits_registers,
    mask_many_rows,
    mask_many_trees,
)
from onnxjit.kernels.trees.rows import Rows, number_of
from onnxjit.kernels.trees.walks import WALKS, Links, walk_many_rows, walk_many_trees
from onnxjit.kernels.work import THREADS, Work

_BLOCK_BYTES = 1 << 17
_MOST_ROWS = 50 * WALKS
_CYCLES_OF_A_WALK = 50


def score(
    work: Work, sink: Sink, pieces: Sequence[Source], links: Links, masks: Masks | None
) -> None:
    rows, targets, key_type = sink.shape[0], number_of(sink.shape[1]), pieces[0].dtype
    lanes, trees = dsl.target().lanes(key_type), links.roots.shape[0] - 1
    columns = number_of(round_up(sum(piece.shape[1] for piece in pieces), lanes))
    key_stride = columns | lanes  # an odd number of vectors, to spread rows over the cache's sets
    sum_stride = links.width if links.width >= targets else targets + links.width - 1
    most = _BLOCK_BYTES // ((key_stride + sum_stride) * key_type.itemsize)
    room = BLOCK if masks else min(max(most // WALKS, 1) * WALKS, _MOST_ROWS)
    block = room if masks else _even_share(rows, room)
    keys = Rows(work.scratch(key_type, room * key_stride), key_stride)
    sums = Rows(work.scratch(sink.dtype, room * sum_stride + lanes), sum_stride)
    by_column = Rows(work.scratch(key_type, columns * room if masks else 0), room)
    nothing = dsl.constant(sink.dtype.identity(links.combiner), sink.dtype, lanes)
    in_registers = fits_registers(columns, key_type)
    few = WALKS // 2 if not masks else 7 if in_registers else 3
    cycles = trees * (masks.votes.shape[1] // lanes + 1 if masks else _CYCLES_OF_A_WALK)
    for (task,) in work.grid([ceil_divide(rows, block)], rows * (cycles + columns // 2 + targets)):
        first = dsl.let(task * block)
        count = dsl.let(minimum(rows - first, block), room + 1)
        for row in dsl.loop(count):
            _copy_keys(pieces, first + row, keys[row])
        # Walks vote for spare rows too, and rubbish there could be slow to add to.
        for start in dsl.loop(minimum(count + WALKS, room) * sum_stride, step=lanes):
            (sums.base + start).store(nothing)
        with dsl.when(count < few):
            if masks and in_registers:
                mask_many_trees(masks, links.combiner, keys, columns, sums, count)
            else:
                walk_many_trees(links, keys, sums, count)
        with dsl.when(count >= few):
            if masks:
                _transpose(keys, by_column, count, columns)
                mask_many_rows(masks, links.combiner, by_column, sums, count)
            else:
                walk_many_rows(links, keys, sums, count)
        _store(sink, sums, first, count)


def _even_share(rows: Size, room: int) -> Size:
    """Rows for a task: many, because each reads every tree, but as many tasks for each thread."""
    tasks = THREADS * maximum(ceil_divide(rows, THREADS * room), 1)
    return minimum(maximum(round_up(ceil_divide(rows, tasks), WALKS), WALKS), room)


def _copy_keys(pieces: Sequence[Source], row: Size, keys: Pointer) -> None:
    for piece in pieces:
        for column, lanes in vectors(piece.shape[1], dsl.target().lanes(piece.dtype)):
            lanes.store(keys, column, piece.load((row, column), lanes))
        keys += piece.shape[1]


def _store(sink: Sink, sums: Rows, first: Size, count: Size) -> None:
    targets, widest = sink.shape[1], dsl.target().lanes(sink.dtype)
    if targets == 1:
        for row, lanes in vectors(count, widest):
            sink.store((first + row, 0), (sums.base + row).load(widest), lanes)
        return
    for number in dsl.loop(count):
        for target, lanes in vectors(targets, fitting_width(targets, widest)):
            sink.store((first + number, target), (sums[number] + target).load(lanes.width), lanes)


def _transpose(keys: Rows, by_column: Rows, count: Size, columns: Size) -> None:
    dtype = keys.base.dtype
    side = dsl.target().lanes(dtype)
    for top in dsl.loop(count, step=side):
        for left in dsl.loop(columns, step=side):

            def load(row: Size, top: Size = top, left: Size = left) -> Value:
                return (keys[top + row] + left).load(side)

            square = turned(dtype, side, side, load)
            for column in dsl.loop(side):
                (by_column[left + column] + top).store((square + column * side).load(side))
