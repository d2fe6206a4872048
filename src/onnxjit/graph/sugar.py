"""Python's operators on tensors, each a spelling of a tracing function."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import onnxjit.graph as g  # still being imported: its names are looked up at each call

if TYPE_CHECKING:
    from onnxjit.graph.ir import Operand, Tensor


def _binary(function: str, *, swapped: bool = False) -> Callable[[Any, Operand], Tensor]:
    def method(self: Any, other: Operand) -> Tensor:
        return g.elementwise(function, *((other, self) if swapped else (self, other)))

    return method


def _unary(function: str) -> Callable[[Any], Tensor]:
    return lambda self: g.elementwise(function, self)


class Sugar:
    """`==` stays identity, so that tensors can be keys: compare elements with `equals`."""

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swapped=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swapped=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swapped=True)
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _binary("floor_divide", swapped=True)
    __mod__, __rmod__ = _binary("modulo"), _binary("modulo", swapped=True)
    __pow__, __rpow__ = _binary("power"), _binary("power", swapped=True)
    __and__, __rand__ = _binary("and"), _binary("and", swapped=True)
    __or__, __ror__ = _binary("or"), _binary("or", swapped=True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", swapped=True)
    __lshift__, __rlshift__ = _binary("shift_left"), _binary("shift_left", swapped=True)
    __rshift__, __rrshift__ = _binary("shift_right"), _binary("shift_right", swapped=True)
    __lt__, __gt__ = _binary("less"), _binary("less", swapped=True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", swapped=True)
    equals = _binary("equal")
    __neg__, __abs__, __invert__ = _unary("negate"), _unary("abs"), _unary("not")

    def __matmul__(self: Any, other: Tensor) -> Tensor:
        return g.matmul(self, other)

    def __getitem__(self: Any, key: Any) -> Tensor:
        return g.subscript(self, key)

    def __iter__(self) -> Any:
        raise TypeError("a tensor cannot be iterated over")
