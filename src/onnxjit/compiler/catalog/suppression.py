"""The kernel for non-maximum suppression."""

from __future__ import annotations

from onnxjit.compiler.catalog.table import OFTEN, ONCE, kernel
from onnxjit.graph.suppression import Suppress
from onnxjit.kernels import suppression
from onnxjit.kernels.access import Sink, Source
from onnxjit.kernels.work import Work


@kernel(Suppress, ONCE, OFTEN)
def suppress(work: Work, op: Suppress, sink: Sink, *operands: Source) -> None:
    suppression.suppress(work, sink, *operands)
