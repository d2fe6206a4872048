"""Linear quantisation, and the products that work on quantised numbers directly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnxjit.core.dtypes import FLOAT32, INT8, INT32, UINT8, DType
from onnxjit.core.layout import Window
from onnxjit.core.sizes import Size
from onnxjit.graph.arrays import slice_axis, swap_last
from onnxjit.graph.bits import unpack_bits
from onnxjit.graph.composites import Composite
from onnxjit.graph.ir import Tensor, Type, apply
from onnxjit.graph.maps import cast, rint, widen
from onnxjit.graph.movement import broadcast_to, pad, repeat, reshape
from onnxjit.graph.products import Convolution, Dot, convolve, matmul

BYTES = (INT8, UINT8)


def centred(codes: Tensor, zero: Tensor) -> Tensor:
    return cast(codes, INT32) - cast(zero, INT32)


def dequantize(codes: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    """In float32. The operands broadcast. `rewrite/quantization.py` looks for this form."""
    values = cast(codes, FLOAT32)
    return (values if zero is None else values - cast(zero, FLOAT32)) * cast(scale, FLOAT32)


def saturate(values: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """Floats rounded to the nearest, shifted by the zero point, as integers of this type."""
    rounded = rint(widen(values))
    return cast(rounded if zero is None else rounded + cast(zero, rounded.dtype), dtype)


def per_element(blocks: Tensor, axis: int, block: Size, length: Size) -> Tensor:
    """One value for each block of an axis, as one for each of its `length` elements."""
    return slice_axis(repeat(blocks, block, axis), axis, 0, length)


@dataclass(frozen=True)
class IntegerDot(Composite):
    """`Dot` of bytes less their zero points, exactly, in int32.

    Inputs: left, right, and a zero point for each that does not vary with depth.
    """

    def infer(self, *inputs: Tensor) -> Type:
        return Type(INT32, Dot().infer(*inputs[:2]).shape)

    def body(self, *inputs: Tensor) -> Tensor:
        left, right, left_zero, right_zero = inputs
        return centred(left, left_zero) @ centred(right, right_zero)


@dataclass(frozen=True)
class IntegerConvolution(Composite):
    """Likewise `Convolution`. The image has one zero point, and the filters one for each output."""

    windows: tuple[Window, ...]
    groups: int

    def infer(self, *inputs: Tensor) -> Type:
        return Type(INT32, Convolution(self.windows, self.groups).infer(*inputs[:2]).shape)

    def body(self, *inputs: Tensor) -> Tensor:
        image, filters, image_zero, filter_zero = inputs
        return convolve(
            centred(image, image_zero), centred(filters, filter_zero), self.windows, self.groups
        )


@dataclass(frozen=True)
class BlockDot(Composite):
    """Floats [..., K] times weights of 2, 4 or 8 bits, with a scale for each block along K.

    Inputs: the floats, bytes [N, K * bits / 8], scales [N, K / block], and zero points likewise.
    """

    bits: int
    block: int
    coarse: bool
    """Whether a kernel may round the floats to bytes, with a scale for each block of them."""

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, (*inputs[0].shape[:-1], inputs[1].shape[0]))

    def body(self, *inputs: Tensor) -> Tensor:
        x, packed, *blocks = inputs
        scales, zeros = (repeat(values, self.block, 1) for values in blocks)
        return x @ swap_last(dequantize(unpack_bits(packed, self.bits), scales, zeros))


def integer_matmul(left: Tensor, right: Tensor, left_zero: Tensor, right_zero: Tensor) -> Tensor:
    """NumPy's `matmul` on centred codes. The zero points broadcast to their operands."""
    exact = matmul(centred(left, left_zero), centred(right, right_zero))
    by_depth = left_zero.shape[-1:] + right_zero.shape[-2:-1]
    if (
        not isinstance(exact.op, Dot)
        or {left.dtype, right.dtype} - {*BYTES}
        or any(n != 1 for n in by_depth)
    ):
        return exact
    if exact.inputs[1].rank < right.rank:
        right_zero = reshape(right_zero, right_zero.shape[-1:])
        right = reshape(right, right.shape[-2:])
    left, right = (broadcast_to(x, wide.shape) for x, wide in zip((left, right), exact.inputs))
    return apply(IntegerDot(), left, right, left_zero, right_zero)


def integer_convolve(
    image: Tensor,
    filters: Tensor,
    image_zero: Tensor,
    filter_zero: Tensor,
    windows: Sequence[Window],
    groups: int,
) -> Tensor:
    """`convolve` on centred bytes."""
    zeros = reshape(image_zero, []), broadcast_to(reshape(filter_zero, [-1]), filters.shape[-1:])
    op = IntegerConvolution(tuple(windows), groups)
    op.body(image, filters, *zeros)  # for its guards
    return apply(op, image, filters, *zeros)


def block_matmul(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor,
    bits: int,
    block: int,
    *,
    coarse: bool = False,
) -> Tensor:
    """See `BlockDot`. The weights may run on past the end of `x`, to a whole block."""
    spare = scales.shape[1] * block - x.shape[-1]
    padded = pad(cast(x, FLOAT32), [0] * x.rank, [*[0] * (x.rank - 1), spare])
    return apply(
        BlockDot(bits, block, coarse), padded, packed, scales, broadcast_to(zeros, scales.shape)
    )
