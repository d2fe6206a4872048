"""What a session needs in order to run, which is all that it reads from the cache at first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from onnxjit.core.ports import Metadata, Port
from onnxjit.native.image import Image
from onnxjit.native.program import Mismatch

_MOST_VERSIONS_OF_A_BODY = 32

Shared: TypeAlias = tuple[tuple[str, str], ...]
"""Outputs, each with the input whose memory the caller has bound it to."""


@dataclass
class Interface:
    inputs: list[Port]
    overridable: list[Port]
    outputs: list[Port]
    metadata: Metadata

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(port.name for port in self.outputs)


@dataclass(frozen=True, eq=False)
class Variant:
    """A model compiled for some names of inputs and outputs, and on some guesses."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    image: Image
    shared: Shared = ()


@dataclass
class Findings:
    """What the attempts at one run have shown, for the next trace to follow."""

    hints: dict[str, int] = field(default_factory=dict)
    cases: dict[str, list[Mapping[str, int]]] = field(default_factory=dict)

    def add(self, mismatch: Mismatch) -> bool:
        """Whether another trace may get further."""
        loop, symbols = mismatch.loop, mismatch.symbols
        if loop is not None:  # the lengths of the results of a loop under way are not yet true
            symbols = {
                name: size
                for name, size in symbols.items()
                if not f"{loop}:".startswith(f"{name.rpartition('.')[0]}:")
            }
        new = not symbols.items() <= self.hints.items()
        self.hints |= symbols
        if loop is None:
            return new
        cases = self.cases.get(loop, [{}])
        # The last version of the body gives way unless it has finished some step.
        self.cases[loop] = [*(cases if loop in symbols else cases[:-1]), symbols]
        return symbols not in cases and len(cases) < _MOST_VERSIONS_OF_A_BODY
