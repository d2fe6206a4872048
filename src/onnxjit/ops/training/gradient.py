"""Gradient, which differentiates a part of the graph that it stands in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from onnxjit.graph import Tensor
from onnxjit.graph.derivatives import gradients, independent
from onnxjit.ops.registry import operator
from onnxjit.ops.training import DOMAIN


@operator("Gradient", domain=DOMAIN)
def gradient(
    *values: Tensor,
    xs: Sequence[str],
    y: str,
    zs: Sequence[str] = (),
    retrace: Callable[[str, Mapping[str, Tensor]], Tensor] | None = None,
) -> list[Tensor]:
    """`retrace` gives a value of the graph when others have been replaced."""
    if retrace is None:
        raise NotImplementedError("it cannot see the graph around it")
    if len(values) != len(xs) + len(zs):
        raise ValueError(f"it names {len(xs) + len(zs)} variables, but has {len(values)} inputs")
    if not y:
        raise ValueError("it does not name what to differentiate")
    variables = list(map(independent, values, xs))
    given = dict(zip([*xs, *zs], [*variables, *values[len(xs) :]]))
    return gradients(retrace(y, given), variables)
