"""A launch's arithmetic and the bytes that it moves, for profiles."""

from __future__ import annotations

from collections import defaultdict

import onnxjit.graph as g
from onnxjit.compiler import lowered
from onnxjit.compiler.codegen import Form
from onnxjit.compiler.fusion import Group
from onnxjit.core.sizes import Size, ceil_divide, minimum, product, total
from onnxjit.graph import Tensor


def operations(form: Form) -> Size:
    """A multiply-add is two, and any other scalar function one. Searching and sorting are none."""
    return total(map(_operations, form.computed))


def _operations(t: Tensor) -> Size:
    match t:
        case Tensor(g.Map(function)) if function != "copy":
            return t.size
        case Tensor(lowered.BlockProduct(coarse=True, block=block), (_, _, scales, _)):
            return 2 * t.size * scales.shape[2] * block
        case Tensor(lowered.PackedProduct() | lowered.BlockProduct(), (left, *_)):
            return 2 * t.size * left.shape[-1]
        case Tensor(lowered.WinogradConvolution(), (image, _)):
            batch, height, width, outputs = t.shape
            patches = batch * ceil_divide(height, 4) * ceil_divide(width, 4)
            return 2 * 36 * patches * image.shape[-1] * outputs
        case Tensor(lowered.PackedConvolution(), (_, panels)):
            return 2 * t.size * panels.shape[2]
        case Tensor(lowered.PackedRecurrence(), (gates, panels, *_)):
            return 2 * gates.size * panels.shape[2]
        case Tensor(lowered.DepthwiseConvolution(windows=windows)):
            return 2 * t.size * product(w.size for w in windows)
        case Tensor(g.Attention(), (queries, keys, *_)):
            return 2 * (queries.size + t.size) * keys.shape[-2]
        case Tensor(g.Reduce() | g.Accumulate(), (x,)):
            return x.size
        case Tensor(g.Softmax() | g.LogSoftmax() | g.Normalize()):
            return 5 * t.size
    return 0


def traffic(group: Group, form: Form) -> Size:
    """What it writes, and what it reads of each operand, counted once."""
    written = group.value.inputs[1] if group.updates_target else group.value
    reads = defaultdict[Tensor, Size](int, {group.value: group.value.size})
    for t in reversed(form.computed):
        for position, x in enumerate(t.inputs):
            if t is group.anchor:
                reads[group.memory[position].base if position in group.memory else x] += x.size
            elif not (isinstance(t.op, lowered.Rejoin) and position == 0):
                reads[x] += reads[t]
    loads = (minimum(reads[x], x.size) * x.dtype.itemsize for x in form.loaded)
    return written.size * written.dtype.itemsize + total(loads)
