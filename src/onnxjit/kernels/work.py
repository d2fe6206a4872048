"""A kernel's contract with the runtime: its tasks, its scratch memory and its faults.

A kernel is `void (int64 *arguments, int64 begin, int64 end, void *scratch)` and runs tasks `begin`
to `end`. The first two arguments are where it reports a fault.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnxjit import dsl
from onnxjit.core.dtypes import INT64, UINT8, UINT64, DType
from onnxjit.core.layout import unflatten
from onnxjit.core.sizes import Expression, Index, Size, product, round_up, symbol
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes

PARAMETERS = (dsl.PointerTo(INT64), dsl.SIZE, dsl.SIZE, dsl.PointerTo(UINT8))
THREADS = symbol("threads", 1, 1 << 16)
"""How many threads a run may use. Results must not depend on it."""


class Work:
    def __init__(self, arguments: Pointer, begin: Size, end: Size, scratch: Pointer) -> None:
        self._arguments, self._begin, self._end, self._scratch = arguments, begin, end, scratch
        self.tasks: Size = 0
        self.cycles: Size = 0
        """A rough cost of all the tasks, which decides whether threads are worth waking."""
        self.scratch_bytes: Size = 0
        self.checks: list[object] = []
        """What each range check is about, None being the kernel itself. Faults count from one."""

    def grid(
        self, extents: Sequence[Size], cycles: Size, variables: Sequence[Expression] | None = None
    ) -> Iterator[Index]:
        """Make a task of each index within the extents. A kernel calls this once."""
        self.tasks, self.cycles = product(extents), cycles
        variables = variables or [dsl.new_counter(extent) for extent in extents]
        for positions in self._count(extents):
            for variable, position in zip(variables, positions):
                dsl.bind(variable, position)
            yield tuple(
                0 if extent == 1 else variable for variable, extent in zip(variables, extents)
            )

    def _count(self, extents: Sequence[Size]) -> Iterator[Sequence[Size | Value]]:
        """Dividing by a length that is no constant takes longer than a small task, so it is done once."""
        if all(isinstance(extent, int) for extent in extents[1:]):
            tasks = dsl.loop(self._end, self._begin, variable=dsl.new_counter(self.tasks))
            yield from (unflatten(task, extents) for task in tasks)
            return
        digits = [dsl.Variable(dsl.value_of(n)) for n in unflatten(self._begin, extents)]
        for _ in dsl.loop(self._end, self._begin):
            yield [digit.value for digit in digits]
            carry = dsl.constant(1, INT64)
            for digit, extent in reversed(list(zip(digits, extents))):
                if extent != 1:
                    wraps = (following := digit.value + carry).equals(dsl.value_of(extent))
                    digit.value, carry = dsl.select(wraps, 0, following), dsl.cast(wraps, INT64)

    def scratch(self, dtype: DType, count: Size) -> Pointer:
        """Memory that belongs to the running thread. Its size may not depend on a loop."""
        start = self.scratch_bytes
        self.scratch_bytes += round_up(count * dtype.itemsize, 64)
        return (self._scratch + start).to(dtype)

    def position(self, index: Value, length: Size, lanes: Lanes, subject: object = None) -> Size:
        """An index that is data, counted from the end if negative. Out of range, the kernel stops."""
        limit = dsl.value_of(length)
        wrapped = dsl.select(index < 0, index + limit, index)
        wrong = dsl.bitcast(wrapped, UINT64) >= dsl.bitcast(limit, UINT64)
        if (mask := lanes.mask if index.lanes > 1 else lanes.condition) is not None:
            wrong &= mask
        if subject not in self.checks:
            self.checks.append(subject)
        with dsl.builder().before_loops(wrong.depth), dsl.when(dsl.any_lane(wrong)):
            culprits = dsl.select(wrong, index, INT64.lowest)
            self._arguments[1] = dsl.fold_lanes(culprits, dsl.maximum)
            self._arguments[0] = self.checks.index(subject) + 1
            dsl.give()
        return dsl.as_size(wrapped, length)
