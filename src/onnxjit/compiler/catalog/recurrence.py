"""The kernel for small recurrent layers."""

from __future__ import annotations

from dataclasses import replace

from onnxjit import dsl
from onnxjit.compiler.catalog.table import MEMORY, OFTEN, kernel
from onnxjit.compiler.lowered import PackedRecurrence
from onnxjit.graph.recurrence import SCALAR_NAMES
from onnxjit.kernels import recurrence
from onnxjit.kernels.access import Memory, Sink, Source
from onnxjit.kernels.work import Work


@kernel(PackedRecurrence, OFTEN, MEMORY, OFTEN)
def recur(
    work: Work,
    op: PackedRecurrence,
    sink: Sink,
    inputs: Source,
    panels: Memory,
    first: Source,
    active: Source,
    *extras: Source,
) -> None:
    functions = tuple(dsl.SCALARS[SCALAR_NAMES[function]] for function in op.cell.functions)
    update = replace(op.cell, functions=functions).update
    recurrence.recur(work, sink, inputs, panels, first, active, extras, op.tiling, update)
