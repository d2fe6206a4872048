"""Fitting a loop nest to the addresses that its body computes.

Axes are split until reshapes need no division, and merged wherever every address runs straight on
from one to the next, so that the innermost loop is as long and as regular as it can be.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.sizes import (
    Atom,
    Expression,
    Index,
    Shape,
    Size,
    ceil_divide,
    estimate,
    minimum,
    product,
    stride_of,
    substitute,
    terms_of,
)
from onnxjit.kernels.access import SINGLE, WIDEST_STRIDE, Lanes, fitting_width, vectors
from onnxjit.kernels.work import Work

_TASK_CYCLES = 1024


@dataclass(frozen=True)
class Loop:
    variable: Expression
    extent: Size
    folded: bool
    """Whether it runs over axes that the kernel combines."""

    @property
    def is_merged(self) -> bool:
        """Its variable then runs past the limit that the algebra knows, and must not be replaced."""
        return self.extent != self.variable.atom.limit


class Nest:
    """`index` runs over the shape as the variables of the `loops` run over their extents."""

    def __init__(
        self,
        shape: Shape,
        addresses: Callable[[Index], list[Size]],
        folded: Iterable[int] = (),
        *,
        merging: bool = True,
    ) -> None:
        folded = set(folded)
        loops = {a: Loop(dsl.new_counter(n), n, a in folded) for a, n in enumerate(shape) if n != 1}
        self.index: Index = tuple(loops[a].variable if a in loops else 0 for a in range(len(shape)))
        self.loops = sorted(loops.values(), key=lambda loop: loop.folded)
        self.addresses = addresses(self.index)
        while self._split():
            self.addresses = addresses(self.index)
        if merging:
            self.merge()

    def index_at(self, loops: Sequence[Loop], positions: Sequence[Size]) -> Index:
        values = {loop.variable.atom: position for loop, position in zip(loops, positions)}
        return tuple(substitute(size, values) for size in self.index)

    def contiguous(self, loop: Loop, addresses: Iterable[Size]) -> int:
        """How many of the addresses suit vectors along a loop, less how many need a gather."""
        strides = [stride_of(address, loop.variable) for address in addresses]
        return sum(1 if stride == 1 else -1 for stride in strides if stride != 0)

    def _split(self) -> bool:
        for quotient in _quotients(self.addresses, set()):
            dividend, divisor = quotient.operands
            for position, loop in enumerate(self.loops):
                stride = stride_of(dividend, loop.variable)
                if stride is None or stride == 0 or divisor % stride != 0:
                    continue
                inner = divisor // stride
                if (
                    inner not in (1, -1, loop.extent)
                    and estimate(inner) > 0
                    and loop.extent % inner == 0
                ):
                    parts = [
                        Loop(dsl.new_counter(n), n, loop.folded)
                        for n in (loop.extent // inner, inner)
                    ]
                    whole = {loop.variable.atom: parts[0].variable * inner + parts[1].variable}
                    self.index = tuple(substitute(size, whole) for size in self.index)
                    self.loops[position : position + 1] = parts
                    return True
        return False

    def merge(self) -> None:
        """The outer variable is held at zero, and the inner one runs on past its own limit."""
        for position in reversed(range(len(self.loops) - 1)):
            outer, inner = self.loops[position : position + 2]
            strides = (
                (stride_of(a, outer.variable), stride_of(a, inner.variable)) for a in self.addresses
            )
            if outer.folded == inner.folded and all(
                small is not None and large == small * inner.extent for large, small in strides
            ):
                dsl.bind(outer.variable, 0)
                merged = Loop(inner.variable, outer.extent * inner.extent, inner.folded)
                self.loops[position : position + 2] = [merged]


def vector_cost(loop: Loop, addresses: Iterable[Size], lanes: int) -> float:
    """Roughly the cycles for each element, with vectors along this loop."""

    def access(stride: Size | None) -> float:
        near = isinstance(stride, int) and abs(stride) <= WIDEST_STRIDE
        return abs(estimate(stride or 0)) + 0.5 if near else 1.5 * width

    length = max(estimate(loop.extent), 1)
    width = fitting_width(length, lanes)
    each = 1 + sum(access(stride_of(address, loop.variable)) for address in addresses)
    return each * -(-length // width) / length


def _quotients(sizes: Iterable[Size], seen: set[Atom]) -> Iterator[Atom]:
    for size in sizes:
        for atom in sorted({atom for monomial in terms_of(size) for atom in monomial}):
            if atom not in seen:
                seen.add(atom)
                yield from _quotients(atom.operands, seen)
                if atom.operation == "//":
                    yield atom


def run_serial(loops: Sequence[Loop], width: int = 1) -> Iterator[Lanes]:
    """Run the loops, the last of them in vectors."""
    if not loops:
        yield SINGLE
    elif len(loops) == 1 and width > 1:
        yield from (
            lanes for _, lanes in vectors(loops[0].extent, width, variable=loops[0].variable)
        )
    else:
        for _ in dsl.loop(loops[0].extent, variable=loops[0].variable):
            yield from run_serial(loops[1:], width)


def run_parallel(work: Work, loops: Sequence[Loop], width: int, cycles: Size) -> Iterator[Lanes]:
    """The same, shared out as tasks. `cycles` is what one pass through the body costs."""
    total = ceil_divide(product(loop.extent for loop in loops) * cycles, width)
    budget = max(_TASK_CYCLES // max(estimate(cycles), 1), 1) * width
    outer, inner = list(loops), list[Loop]()
    while outer and isinstance(extent := outer[-1].extent, int) and extent <= budget:
        budget //= max(extent, 1 if inner else width)
        inner.insert(0, outer.pop())
    if not outer:
        for _ in work.grid([], total):
            yield from run_serial(inner, width)
        return
    *outer, cut = outer
    extents = [*(loop.extent for loop in outer), ceil_divide(cut.extent, budget)]
    variables = [*(loop.variable for loop in outer), dsl.new_counter(extents[-1])]
    for *_, piece in work.grid(extents, total, variables):
        start, stop = piece * budget, minimum((piece + 1) * budget, cut.extent)
        if inner or width == 1:
            for _ in dsl.loop(stop, start, variable=cut.variable):
                yield from run_serial(inner, width)
        else:
            steps = vectors(
                stop, width, start, variable=cut.variable, whole=cut.extent % width == 0
            )
            yield from (lanes for _, lanes in steps)
