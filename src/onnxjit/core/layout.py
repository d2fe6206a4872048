"""Row-major addressing and sliding windows, on symbolic sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnxjit.core.sizes import Index, Shape, Size, maximum, product, total


def flatten(index: Sequence[Size], shape: Sequence[Size]) -> Size:
    offset: Size = 0
    for position, size in zip(index, shape, strict=True):
        offset = offset * size + position
    return offset


def unflatten(offset: Size, shape: Sequence[Size]) -> Index:
    """The inverse of `flatten`, in a form that `flatten` cancels term by term."""
    index: list[Size] = []
    for size in reversed(shape[1:]):
        outer = offset if size == 0 else offset // size  # no run reads an empty tensor
        index.append(offset - outer * size)
        offset = outer
    return (offset, *reversed(index)) if shape else ()


def matching_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Split a reshape into the smallest runs of old and new axes that hold the same elements.

    Axes of size one belong to no run.
    """
    olds, news = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new))
    runs = []
    while olds or news:
        counts = sorted(((i, j) for i in range(len(olds)) for j in range(len(news))), key=sum)
        i, j = next(
            (
                (i + 1, j + 1)
                for i, j in counts
                if product(old[a] for a in olds[: i + 1]) == product(new[a] for a in news[: j + 1])
            ),
            (len(olds), len(news)),
        )
        runs.append((olds[:i], news[:j]))
        olds, news = olds[i:], news[j:]
    return runs


def reindex(index: Index, old: Shape, new: Shape) -> Index:
    """Where the element at `index` stands after a reshape from `old` to `new`."""
    if old == new:
        return index
    result: list[Size] = [0] * len(new)
    for olds, news in matching_axes(old, new):
        offset = flatten([index[axis] for axis in olds], [old[axis] for axis in olds])
        for axis, position in zip(news, unflatten(offset, [new[axis] for axis in news])):
            result[axis] = position
    return tuple(result)


def broadcast_index(index: Index, shape: Shape) -> Index:
    """The element of an operand of this shape that broadcasts to `index`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(0 if size == 1 else position for position, size in zip(trailing, shape))


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis, which is padded `before` and `after`."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: Size = 0
    after: Size = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: Size) -> Size:
        """How many windows fit an axis."""
        return maximum(total([length, self.before, self.after, -self.span]) // self.stride + 1, 0)

    def source(self, window: Size, tap: Size) -> Size:
        """The position that a tap of a window reads. It may fall in the padding."""
        return window * self.stride + tap * self.dilation - self.before
