"""Writing updates into a table at positions that are data."""

from __future__ import annotations

from collections.abc import Sequence

from onnxjit import dsl
from onnxjit.core.layout import broadcast_index
from onnxjit.core.sizes import Index, Size, product, stride_of
from onnxjit.kernels.access import Memory, Source, fitting_width
from onnxjit.kernels.nest import Nest, run_parallel, run_serial
from onnxjit.kernels.work import Work


def scatter(
    work: Work,
    table: Memory,
    updates: Source,
    indices: Sequence[Source],
    follows: Sequence[int | None],
    combiner: str | None,
) -> None:
    """Updates that could meet are applied in order by one thread, so none is lost."""

    def index_addresses(index: Index) -> list[Size]:
        return [a for x in indices for a in x.addresses(broadcast_index(index, x.shape))]

    def addresses(index: Index) -> list[Size]:
        place = table.offset(tuple(0 if axis is None else index[axis] for axis in follows))
        return [place, *updates.addresses(index), *index_addresses(index)]

    nest = Nest(updates.shape, addresses, set(range(len(updates.shape))) - set(follows))
    apart, meeting = ([loop for loop in nest.loops if loop.folded == f] for f in (False, True))
    # A last loop that moves through the table but not the indices copies whole rows.
    rows, width = [], 1
    if apart and all(stride_of(a, apart[-1].variable) == 0 for a in index_addresses(nest.index)):
        rows = [apart.pop()]
        width = fitting_width(rows[0].extent, dsl.target().lanes(updates.dtype))
    elif apart and follows[-1] == len(updates.shape) - 1 and updates.shape[-1] != 1:
        rows = [apart.pop()]  # so that the updates are read in order
    for _ in run_parallel(
        work, apart, 1, 4 * product(loop.extent for loop in meeting + rows) // width + 1
    ):
        for _ in run_serial(meeting):
            for lanes in run_serial(rows, width):
                given = (x.load(broadcast_index(nest.index, x.shape)) for x in indices)
                key = [
                    work.position(next(given), length, lanes) if axis is None else nest.index[axis]
                    for axis, length in zip(follows, table.shape)
                ]
                offset, value = table.offset(tuple(key)), updates.load(nest.index, lanes)
                if combiner is not None:
                    value = dsl.SCALARS[combiner](lanes.load(table.base, offset), value)
                lanes.store(table.base, offset, value)
