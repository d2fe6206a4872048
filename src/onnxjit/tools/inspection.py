"""What a model holds, and what the compiler makes of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import onnxjit.graph as g
from onnxjit.api.feeds import prepare_feeds
from onnxjit.compiler import Constants, compile_function
from onnxjit.core.ports import Port
from onnxjit.core.sizes import Expression, Shape, Size, substitute, symbol
from onnxjit.dsl import Routine
from onnxjit.native.host import host
from onnxjit.native.image import Image, LaunchSite
from onnxjit.ops import Model, trace_model
from onnxjit.rewrite import optimize
from onnxjit.tools.data import required_inputs

_LABEL = re.compile(r"(.*?) node (?:with output )?(['\"])(.*)\2", re.DOTALL)


def operator_counts(model: Model) -> Counter[str]:
    """Those in the bodies of control flow and of functions count too."""
    bodies = [model.body, *(function.body for function in model.functions.values())]
    nodes = (node for body in bodies for node in body.all_nodes())
    return Counter(
        f"{node.domain}.{node.op_type}" if node.domain else node.op_type for node in nodes
    )


def trace(model: Model, feeds: Mapping[str, Any] | None, *, optimized: bool) -> g.Function:
    """Without feeds, it raises `ValueNeeded` if a rank or an axis depends on one."""
    ports, outputs = required_inputs(model.body), tuple(x.name for x in model.body.outputs)
    if feeds is not None:
        feeds = prepare_feeds(feeds, ports, [x for x in model.body.inputs if x not in ports])
    function = trace_model(model, _fed(model, feeds), outputs, g.Facts(), feeds)
    return optimize(function) if optimized else function


def compile_for_inspection(
    function: g.Function, *, reduced: bool
) -> tuple[Image, dict[str, Routine]]:
    routines: list[Routine] = []
    image = compile_function(
        function, host(), Constants(), reduced=reduced, inspect=routines.append
    )
    return image, {routine.name: routine for routine in routines}


def declared_lengths(
    model: Model, feeds: Mapping[str, Any] | None, function: g.Function
) -> dict[Any, Size]:
    """For the symbols of the inputs' lengths, symbols with the names that the model gives them."""
    return {
        length.atom: symbol(name)
        for port, parameter in zip(_fed(model, feeds), function.parameters)
        for name, length in zip(port.shape or (), parameter.op.infer().shape)
        if isinstance(name, str) and isinstance(length, Expression)
    }


def _fed(model: Model, feeds: Mapping[str, Any] | None) -> list[Port]:
    if feeds is None:
        return required_inputs(model.body)
    return [port for port in model.body.inputs if feeds.get(port.name) is not None]


def nodes_of(site: LaunchSite) -> list[tuple[str, str]]:
    """The operator and the name of each node, the main one first. One with no name has its output's."""
    matches = [(origin, _LABEL.fullmatch(origin)) for origin in site.origins if origin]
    return [(found[1], found[3]) if found else ("", origin) for origin, found in matches]


def shape_text(shape: Sequence[object] | None) -> str:
    if shape is None:
        return "[...]"
    return f"[{', '.join('?' if n is None else str(n) for n in shape)}]"


def sized(shape: Shape, symbols: Mapping[Any, Size]) -> str:
    return shape_text([substitute(n, symbols) for n in shape])
