"""An LSTM with 8-bit weights, as onnxruntime's dynamic quantiser writes it."""

from __future__ import annotations

from functools import partial
from typing import Any

import onnxjit.graph as g
from onnxjit.graph import Tensor
from onnxjit.graph.recurrence import Pass
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.quantization import dynamic_quantize_linear, real_matmul
from onnxjit.ops.standard.recurrent import Layer


@operator("DynamicQuantizeLSTM", domain="com.microsoft")
def dynamic_quantize_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    layer = Layer(**attributes)
    hidden = layer.check_weights(x, g.swap_last(w), g.swap_last(r), 4)
    first, second = layer.biases(b, x, 4 * hidden)
    cells = layer.memory_cells(input_forget, p, hidden)

    def multiply(operands: tuple[Tensor, ...], side: int, x: Tensor) -> Tensor:
        codes, scale, zero = dynamic_quantize_linear(x)
        return real_matmul(codes, scale, zero, *(operand[side] for operand in operands))

    def run(side: int, steps: Pass) -> list[Tensor]:
        cell, peepholes = cells[side]
        by_state = partial(multiply, (r, r_scale, r_zero), side)
        return steps.run_steps(partial(cell.step, by_state, peepholes))

    project = partial(multiply, (w, w_scale, w_zero))
    return layer.run(x, project, first + second, lengths, [initial_h, initial_c], hidden, run)
