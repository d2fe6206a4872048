"""A library cannot compile again when a guess fails, so its one trace follows an example."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.api.builder import Builder
from onnxjit.api.feeds import prepare_feeds
from onnxjit.api.variants import Findings
from onnxjit.core.errors import ERRORS, Fail, InvalidArgument, detail, error
from onnxjit.core.ports import Port
from onnxjit.native.program import Mismatch, Program
from onnxjit.ops import trace_model
from onnxjit.rewrite import optimize

_MOST_TRACES = 256


class ExampleNeeded(InvalidArgument):
    pass


def traced(
    builder: Builder, example: Mapping[str, Any] | None
) -> tuple[g.Function, list[Port], list[Port]]:
    """The function, its inputs and its outputs."""
    interface = builder.interface
    if example is None:
        inputs, function = interface.inputs, _blindly(builder)
    else:
        feeds = prepare_feeds(example, interface.inputs, interface.overridable)
        inputs = [x for x in (*interface.inputs, *interface.overridable) if x.name in feeds]
        findings = _findings(builder, feeds)
        facts = g.Facts(findings.hints, findings.cases)
        function = trace_model(builder.model, inputs, interface.output_names, facts, feeds)
    return optimize(function) if builder.settings.optimized else function, inputs, interface.outputs


def _blindly(builder: Builder) -> g.Function:
    facts, interface = g.Facts(), builder.interface
    try:
        return trace_model(builder.model, interface.inputs, interface.output_names, facts)
    except g.ValueNeeded:
        reason = "its ranks or axes depend on the inputs"
    except ERRORS as failure:
        if not facts.guessed_blindly:
            raise
        reason = f"a guess about its sizes leads to an error ({detail(failure)})"
    raise ExampleNeeded(f"the model needs example inputs to be exported, because {reason}")


def _findings(builder: Builder, feeds: Mapping[str, Any]) -> Findings:
    """Run the example on this machine until no guess fails."""
    findings = Findings()
    for _ in range(_MOST_TRACES):
        variant = builder.build_for(feeds, builder.interface.output_names, findings, None, None)
        result = Program(variant.image, variant.inputs, 0, np.zeros(2, np.int64)).run(feeds)
        if not isinstance(result, Mismatch):
            return findings
        if not findings.add(result):
            break
    raise error(Fail, "the model's ranks or axes depend on values that change within a run")
