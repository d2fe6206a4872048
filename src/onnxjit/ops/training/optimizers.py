"""One step of an optimiser. Inputs and outputs list every tensor of one role, then the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT64
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator
from onnxjit.ops.training import DOMAIN


def _each(
    update: Callable[..., list[Tensor]],
    rate: Tensor,
    tensors: Sequence[Tensor],
    roles: int,
    penalty: float,
) -> list[Tensor]:
    """`update` takes the rate, a weight, its regularised gradient and its state."""
    count, spare = divmod(len(tensors), roles)
    if spare or not count:
        raise ValueError(f"it needs {roles} inputs for each weight, and has {len(tensors)} in all")
    results = [
        update(g.cast(g.reshape(rate, []), x.dtype), x, penalty * x + gradient, *state)
        for x, gradient, *state in (tensors[first::count] for first in range(count))
    ]
    return [x for role in zip(*results) for x in role]


@operator("Adagrad", domain=DOMAIN)
def adagrad(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    decay_factor: float,
    epsilon: float,
    norm_coefficient: float,
) -> list[Tensor]:
    def update(rate: Tensor, x: Tensor, gradient: Tensor, squares: Tensor) -> list[Tensor]:
        squares += gradient * gradient
        return [x - rate * gradient / (g.sqrt(squares) + epsilon), squares]

    rate /= 1 + g.cast(step, rate.dtype) * decay_factor
    return _each(update, rate, tensors, 3, norm_coefficient)


@operator("Adam", domain=DOMAIN)
def adam(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    epsilon: float,
    norm_coefficient: float,
    norm_coefficient_post: float,
) -> list[Tensor]:
    def update(
        rate: Tensor, x: Tensor, gradient: Tensor, mean: Tensor, square: Tensor
    ) -> list[Tensor]:
        mean = alpha * mean + (1 - alpha) * gradient
        square = beta * square + (1 - beta) * gradient * gradient
        x -= rate * mean / (g.sqrt(square) + epsilon)
        return [(1 - norm_coefficient_post) * x, mean, square]

    count = g.cast(step, FLOAT64)
    correction = g.where(step > 0, g.sqrt(1 - beta**count) / (1 - alpha**count), 1)
    return _each(update, g.cast(rate, FLOAT64) * correction, tensors, 4, norm_coefficient)


@operator("Momentum", domain=DOMAIN)
def momentum(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> list[Tensor]:
    looks_ahead = choice("mode", mode, "standard", "nesterov") == "nesterov"

    def update(rate: Tensor, x: Tensor, gradient: Tensor, velocity: Tensor) -> list[Tensor]:
        velocity = alpha * velocity + g.where(g.reshape(step, []) > 0, beta * gradient, gradient)
        return [x - rate * (gradient + alpha * velocity if looks_ahead else velocity), velocity]

    return _each(update, rate, tensors, 3, norm_coefficient)
