"""Kernels for Fourier transforms and for sums of exponentials."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.compiler.catalog.table import MEMORY, ONCE, kernel
from onnxjit.kernels import exponentials, fourier
from onnxjit.kernels.access import Memory, Sink, Source
from onnxjit.kernels.work import Work


@kernel(g.Fourier, ONCE, ONCE, MEMORY)
def transform(
    work: Work, op: g.Fourier, sink: Sink, real: Source, imaginary: Source, *roots: Memory
) -> None:
    fourier.transform(work, sink, [real, imaginary], roots)


@kernel(g.LogSoftmax, ONCE, accepts=lambda t: t.op == g.LogSoftmax(t.rank - 1))
def log_softmax(work: Work, op: g.LogSoftmax, sink: Sink, x: Source) -> None:
    exponentials.log_softmax(work, sink, x)


@kernel(g.LinearScan, MEMORY)
def scan(work: Work, op: g.LinearScan, sink: Sink, factors: Memory, terms: Memory) -> None:
    exponentials.accumulate_linearly(work, sink, factors, terms)
