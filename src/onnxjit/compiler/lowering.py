"""Chooses a kernel for each product and composite, and lays its operands out to suit.

Packing is written as ordinary movement, so the same few lines are folded for a weight and
compiled for an operand that changes from run to run.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import onnxjit.graph as g
from onnxjit.compiler.constants import Constants, worth_folding
from onnxjit.compiler.views import strides_of
from onnxjit.core.dtypes import BFLOAT16, FLOAT16, FLOAT32
from onnxjit.core.layout import Window, inverse
from onnxjit.core.sizes import Index, Shape, ceil_divide, product
from onnxjit.dsl import Target
from onnxjit.graph import Function, Tensor
from onnxjit.graph.ir import E
from onnxjit.kernels import attention, depthwise
from onnxjit.kernels.tile import Tiling
from onnxjit.rewrite import Rules, rewrite

_FEW_CHANNELS = 4


@dataclass(frozen=True)
class Lowered(g.Op):
    """An op that only a kernel can run."""

    foldable = False
    shape: Shape

    def infer(self, *inputs: Tensor) -> g.Type:
        return g.Type(inputs[0].dtype, self.shape)


@dataclass(frozen=True)
class PackedProduct(Lowered):
    tiling: Tiling
    batch_axes: int


@dataclass(frozen=True)
class PackedConvolution(Lowered):
    tiling: Tiling
    windows: tuple[Window, ...]


@dataclass(frozen=True)
class DepthwiseConvolution(Lowered):
    windows: tuple[Window, ...]


@dataclass(frozen=True)
class Result(g.IndexedOp):
    """A copy, for a result that would otherwise share memory with something else."""

    foldable = False
    position: int

    def infer(self, *inputs: Tensor) -> g.Type:
        return inputs[0].type

    def element(self, result: Tensor, index: Index, of: g.Elements[E]) -> E:
        return of.read(result.inputs[0], index)


def lower(function: Function, target: Target, constants: Constants) -> Function:
    lowering, rules = _Lowering(target, constants), Rules()
    rules.on(g.Dot)(lowering.product)
    rules.on(g.Convolution)(lowering.convolution)
    rules.on(g.WindowReduce)(_pad_windows)
    rules.on(g.Composite)(_expand_composite)
    return rewrite(function, rules, finish=_separate_results)


def _separate_results(results: list[Tensor]) -> list[Tensor]:
    separate: dict[Tensor, None] = {}
    for position, x in enumerate(results):
        shared = x in separate or x.is_constant or isinstance(x.op, g.Parameter | g.Pick)
        separate[g.apply(Result(position), x) if shared else x] = None
    return list(separate)


def _expand_composite(t: Tensor) -> Tensor | None:
    match t.op:
        case g.Softmax(axis) if axis == t.rank - 1:
            return None
        case g.Normalize():
            return None
        case g.Attention():
            features = (x.shape[-1] for x in t.inputs[1:3])
            if all(isinstance(n, int) and 0 < n <= attention.MOST_FEATURES for n in features):
                return None
    assert isinstance(t.op, g.Composite)
    return t.op.body(*t.inputs)


def _padded(
    x: Tensor, windows: tuple[Window, ...], fill: float
) -> tuple[Tensor, tuple[Window, ...]]:
    """The padding made explicit, and the windows without it."""
    padded = g.pad(x, (w.before for w in windows), (w.after for w in windows), fill)
    return padded, tuple(replace(w, before=0, after=0) for w in windows)


def _pad_windows(t: Tensor) -> Tensor | None:
    assert isinstance(t.op, g.WindowReduce)
    padded, windows = _padded(t.inputs[0], t.op.windows, t.dtype.identity(t.op.combiner))
    return (
        None if windows == t.op.windows else g.apply(g.WindowReduce(t.op.combiner, windows), padded)
    )


def _with_contiguous_rows(x: Tensor) -> Tensor:
    return x if strides_of(x)[-1] == 1 and not x.is_constant else g.copy(x)


@dataclass(frozen=True)
class _Lowering:
    target: Target
    constants: Constants

    def product(self, t: Tensor) -> Tensor | None:
        if t.is_constant and t in worth_folding(g.ancestry([t])):
            return None
        left, right = t.inputs
        *batch, depth, columns = right.shape
        tiling = Tiling.of(self.target, t.dtype, columns)
        matrices = g.apply(g.Reshape((product(batch), depth, columns)), self._compact(right))
        op = PackedProduct(t.shape, tiling, len(batch))
        return g.apply(op, _with_contiguous_rows(left), _panels(matrices, tiling))

    def convolution(self, t: Tensor) -> Tensor | None:
        assert isinstance(t.op, g.Convolution)
        (x, filters), windows, groups = t.inputs, t.op.windows, t.op.groups
        taps, outputs = product(filters.shape[:-2]), filters.shape[-1] // groups
        if groups == x.shape[-1] == t.shape[-1] and taps <= depthwise.MOST_TAPS:
            return g.apply(
                DepthwiseConvolution(t.shape, windows), _with_contiguous_rows(x), g.copy(filters)
            )
        tiling = Tiling.of(self.target, t.dtype, outputs)
        by_group = g.apply(
            g.Reshape((taps * filters.shape[-2], groups, outputs)), self._compact(filters)
        )
        image, bare = _padded_image(x, windows)
        return g.apply(
            PackedConvolution(t.shape, tiling, bare),
            image,
            _panels(g.transpose(by_group, [1, 0, 2]), tiling),
        )

    def _compact(self, weights: Tensor) -> Tensor:
        """The same numbers in 16 bits, where that loses nothing. Tiles widen them as they load."""
        match weights:
            case Tensor(g.Cast(dtype), (x,)) if dtype is FLOAT32 and x.dtype in (FLOAT16, BFLOAT16):
                compact = x
            case _:
                compact = g.cast(weights, self.constants.narrowest(weights))
        return weights if compact.dtype is FLOAT16 and not self.target.converts_float16 else compact


def _panels(matrices: Tensor, tiling: Tiling) -> Tensor:
    """[problem, depth, column] as [problem, panel, depth, column in the panel]."""
    problems, depth, columns = matrices.shape
    count = ceil_divide(columns, tiling.columns)
    padded = g.pad(matrices, [0, 0, 0], [0, 0, count * tiling.columns - columns])
    split = g.apply(g.Reshape((problems, depth, count, tiling.columns)), padded)
    return g.copy(g.transpose(split, [0, 2, 1, 3]))


def _padded_image(x: Tensor, windows: tuple[Window, ...]) -> tuple[Tensor, tuple[Window, ...]]:
    """Channels go last, unless they are so few that turning the image round would not pay."""
    every_axis = (Window(), *windows, Window())
    if (
        isinstance(x.op, g.Transpose)
        and isinstance(x.shape[-1], int)
        and x.shape[-1] <= _FEW_CHANNELS
    ):
        back = inverse(x.op.order)
        planes, _ = _padded(x.inputs[0], tuple(every_axis[axis] for axis in back), 0)
        image = g.transpose(planes, x.op.order)
    else:
        image = _with_contiguous_rows(_padded(x, every_axis, 0)[0])
    bare = tuple(replace(w, before=0, after=0) for w in windows)
    return (g.copy(image) if image.is_constant or None in strides_of(image) else image), bare
