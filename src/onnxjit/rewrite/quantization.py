"""Runs graphs of QuantizeLinear and DequantizeLinear pairs on their integers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT32, UINT8
from onnxjit.core.sizes import Size, counter, provably, stride_of, substitute, symbols_of
from onnxjit.graph import Cast, Map, Tensor
from onnxjit.rewrite.engine import Rules

RULES, SCALES = Rules(), Rules()
"""`SCALES` apply once the transposes between an operator and its quantisation have gone."""
_BLOCKS = (256, 128, 64, 32, 16)


@dataclass(frozen=True)
class _Quantized:
    """The operands of `g.dequantize`, each in the shape of its result."""

    codes: Tensor
    scale: Tensor
    zero: Tensor

    def shared_along(self, *axes: int) -> tuple[Tensor, Tensor] | None:
        """The scale and zero point without their repeats, if neither varies along these axes."""
        if any(
            _run_length(x, axis % x.rank) != x.shape[axis]
            for x in (self.scale, self.zero)
            for axis in axes
        ):
            return None
        return _without_repeats(self.scale), _without_repeats(self.zero)


def _run_length(x: Tensor, axis: int) -> Size:
    """For how many positions along an axis a view stays on one element."""
    index = tuple(counter(f"_axis{n}", size) for n, size in enumerate(x.shape))
    offset, position = g.ViewChain.of(x).offset(index), index[axis]
    if stride_of(offset, position) == 0 or x.shape[axis] == 1:
        return x.shape[axis]
    for block in _BLOCKS:
        inner = counter("_inner", block)
        if inner.atom not in symbols_of(
            substitute(offset, {position.atom: counter("_outer", x.shape[axis]) * block + inner})
        ):
            return block
    return 1


def _without_repeats(x: Tensor) -> Tensor:
    return g.window_of(
        x, [0] * x.rank, [1 if _run_length(x, a) == n else n for a, n in enumerate(x.shape)]
    )


def _quantized(x: Tensor) -> _Quantized | None:
    views = g.ViewChain.of(x)
    scale, zero, values = None, None, views.base
    match values:  # `simplify` drops a scale of one and a zero point of zero
        case Tensor(Map("multiply"), (a, b)) if values.dtype is FLOAT32:
            values, scale = (a, b) if a.shape == values.shape and _is_centred(a) else (b, a)
    match values:
        case Tensor(Map("subtract"), (a, b)) if a.shape == values.shape:
            values, zero = a, b
    if not _is_integers(values) or values.shape != views.base.shape or scale is None:
        return None
    [codes] = values.inputs
    if zero is None:
        zero = g.constant(0, codes.dtype)
    elif _is_integers(zero) and zero.inputs[0].dtype is codes.dtype:
        [zero] = zero.inputs
    elif zero.known is not None and np.array_equal(
        zero.known, (whole := g.cast(zero, codes.dtype)).value.astype(np.float32)
    ):
        zero = whole
    else:
        return None
    whole_parts = (g.apply(g.Broadcast(codes.shape), part) for part in (codes, scale, zero))
    return _Quantized(*map(views.applied_to, whole_parts))


def _is_centred(x: Tensor) -> bool:
    return _is_integers(x) or (x.op == Map("subtract") and _is_integers(x.inputs[0]))


def _is_integers(x: Tensor) -> bool:
    return x.op == Cast(FLOAT32) and x.inputs[0].dtype.is_integer and x.inputs[0].dtype.bits <= 8


def _fits_int32(depth: Size) -> bool:
    return isinstance(depth, int) and depth * 255 * 255 < 2**31


@RULES.on(g.Dot)
def multiply_codes(t: Tensor) -> Tensor | None:
    if (right := _quantized(t.inputs[1])) is None:
        return None
    left = _quantized(t.inputs[0])
    if left is None or left.codes.dtype not in g.BYTES or right.codes.dtype not in g.BYTES:
        return _multiply_by_blocks(t.inputs[0], right)
    rows, columns = left.shared_along(-1), right.shared_along(-2)
    if rows is None or columns is None or not _fits_int32(left.codes.shape[-1]):
        return _multiply_by_blocks(t.inputs[0], right)
    sums = g.apply(g.IntegerDot(), left.codes, right.codes, rows[1], columns[1])
    return g.cast(sums, FLOAT32) * (rows[0] * columns[0])


def _multiply_by_blocks(x: Tensor, weights: _Quantized) -> Tensor | None:
    codes = weights.codes
    if codes.rank != 2 or not all(
        part.is_constant for part in (codes, weights.scale, weights.zero)
    ):
        return None
    depth, bits = codes.shape[0], codes.dtype.bits
    runs = {_run_length(part, 0) for part in (weights.scale, weights.zero)} - {depth}
    block = min(g.static(runs), default=next((n for n in _BLOCKS if depth % n == 0), 32))
    if block == 1:
        return None

    def unsigned(values: Tensor) -> Tensor:
        return g.cast(g.cast(g.swap_last(values), INT32) - int(values.dtype.lowest), UINT8)

    whole = g.pad(unsigned(codes), [0, 0], [0, -depth % block])
    scales, zeros = g.swap_last(weights.scale[::block]), unsigned(weights.zero[::block])
    return g.block_matmul(x, g.pack_bits(whole, bits), scales, zeros, bits, block)


@RULES.on(g.Convolution)
def convolve_codes(t: Tensor) -> Tensor | None:
    assert isinstance(t.op, g.Convolution)
    image, filters = map(_quantized, t.inputs)
    if image is None or filters is None or {image.codes.dtype, filters.codes.dtype} - {*g.BYTES}:
        return None
    whole, by_output = image.shared_along(*range(t.rank)), filters.shared_along(*range(t.rank - 1))
    if whole is None or by_output is None or not _fits_int32(filters.codes.size // t.shape[-1]):
        return None
    sums = g.integer_convolve(
        image.codes, filters.codes, whole[1], by_output[1], t.op.windows, t.op.groups
    )
    return g.cast(sums, FLOAT32) * g.reshape(whole[0] * by_output[0], [-1])


@RULES.on(g.WindowReduce)
def pool_codes(t: Tensor) -> Tensor | None:
    """A positive scale keeps the order, provided that no window holds only padding."""
    assert isinstance(t.op, g.WindowReduce)
    if t.op.combiner != "maximum" or (x := _quantized(t.inputs[0])) is None:
        return None
    touching = all(
        w.dilation == 1 and provably(w.before < w.size) and provably(w.after < w.size)
        for w in t.op.windows
    )
    if (
        not touching
        or (shared := x.shared_along(*range(t.rank))) is None
        or not (shared[0].scalar or 0) > 0
    ):
        return None
    return g.dequantize(g.window_reduce(x.codes, "maximum", t.op.windows), *shared)


@SCALES.on(Map)
def requantize_in_one_step(t: Tensor) -> Tensor | None:
    """The output's scale joins the sums' own, as in QLinearConv, which spares a division."""
    match t:
        case Tensor(Map("divide"), (real, step)) if step.is_constant and step.size == 1:
            bias = None
        case _:
            return None
    if real.op == Map("add") and real.inputs[1].is_constant:
        real, bias = real.inputs
    match real:
        case Tensor(Map("multiply"), (Tensor(Cast(), (sums,)) as floats, scale)) if (
            scale.is_constant
        ):
            if isinstance(sums.op, g.IntegerDot | g.IntegerConvolution):
                scaled = floats * (scale / step)
                return g.apply(
                    g.Broadcast(t.shape), scaled if bias is None else scaled + bias / step
                )
    return None


@RULES.on(g.Gather)
def dequantize_only_what_is_gathered(t: Tensor) -> Tensor | None:
    """Or every run would dequantise a whole table of embeddings."""
    table, *indices = t.inputs
    if not table.is_constant or (parts := _quantized(table)) is None:
        return None

    def gathered(x: Tensor) -> Tensor:
        one = _without_repeats(x)
        return g.reshape(one, []) if one.size == 1 else g.apply(t.op, x, *indices)

    codes = g.apply(t.op, parts.codes, *indices)
    return g.dequantize(codes, gathered(parts.scale), gathered(parts.zero))
