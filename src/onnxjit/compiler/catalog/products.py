"""Kernels for products and convolutions, once lowering has packed their operands."""

from __future__ import annotations

import math

from onnxjit import dsl
from onnxjit.compiler import lowered
from onnxjit.compiler.catalog.table import MEMORY, OFTEN, ONCE, kernel
from onnxjit.core.layout import broadcast_index
from onnxjit.core.sizes import Size
from onnxjit.graph import static
from onnxjit.kernels import coarse, depthwise, paired, product, rings, winograd
from onnxjit.kernels.access import Lanes, Memory, Sink, Source
from onnxjit.kernels.blocks import BlockPanels
from onnxjit.kernels.panels import PlainPanels
from onnxjit.kernels.tight import TightPanels
from onnxjit.kernels.unpacked import UnpackedPanels
from onnxjit.kernels.work import Work


@kernel(lowered.PackedProduct, MEMORY)
def multiply(
    work: Work, op: lowered.PackedProduct, sink: Sink, left: Memory, panels: Memory
) -> None:
    product.multiply(work, sink, left, PlainPanels(panels, op.tiling), op.batch_axes)


@kernel(lowered.UnpackedProduct, MEMORY)
def multiply_unpacked(
    work: Work, op: lowered.UnpackedProduct, sink: Sink, left: Memory, right: Memory
) -> None:
    product.multiply(work, sink, left, UnpackedPanels(right, op.tiling), op.batch_axes)


@kernel(lowered.BalancedRows, MEMORY)
def balance_rows(
    work: Work, op: lowered.BalancedRows, sink: Sink, x: Memory, factors: Memory
) -> None:
    paired.balance_rows(work, sink, x, factors)


@kernel(lowered.PairedProduct, MEMORY)
def multiply_paired(
    work: Work, op: lowered.PairedProduct, sink: Sink, left: Memory, panels: Memory, columns: Memory
) -> None:
    product.multiply(work, sink, left, paired.PairedPanels(panels, op.tiling, columns), 0)


@kernel(lowered.BlockProduct, MEMORY)
def multiply_blocks(
    work: Work,
    op: lowered.BlockProduct,
    sink: Sink,
    left: Memory,
    codes: Memory,
    scales: Memory,
    zeros: Memory,
) -> None:
    panels = BlockPanels(codes, scales, zeros, op.tiling, op.bits, op.block)
    product.multiply(work, sink, left, coarse.CoarsePanels(panels) if op.coarse else panels, 0)


@kernel(lowered.RoundedRows, ONCE)
def round_rows(work: Work, op: lowered.RoundedRows, sink: Sink, x: Source) -> None:
    coarse.round_rows(work, sink, x, op.bits, op.block)


@kernel(lowered.TightProduct, MEMORY)
def multiply_tight(
    work: Work,
    op: lowered.TightProduct,
    sink: Sink,
    left: Memory,
    words: Memory,
    scales: Memory,
    starts: Memory,
    places: Memory,
    values: Memory,
) -> None:
    product.multiply(
        work, sink, left, TightPanels(words, scales, starts, places, values, op.tiling), 0
    )


@kernel(lowered.PackedConvolution, MEMORY)
def convolve(
    work: Work, op: lowered.PackedConvolution, sink: Sink, image: Memory, panels: Memory
) -> None:
    [groups] = static(panels.shape[:1])
    product.convolve(work, sink, image, PlainPanels(panels, op.tiling), op.windows, groups)


@kernel(lowered.PackedCorrelation, MEMORY)
def correlate(
    work: Work, op: lowered.PackedCorrelation, sink: Sink, image: Memory, panels: Memory
) -> None:
    [groups] = static(panels.shape[:1])
    product.correlate(work, sink, image, PlainPanels(panels, op.tiling), op.windows, groups)


@kernel(lowered.WinogradConvolution, MEMORY)
def convolve_winograd(
    work: Work, op: lowered.WinogradConvolution, sink: Sink, image: Memory, filters: Memory
) -> None:
    winograd.convolve_winograd(work, sink, image, filters, op.tiling, op.windows)


@kernel(lowered.DepthwiseConvolution, MEMORY, MEMORY, OFTEN)
def convolve_depthwise(
    work: Work,
    op: lowered.DepthwiseConvolution,
    sink: Sink,
    image: Memory,
    filters: Memory,
    fill: Source,
) -> None:
    large = math.prod(window.size for window in op.windows) > 9
    through_ring = len(op.windows) == 2 and (large or fill.dtype is not sink.dtype)
    convolve = rings.convolve_copied_rows if through_ring else depthwise.convolve_depthwise
    convolve(work, sink, image, filters, op.windows, fill.load(()))


@kernel(lowered.ExpandedDepthwise, MEMORY, MEMORY, MEMORY, OFTEN)
def expand_and_convolve(
    work: Work,
    op: lowered.ExpandedDepthwise,
    sink: Sink,
    image: Memory,
    panels: Memory,
    filters: Memory,
    *others: Source,
) -> None:
    def activate(channel: Size, value: dsl.Value, lanes: Lanes) -> dsl.Value:
        loaded = [x.load(broadcast_index((0, 0, 0, channel), x.shape), lanes) for x in others]
        return op.activate(value, loaded, dsl.compute)

    rings.expand_and_convolve(work, sink, image, panels, filters, op.tiling, op.windows, activate)
