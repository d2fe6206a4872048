"""Products and convolutions in the model's own type."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.compiler.constants import Constants, worth_folding
from onnxjit.compiler.lowering import packing
from onnxjit.core.dtypes import BFLOAT16, FLOAT16, FLOAT32
from onnxjit.dsl import Target
from onnxjit.graph import Tensor
from onnxjit.kernels.tile import Tiling


def lower_dot(target: Target, constants: Constants, t: Tensor) -> Tensor | None:
    if t.is_constant and t in worth_folding(g.ancestry([t])):
        return None
    left, right = t.inputs
    return packing.packed_product(
        left, _compact(target, constants, right), Tiling.of(target, t.dtype, t.shape[-1])
    )


def lower_convolution(target: Target, constants: Constants, t: Tensor) -> Tensor | None:
    op, (x, filters) = t.op, t.inputs
    assert isinstance(op, g.Convolution)
    if packing.is_depthwise(x, filters, op.groups):
        return packing.depthwise_convolution(
            x, filters, op.windows, t.shape, g.constant(0, t.dtype)
        )
    tiling = Tiling.of(target, t.dtype, t.shape[-1] // op.groups)
    return packing.packed_convolution(x, _compact(target, constants, filters), op, tiling)


def _compact(target: Target, constants: Constants, weights: Tensor) -> Tensor:
    """The same numbers in 16 bits, where that loses nothing. Tiles widen them as they load."""
    match weights:
        case Tensor(g.Cast(dtype), (x,)) if dtype is FLOAT32 and x.dtype in (FLOAT16, BFLOAT16):
            compact = x
        case _:
            compact = g.cast(weights, constants.narrowest(weights))
    return weights if compact.dtype is FLOAT16 and not target.converts_float16 else compact
