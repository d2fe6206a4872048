"""Gathers launches that do not depend on each other, so that threads meet once for all of them.

The three projections of an attention layer then run as one job, as do a network's parallel branches.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnxjit.compiler.codegen import Form
from onnxjit.compiler.fusion import Group
from onnxjit.graph import Tensor
from onnxjit.native.driver import MOST_JOBS

_REACH = 6  # how many waves back a launch may move: its result is held for that much longer


def in_waves(
    steps: Sequence[Group | Tensor], forms: Mapping[Group, Form]
) -> list[list[Group] | Tensor]:
    waves: list[list[Group] | Tensor] = []
    written: dict[Tensor, int] = {}
    barrier = -1
    for step in steps:
        if isinstance(step, Tensor):
            barrier = len(waves)
            waves.append(step)
            continue
        needs = [*forms[step].loaded, *[step.target] * step.updates_target]
        ready = 1 + max(barrier, *(written.get(x, -1) for x in needs), -1)
        if ready < len(waves) - _REACH:
            ready = len(waves) - 1
        open_waves = (
            (n, wave) for n, wave in enumerate(waves[ready:], ready) if isinstance(wave, list)
        )
        number, wave = next(((n, w) for n, w in open_waves if len(w) < MOST_JOBS), (len(waves), []))
        if not wave:
            waves.append(wave)
        wave.append(step)
        written[step.target] = max(written.get(step.target, -1), number)
    return waves
