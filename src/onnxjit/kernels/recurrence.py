"""A recurrent layer whose weights stay in cache. A task takes one tile of the batch through time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnxjit import dsl
from onnxjit.core.dtypes import INT64, DType
from onnxjit.core.sizes import ceil_divide, minimum, round_up
from onnxjit.dsl import Value
from onnxjit.kernels.access import Memory, Sink, Source, vectors
from onnxjit.kernels.tile import Tiling, multiply_tile
from onnxjit.kernels.work import Work

_MOST_ROWS = 6


def tiling_for(target: dsl.Target, dtype: DType, columns: int) -> Tiling:
    """Wide enough that a batch of one has several sums under way at once."""
    lanes, counts = target.lanes(dtype), (7, 6, 5, 4) if target.registers >= 32 else (4,)
    needed = -(-columns // lanes)
    count = min(needed, min(counts, key=lambda n: -needed % n))
    rows = max((target.registers - 1) // count - 1, 1)
    return Tiling(dtype, min(rows, _MOST_ROWS), count, lanes)


def recur(
    work: Work,
    sink: Sink,
    inputs: Source,
    panels: Memory,
    first: Source,
    active: Source,
    extras: Sequence[Source],
    tiling: Tiling,
    update: Callable[..., Sequence[Value]],
) -> None:
    """`update` gets each gate's sums, each gate's inputs, the extras and the parts of the state."""
    (count, batch, columns), (parts, _, hidden) = inputs.shape, first.shape
    assert isinstance(parts, int) and isinstance(columns, int) and isinstance(hidden, int)
    dtype, width, panel_count = tiling.dtype, tiling.lanes, panels.shape[1]
    state_stride, sum_stride = round_up(hidden, width), panel_count * tiling.columns + width
    state = [work.scratch(dtype, tiling.rows * state_stride) for _ in range(parts)]
    sums = work.scratch(dtype, tiling.rows * sum_stride)
    addresses, run = work.scratch(INT64, tiling.rows), work.scratch(INT64, 2)
    run[0], run[1] = 0, hidden
    cycles = (count + 1) * (batch + 1) * (hidden + 24) * ceil_divide(columns, 2 * width)
    for [tile] in work.grid([ceil_divide(batch, tiling.rows)], cycles):
        top = tile * tiling.rows
        height = dsl.let(minimum(batch - top, tiling.rows))
        for row in dsl.loop(tiling.rows):
            addresses[row] = (state[0] + minimum(row, height - 1) * state_stride).integer
        for row in dsl.loop(height):
            entry = dsl.let(top + row, batch)
            for column, lanes in vectors(hidden, width):
                for part, memory in enumerate(state):
                    value = lanes.only(first.load((part, entry, column), lanes), 0)
                    (memory + (row * state_stride + column)).store(value)
                    sink.store((part, 0, entry, column), value, lanes)
        for time in dsl.loop(count):
            for turn in dsl.loop(panel_count):
                # To and fro, so that a step begins with the panels that are still in cache.
                panel = dsl.let(turn + time % 2 * (panel_count - 1 - 2 * turn), panel_count)
                multiply_tile(
                    tiling,
                    batch,
                    top,
                    rows=addresses,
                    runs=(run, 1),
                    panel=panels.base + panels.offset((0, panel, 0, 0)),
                    sums=(sums + panel * tiling.columns, sum_stride),
                )
            for row in dsl.loop(height):
                entry = dsl.let(top + row, batch)
                going = active.load((time, entry))
                for column, lanes in vectors(hidden, width):
                    places = [memory + (row * state_stride + column) for memory in state]
                    gates = [start + column for start in range(0, columns, hidden)]
                    olds = [place.load(width) for place in places]
                    news = update(
                        [
                            lanes.only((sums + (row * sum_stride + at)).load(width), 0)
                            for at in gates
                        ],
                        [dsl.splat(inputs.load((time, entry, at), lanes), width) for at in gates],
                        [dsl.splat(extra.load((column,), lanes), width) for extra in extras],
                        *olds,
                    )
                    for part, (place, old, new) in enumerate(zip(places, olds, news)):
                        place.store(value := dsl.select(going, new, old))
                        sink.store((part, time + 1, entry, column), value, lanes)
