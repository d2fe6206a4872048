"""Stockham's Fourier transform, which sorts as it goes, for a length that the run decides.

A task interleaves several rows. A pass with `stride` interleaved transforms of one length leaves
`radix` times as many that are shorter, and vectors run across them, so no pass shuffles.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Size, ceil_divide, clamp, minimum
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Lanes, Memory, Sink, Source, vectors
from onnxjit.kernels.work import Work

_CACHED = 1 << 15
"""Rows are interleaved up to about this many elements."""


@dataclass(frozen=True)
class _Complex:
    real: Value
    imaginary: Value

    def __add__(self, other: _Complex) -> _Complex:
        return _Complex(self.real + other.real, self.imaginary + other.imaginary)

    def __sub__(self, other: _Complex) -> _Complex:
        return _Complex(self.real - other.real, self.imaginary - other.imaginary)

    def __mul__(self, other: _Complex) -> _Complex:
        return _Complex(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )


@dataclass(frozen=True)
class _Planes:
    real: Pointer
    imaginary: Pointer

    def __getitem__(self, offset: Size | Value) -> _Complex:
        return _Complex(self.real[offset], self.imaginary[offset])

    def load(self, offset: Size, lanes: Lanes) -> _Complex:
        return _Complex(lanes.load(self.real, offset), lanes.load(self.imaginary, offset))

    def store(self, offset: Size, x: _Complex, lanes: Lanes) -> None:
        lanes.store(self.real, offset, x.real)
        lanes.store(self.imaginary, offset, x.imaginary)


@dataclass(frozen=True)
class _Pass:
    old: _Planes
    new: _Planes
    roots: _Planes
    length: Size
    """Of the whole transform, and so of `roots`."""
    done: Size
    """The product of the earlier radices."""
    stride: Size
    shorter: Size
    """The length of the transforms that it leaves."""
    width: int

    def _load(self, j: Size, r: Size, k: Size, lanes: Lanes) -> _Complex:
        return self.old.load(k + self.stride * (j + r * self.shorter), lanes)

    def by_even(self, radix: int) -> None:
        for j in dsl.loop(self.shorter):
            turns = [self.roots[q * j * self.done] for q in range(1, radix)]
            for k, lanes in vectors(self.stride, self.width):
                first, *others = _butterfly(*(self._load(j, r, k, lanes) for r in range(radix)))
                for q, x in enumerate([first, *map(_Complex.__mul__, others, turns)]):
                    self.new.store(k + self.stride * (radix * j + q), x, lanes)

    def by_odd(self, radix: Size) -> None:
        """Mirrored inputs share their cosines and sines, and so do mirrored results."""
        end, half = dsl.value_of(self.length), radix // 2 + 1
        for j in dsl.loop(self.shorter):
            for q in dsl.loop(half):
                mirror = dsl.let((radix - q) * minimum(q, 1))
                turns = [self.roots[n * j * self.done] for n in (mirror, q)]
                for k, lanes in vectors(self.stride, self.width):
                    first = self._load(j, 0, k, lanes)
                    zero = first.real.like(0)
                    sums = list(map(dsl.Variable, (first.real, first.imaginary, zero, zero)))
                    angle = dsl.Variable(dsl.constant(0, INT64))
                    for r in dsl.loop(half, 1):
                        onwards = angle.value + dsl.value_of(q * self.shorter * self.done)
                        angle.value = dsl.select(onwards < end, onwards, onwards - end)
                        a, b = (self._load(j, n, k, lanes) for n in (r, radix - r))
                        root = self.roots[angle.value]
                        sums[0].value += (a + b).real * root.real
                        sums[1].value += (a + b).imaginary * root.real
                        sums[2].value -= (a - b).imaginary * root.imaginary
                        sums[3].value += (a - b).real * root.imaginary
                    even, odd = (_Complex(sums[n].value, sums[n + 1].value) for n in (0, 2))
                    for n, x, turn in zip((mirror, q), (even - odd, even + odd), turns):
                        self.new.store(k + self.stride * (radix * j + n), x * turn, lanes)


def _butterfly(*inputs: _Complex) -> list[_Complex]:
    """A transform of length 2 or 4."""
    if len(inputs) == 2:
        return [inputs[0] + inputs[1], inputs[0] - inputs[1]]
    a, b, c, d = inputs
    turned = _Complex((b - d).imaginary, -(b - d).real)
    return [(a + c) + (b + d), (a - c) + turned, (a + c) - (b + d), (a - c) - turned]


def _next_radix(length: Value) -> Value:
    """Odd factors go first, so that the middle bin of a real signal comes out exactly real."""
    radix = dsl.Variable(dsl.select((length & 3).equals(0), length.like(4), 2))
    with dsl.when((length & length - 1).differs(0)):
        radix.value = length.like(1)
        with dsl.repeat() as search:
            radix.value += 2
            search.leave_if((length / radix.value * radix.value).equals(length))
    return radix.value


def transform(work: Work, sink: Sink, parts: Sequence[Source], roots: Sequence[Memory]) -> None:
    (rows, length), dtype = parts[0].shape, parts[0].dtype
    width = dsl.target().lanes(dtype)
    most = clamp(minimum(_CACHED // length, rows), 1, width)
    buffers = [work.scratch(dtype, 2 * most * length) for _ in range(2)]
    table = _Planes(*(x.base + x.offset((0,)) for x in roots))
    for (task,) in work.grid([ceil_divide(rows, most)], 16 * rows * length):
        first, together = dsl.let(task * most), dsl.let(minimum(most, rows - task * most))
        plane = together * length
        for row in dsl.loop(together):
            for column, lanes in vectors(length, width):
                for number, part in enumerate(parts):
                    value = part.load((first + row, column), lanes)
                    lanes.store(buffers[0], number * plane + column * together + row, value)
        old, new = (dsl.Variable(buffer.integer) for buffer in buffers)
        done, rest = dsl.Variable(dsl.constant(1, INT64)), dsl.Variable(dsl.value_of(length))
        with dsl.repeat() as passes:
            passes.leave_if(rest.value <= 1)
            radix, before = _next_radix(rest.value), dsl.as_size(done.value)
            rest.value /= radix
            here, there = (Pointer.at(v.value, dtype) for v in (old, new))
            planes = _Planes(here, here + plane), _Planes(there, there + plane)
            stride, shorter = dsl.let(before * together), dsl.as_size(rest.value)
            step = _Pass(*planes, table, length, before, stride, shorter, width)
            for case in dsl.switch(dsl.select((radix & 1).equals(1), 1, radix), [2, 4, 1]):
                if case == 1:
                    step.by_odd(dsl.as_size(radix))
                else:
                    step.by_even(case)
            done.value *= radix
            old.value, new.value = new.value, old.value
        result = Pointer.at(old.value, dtype)
        for side in dsl.loop(2):
            for row in dsl.loop(together):
                for column, lanes in vectors(sink.shape[-1], width):
                    value = lanes.load(result, side * plane + column * together + row)
                    sink.store((side, first + row, column), value, lanes)
