"""The optimisers: their settings, and what each does to one element of a parameter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class ClipGradNorm:
    """Scales the gradients down where their joint Euclidean norm is over the limit."""

    max_norm: float

    def __post_init__(self) -> None:
        if not self.max_norm > 0:
            raise ValueError(f"max_norm must be positive, not {self.max_norm}")


@dataclass(frozen=True)
class SGD:
    clip_grad: ClipGradNorm | None = None
    moments: ClassVar[tuple[str, ...]] = ()

    def factors(self, rate: float, step: int) -> tuple[float, ...]:
        """What an update takes that changes with the step, the first being 1."""
        return (rate,)

    def __call__(
        self, compute: Callable[..., Any], gradient: Any, factors: Sequence[Any], x: Any
    ) -> list[Any]:
        return [x - factors[0] * gradient]


@dataclass(frozen=True)
class AdamW:
    """In onnxruntime's form: epsilon is added before the bias is corrected, and decay comes last."""

    bias_correction: bool = True
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-6
    weight_decay: float = 0.0
    clip_grad: ClipGradNorm | None = None
    moments: ClassVar[tuple[str, ...]] = ("first_moment", "second_moment")

    def __post_init__(self) -> None:
        object.__setattr__(self, "betas", tuple(self.betas))
        if len(self.betas) != 2 or not all(0 <= beta < 1 for beta in self.betas):
            raise ValueError(f"betas are two numbers from 0 up to 1, not {self.betas}")

    def factors(self, rate: float, step: int) -> tuple[float, ...]:
        first, second = self.betas
        correction = math.sqrt(1 - second**step) / (1 - first**step) if self.bias_correction else 1
        return rate * correction, 1 - rate * self.weight_decay

    def __call__(
        self, compute: Callable[..., Any], gradient: Any, factors: Sequence[Any], *old: Any
    ) -> list[Any]:
        (first, second), (x, mean, square) = self.betas, old
        mean = mean * first + gradient * (1 - first)
        square = square * second + gradient * gradient * (1 - second)
        x = x - factors[0] * mean / (compute("sqrt", square) + self.eps)
        return [x * factors[1], mean, square]


Method = SGD | AdamW


def describe(method: Method) -> dict[str, Any]:
    return {"optimizer": "SGD" if isinstance(method, SGD) else "AdamW", "settings": asdict(method)}


def described(description: dict[str, Any]) -> Method:
    settings = dict(description["settings"])
    clip = settings.pop("clip_grad")
    kind = SGD if description["optimizer"] == "SGD" else AdamW
    return kind(**settings, clip_grad=clip and ClipGradNorm(**clip))
