"""Convolutions. ONNX puts channels first and the primitive last; rewrites cancel the transposes."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.windows import Numbers, windows_of


@operator("Conv")
def conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    dilations: Numbers = None,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    windows = windows_of(
        x.shape[2:],
        kernel_shape or g.fix_all(filters.shape[2:]),
        strides,
        dilations,
        pads,
        auto_pad,
    )
    y = g.convolve(
        g.move_axis(x, 1, -1), g.transpose(filters, [*range(2, filters.rank), 1, 0]), windows, group
    )
    return g.move_axis(y if bias is None else y + g.reshape(bias, y.shape[-1:]), -1, 1)
