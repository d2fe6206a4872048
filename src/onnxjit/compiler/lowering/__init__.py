"""Chooses a kernel for each product and composite, and lays its operands out to suit.

Packing is written as ordinary movement, so the same few lines are folded for a weight and
compiled for an operand that changes from run to run.
"""

from __future__ import annotations

from functools import partial

import onnxjit.graph as g
from onnxjit.compiler.catalog import CATALOG
from onnxjit.compiler.constants import Constants
from onnxjit.compiler.lowered import Rejoin, Result
from onnxjit.compiler.lowering import floats, integers
from onnxjit.compiler.lowering.packing import lower_filter_gradient, padded
from onnxjit.compiler.lowering.paired import lower_paired
from onnxjit.compiler.lowering.reduced import lower_reduced
from onnxjit.core.layout import Window
from onnxjit.dsl import Target
from onnxjit.graph import Function, Tensor
from onnxjit.graph.derivatives.windows import FilterGradient
from onnxjit.graph.recurrence import Recurrence
from onnxjit.rewrite import Rules, products, reductions, rewrite, windows


def lower(function: Function, target: Target, constants: Constants, *, reduced: bool) -> Function:
    rules = Rules(windows.POOLS, products.THIN, reductions.SHARED)
    if reduced:
        rules.on(g.Dot, g.Convolution)(partial(lower_reduced, target))
    if _is_decoder(function):
        rules.on(g.Dot)(partial(floats.lower_decoder_dot, target, constants))
    if target.spare_adders:
        rules.on(g.Dot, g.Convolution)(partial(lower_paired, target, constants))
    rules.on(g.Dot)(partial(floats.lower_dot, target, constants))
    rules.on(g.Convolution)(partial(floats.lower_convolution, target, constants))
    rules.on(FilterGradient)(partial(lower_filter_gradient, target))
    rules.on(Recurrence)(partial(floats.lower_recurrence, target, constants))
    rules.on(g.IntegerDot)(partial(integers.lower_dot, target))
    rules.on(g.IntegerConvolution)(partial(integers.lower_convolution, target))
    rules.on(g.BlockDot)(partial(integers.lower_block_dot, target))
    rules.on(g.Attention)(_read_cache_in_pieces)
    rules.on(g.Composite)(_expand_composite)
    return rewrite(function, rules, finish=_separate_results)


def _is_decoder(function: Function) -> bool:
    """Whether it attends, and adds to a parameter that could be a cache of keys."""
    ops = [t.op for t in function.tensors]
    return any(
        _is_decoder(body) for op in ops if isinstance(op, g.Compound) for body in op.bodies
    ) or (
        any(isinstance(op, g.Attention) for op in ops)
        and any(
            isinstance(t.op, g.Concat | g.Scatter)
            and isinstance(t.inputs[0].op, g.Parameter)
            and t.rank > 2
            and t.dtype.is_float
            for t in function.tensors
        )
    )


def _separate_results(results: list[Tensor]) -> list[Tensor]:
    separate: dict[Tensor, None] = {}
    for position, x in enumerate(results):
        shared = x in separate or x.is_constant or isinstance(x.op, g.Parameter | g.Pick)
        separate[g.apply(Result(position), x) if shared else x] = None
    return list(separate)


def _expand_composite(t: Tensor) -> Tensor | None:
    assert isinstance(t.op, g.Composite)
    entry = CATALOG.get(type(t.op))
    return None if entry is not None and entry.accepts(t) else t.op.body(*t.inputs)


def _read_cache_in_pieces(t: Tensor) -> Tensor | None:
    """Copying a fed cache brings it into the processor's caches, which the copy itself bypasses."""

    def in_pieces(x: Tensor) -> Tensor:
        chain = g.ViewChain.of(x)
        match chain.base:
            case Tensor(g.Concat(), (Tensor(g.Parameter()) as past, new)):
                return chain.applied_to(g.apply(Rejoin(), chain.base, past, new))
        return x

    queries, keys, values, *others = t.inputs
    inputs = (queries, in_pieces(keys), in_pieces(values), *others)
    return (
        None
        if inputs == t.inputs or not CATALOG[g.Attention].accepts(t)
        else g.apply(t.op, *inputs)
    )
