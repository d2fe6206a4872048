"""Constant tensors as arrays in memory, computed once for all the variants of a model.

A weight is kept in one form only. Once it has been packed, the packed array takes the original's
place, and a later variant that wants another form undoes the packing first.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

import numpy as np

import onnxjit.graph as g
from onnxjit.compiler.balancing import balance
from onnxjit.compiler.lowered import Gained
from onnxjit.compiler.tightening import loosen, tighten
from onnxjit.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType
from onnxjit.core.limits import MOST_GROWTH
from onnxjit.core.sizes import round_up
from onnxjit.graph import Tensor
from onnxjit.graph.evaluate import byte_count
from onnxjit.native.heap import ALIGNMENT
from onnxjit.native.runtime import aligned_empty

_HARMLESS_BYTES = 1 << 16
_CHUNK = 1 << 16


def worth_folding(tensors: Iterable[Tensor]) -> set[Tensor]:
    """The constants that are computed while compiling: copies, and whatever does not grow."""
    folded: set[Tensor] = set()
    weights = 0  # joining a tensor with itself again and again grows it past them all
    for tensor in tensors:
        weights += byte_count(tensor) if isinstance(tensor.op, g.Stored | g.Literal) else 0
        if tensor.is_constant and (
            tensor.op == g.Map("copy")
            or isinstance(tensor.op, g.Stored | g.Literal)
            or (
                folded.issuperset(tensor.inputs)
                and byte_count(tensor)
                <= max(
                    min(sum(map(byte_count, tensor.inputs)), MOST_GROWTH * weights), _HARMLESS_BYTES
                )
            )
        ):
            folded.add(tensor)
    return {tensor for tensor in folded if not isinstance(tensor.op, g.Broadcast)}


class Constants:
    def __init__(self) -> None:
        self._recipes: dict[Hashable, int] = {}
        self._arrays: dict[int, Array] = {}
        self._tight: dict[tuple[int, int], list[g.Weight] | None] = {}
        self._balances: dict[int, list[g.Weight] | None] = {}
        self._narrowest: dict[g.Weight, DType] = {}

    def narrowest(self, tensor: Tensor) -> DType:
        """The smallest type that holds every element of a tensor exactly."""
        while isinstance(tensor.op, g.View):
            [tensor] = tensor.inputs
        if not isinstance(tensor.op, g.Stored) or tensor.dtype is not FLOAT32:
            return tensor.dtype
        weight = tensor.op.weight
        if weight not in self._narrowest:
            flat = weight.read().reshape(-1)
            exact = (dtype for dtype in (BFLOAT16, FLOAT16) if _is_exact(flat, dtype))
            self._narrowest[weight] = next(exact, FLOAT32)
        return self._narrowest[weight]

    def tightened(self, matrix: Tensor, width: int) -> list[g.Weight] | None:
        """See `tighten`. The lists of strays are padded to a power of 16, so that layers share kernels."""
        if (key := (self._recipes_of([matrix])[matrix], width)) not in self._tight:
            parts = tighten(g.constant_value(matrix), width)
            self._tight[key] = None
            if parts is not None:
                room = 1 << len(parts[3]).bit_length() // 4 * 4 + 4
                parts[3:] = (np.pad(part, (0, room - len(part))) for part in parts[3:])
                self._tight[key] = weights = list(map(g.Weight.of, parts))
                self._stand_in(
                    matrix, partial(_loosened, weights, g.static(matrix.shape)[1]), cost=100
                )
        return self._tight[key]

    def balanced(self, matrix: Tensor) -> list[g.Weight] | None:
        """The parts of a `Balance`."""
        if (key := self._recipes_of([matrix])[matrix]) not in self._balances:
            parts = balance(g.constant_value(matrix))
            self._balances[key] = None if parts is None else list(map(g.Weight.of, parts))
        return self._balances[key]

    def _recipes_of(self, tensors: Sequence[Tensor]) -> dict[Tensor, int]:
        """A number for each that is the same in every trace."""
        recipes: dict[Tensor, int] = {}
        for tensor in g.ancestry(tensors):
            key = tensor.op, *(recipes[x] for x in tensor.inputs)
            recipes[tensor] = self._recipes.setdefault(key, len(self._recipes))
        return recipes

    def prepare(self, tensors: Sequence[Tensor], *, passing: bool = False) -> list[Array]:
        """An aligned, contiguous array for each. New ones share one block, for huge pages' sake.

        They are `passing` if a file of the cache is about to take their place.
        """
        recipes = self._recipes_of(tensors)
        new = {recipes[tensor]: tensor for tensor in tensors if recipes[tensor] not in self._arrays}
        sizes = g.static(round_up(byte_count(tensor), ALIGNMENT) for tensor in new.values())
        free = _in_small_pages(sum(sizes)) if passing else aligned_empty(sum(sizes), np.uint8)
        ready: dict[Tensor, Array] = {}
        # Plain weights go first: they are the quickest to read back.
        for (recipe, tensor), size in sorted(
            zip(new.items(), sizes), key=lambda item: bool(item[0][1].inputs)
        ):
            # Reshaping what has been transposed would copy it once more on the way.
            value = g.constant_value(
                tensor.inputs[0] if isinstance(tensor.op, g.Reshape) else tensor, ready
            )
            if tensor.dtype.kind == "handle":
                value = value.reshape(g.static(tensor.shape))
            else:
                array, free = free[: value.nbytes].view(value.dtype), free[size:]
                array.reshape(value.shape)[...] = value
                value = array.reshape(g.static(tensor.shape))
                self._stand_in(tensor, partial(np.asarray, value))
            self._arrays[recipe] = ready[tensor] = value
        return [self._arrays[recipes[tensor]] for tensor in tensors]

    def _stand_in(self, tensor: Tensor, read: Callable[[], Array], cost: int = 0) -> None:
        """If the tensor, which `read` gives, can give back the weight that it came from, let it."""
        steps: list[Callable[[Array], Array]] = []
        while not isinstance(tensor.op, g.Stored):
            match tensor:
                case Tensor(g.Rearrangement() as op, (x,)):
                    steps.append(op.undone(x.shape).evaluate)
                case Tensor(g.Pad(before, after), (x, _)) if min(g.static(before + after)) >= 0:
                    steps.append(g.Slice(before, (1,) * x.rank, x.shape).evaluate)
                case Tensor(g.Cast(dtype), (x,)) if dtype is self.narrowest(x):
                    steps.append(g.Cast(x.dtype).evaluate)
                case Tensor(Gained(), (x, *gains)):
                    steps.append(partial(_without_gains, *map(g.constant_value, gains)))
                case Tensor(g.Map("copy"), (x,)):
                    pass
                case _:
                    return
            tensor = x
        tensor.op.weight.keep(partial(_undo, read, steps), cost + len(steps))


def _in_small_pages(size: int) -> Array:
    """A virtual machine hands free huge pages back to its host, and is slow to get them again."""
    try:
        return np.frombuffer(mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY), np.uint8)
    except (OSError, OverflowError):
        raise MemoryError(f"cannot allocate {size} bytes for weights") from None


def _loosened(parts: Sequence[g.Weight], columns: int) -> Array:
    return loosen([part.read() for part in parts], columns)


def _without_gains(rows: Array, columns: Array, matrix: Array) -> Array:
    return Gained().evaluate(matrix, 1 / rows, 1 / columns)


def _undo(read: Callable[[], Array], steps: Sequence[Callable[[Array], Array]]) -> Array:
    array = read()
    for step in steps:
        array = step(array)
    return array


def _is_exact(flat: Array, dtype: DType) -> bool:
    """It goes by chunks, so that it gives up at once on an ordinary weight."""
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        if (chunk.view(np.uint32) & (1 << 23 - dtype.encoding.mantissa_bits) - 1).any():  # type: ignore[union-attr]
            return False
        if dtype is FLOAT16:
            with np.errstate(all="ignore"):
                if (chunk.astype(np.float16) != chunk).any():
                    return False
    return True
