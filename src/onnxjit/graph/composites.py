"""Named operations with a body of primitives.

The body says what one means and is always a correct way to run it. The name lets the compiler
choose a faster kernel, which is tested against the body.
"""

from __future__ import annotations

from dataclasses import dataclass

from onnxjit.core import dtypes
from onnxjit.core.dtypes import Array
from onnxjit.graph.arrays import swap_last
from onnxjit.graph.evaluate import evaluate
from onnxjit.graph.folds import mean, reduce
from onnxjit.graph.formulas import Formula
from onnxjit.graph.ir import Graph, Op, Tensor, Type, apply
from onnxjit.graph.maps import elementwise, exp, is_nan, narrow, sqrt, where, widen
from onnxjit.graph.movement import normal_axis


@dataclass(frozen=True)
class Composite(Op):
    def body(self, *inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def infer(self, *inputs: Tensor) -> Type:
        """The first input's type, unless a subclass says otherwise."""
        return inputs[0].type

    def evaluate(self, *inputs: Array) -> Array:
        with Graph().tracing() as graph:
            parameters = [graph.parameter(dtypes.from_numpy(x.dtype), x.shape) for x in inputs]
            return evaluate(graph.finish([self.body(*parameters)]), inputs)[0]


@dataclass(frozen=True)
class Softmax(Composite):
    axis: int

    def body(self, *inputs: Tensor) -> Tensor:
        [x] = inputs
        powers = exp(x - reduce(x, "maximum", [self.axis]))
        return powers / reduce(powers, "add", [self.axis])


@dataclass(frozen=True)
class Normalize(Composite):
    """Scales each row to a root mean square of one, after subtracting its mean if `centre`."""

    epsilon: float
    centre: bool

    def body(self, *inputs: Tensor) -> Tensor:
        [x] = inputs
        if self.centre:
            x = x - mean(x, [-1])
        return x / sqrt(mean(x * x, [-1]) + self.epsilon)


@dataclass(frozen=True)
class Attention(Composite):
    """softmax(adjust(queries @ keys.T)) @ values, each of the three as [..., length, features].

    The other operands of `adjust` follow, and broadcast to the scores. With
    `zero_masked`, a row whose softmax is NaN, as when every key is masked, has weights of zero.
    """

    adjust: Formula
    zero_masked: bool

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, (*inputs[0].shape[:-1], inputs[2].shape[-1]))

    def body(self, *inputs: Tensor) -> Tensor:
        queries, keys, values, *others = inputs
        weights = softmax(self.adjust(queries @ swap_last(keys), others, elementwise), -1)
        return (where(is_nan(weights), 0, weights) if self.zero_masked else weights) @ values


def _of_floats(op: Composite, x: Tensor) -> Tensor:
    if not x.dtype.is_float:
        raise TypeError(f"expected floats, not {x.dtype}")
    return narrow(apply(op, widen(x)), x.dtype)


def softmax(x: Tensor, axis: int) -> Tensor:
    return _of_floats(Softmax(normal_axis(axis, x.rank)), x)


def normalize(x: Tensor, epsilon: float, *, centre: bool = True) -> Tensor:
    """Along the last axis."""
    normal_axis(-1, x.rank)
    return _of_floats(Normalize(epsilon, centre), x)
