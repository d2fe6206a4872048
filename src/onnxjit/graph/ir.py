"""The IR: immutable tensors, each the result of one `Op` on earlier tensors.

A `Graph` builds them. It returns the existing tensor for a repeated operation and folds small
constants, so no graph ever holds a common subexpression. A `Function` is a finished graph:
whatever its results and effects do not reach is dead, and nothing visits it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from onnxjit.core.dtypes import Array, DType
from onnxjit.core.layout import flatten
from onnxjit.core.sizes import (
    Claim,
    Expression,
    Index,
    Shape,
    Size,
    equal,
    product,
    substitute,
    total,
)
from onnxjit.core.sizes import static as static
from onnxjit.graph.facts import Facts
from onnxjit.graph.sugar import Sugar

SMALL = 256
"""Constants of up to this many elements are folded as they are traced; the rest when compiled."""

E = TypeVar("E")


class Contradiction(ValueError):
    """What is known of a model's sizes or constants breaks one of its requirements."""


class Type(NamedTuple):
    dtype: DType
    shape: Shape


class Elements(Protocol[E]):
    """What an index rule can do. `E` is one element, in whatever form the caller computes."""

    def read(self, tensor: Tensor, index: Index) -> E: ...

    def apply(self, function: str, dtype: DType, *operands: E) -> E: ...

    def number(self, size: Size, dtype: DType) -> E: ...

    def choose(
        self,
        claims: Sequence[Claim],
        then: Callable[[Elements[E]], E],
        otherwise: Callable[[Elements[E]], E],
        dtype: DType,
    ) -> E:
        """`then` where every claim holds. Neither side reads where it is not chosen."""
        ...

    def lookup(self, tensor: Tensor, index: Sequence[Size | E], asker: Tensor) -> E:
        """Like `read`, but positions that are elements may be negative, and are checked."""
        ...


@dataclass(frozen=True)
class Op:
    """A primitive with its attributes. Its rules are its methods."""

    foldable: ClassVar[bool] = True
    """Whether the result depends on the inputs alone. Rewrites leave other ops' sizes as traced."""

    def infer(self, *inputs: Tensor) -> Type:
        raise NotImplementedError

    def evaluate(self, *inputs: Array) -> Any:
        """The result by NumPy. Symbols in the attributes have been replaced by their values."""
        raise NotImplementedError

    def interpret(self, symbols: dict[str, int], *inputs: Array) -> Any:
        """`evaluate`, for ops that read or define the values of symbols themselves."""
        return map_sizes(self, lambda size: substitute(size, symbols)).evaluate(*inputs)

    def fold(self, *inputs: Tensor) -> Array | None:
        """The result for small known inputs, whose elements may be symbolic sizes."""
        return np.asarray(self.evaluate(*(tensor.value for tensor in inputs)))

    @cached_property
    def is_static(self) -> bool:
        """Whether no attribute holds a symbol."""
        return map_sizes(self, lambda _: 0) is self


@dataclass(frozen=True)
class IndexedOp(Op):
    """An op that can compute any one element alone, and so can be fused into its consumers."""

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        raise NotImplementedError


def map_sizes(value: Any, function: Callable[[Expression], Size]) -> Any:
    """Apply `function` to the symbolic sizes in an op or attribute. Unchanged ones stay shared."""
    if isinstance(value, Expression):
        return value if (mapped := function(value)) == value else mapped
    if isinstance(value, tuple):
        items = [map_sizes(item, function) for item in value]
        if all(new is old for new, old in zip(items, value)):
            return value
        return Type(*items) if isinstance(value, Type) else tuple(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type | DType | Function):
        old = tuple([getattr(value, name) for name in value.__match_args__])  # type: ignore[attr-defined]
        new = map_sizes(old, function)
        return value if new is old else type(value)(*new)
    return value


class Tensor(Sugar):
    """A value in a graph. Patterns take it apart as `Tensor(op, inputs)`."""

    __match_args__ = ("op", "inputs")
    __array_ufunc__ = None  # so that `array + tensor` is ours to compute

    def __init__(self, graph: Graph, op: Op, inputs: tuple[Tensor, ...], kind: Type) -> None:
        self.graph, self.op, self.inputs = graph, op, inputs
        self.dtype, self._shape = kind
        self._revision = -1
        self.origin = graph.origin
        """The node of the model that this came from, for messages and profiles."""
        self.known: Array | None = None
        """The elements of a small tensor that is known while tracing. They may be sizes."""
        self.is_constant: bool = op.foldable and op.is_static and all(x.is_constant for x in inputs)

    @property
    def shape(self) -> Shape:
        facts = self.graph.facts
        if self._revision != facts.revision:
            self._shape, self._revision = tuple(map(facts.resolve, self._shape)), facts.revision
        return self._shape

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    @property
    def rank(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def value(self) -> Array:
        assert self.known is not None
        return self.known

    @property
    def scalar(self) -> Any:
        """The one number that a known tensor of one element holds, or else None."""
        return self.known.item() if self.known is not None and self.known.size == 1 else None

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value until the model runs")

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


Operand: TypeAlias = Tensor | Expression | float | Array
"""What arithmetic accepts. Numbers and sizes take the type of the tensor beside them."""


@dataclass(frozen=True, eq=False)
class Function:
    """`effects` are guards and whatever defines symbols. They come first, and in order."""

    facts: Facts
    parameters: tuple[Tensor, ...]
    effects: tuple[Tensor, ...]
    results: tuple[Tensor, ...]

    @cached_property
    def tensors(self) -> list[Tensor]:
        return ancestry([*self.effects, *self.results])

    def __str__(self) -> str:
        names = {tensor: f"%{number}" for number, tensor in enumerate(self.tensors)}
        lines = [
            f"{name}: {tensor} = {tensor.op} {' '.join(names[x] for x in tensor.inputs)}"
            for tensor, name in names.items()
        ]
        return "\n".join([*lines, f"return {' '.join(names[x] for x in self.results)}"])

    def __repr__(self) -> str:
        return f"<function of {len(self.tensors)} tensors>"


def ancestry(
    roots: Iterable[Tensor], stop: Callable[[Tensor], bool] = lambda _: False
) -> list[Tensor]:
    """The roots and all they depend on, inputs first. It does not look behind a `stop`."""
    done: dict[Tensor, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        tensor, expanded = stack.pop()
        if tensor in done:
            continue
        if expanded or stop(tensor):
            done[tensor] = None
        else:
            stack.append((tensor, True))
            stack.extend((x, False) for x in reversed(tensor.inputs) if x not in done)
    return list(done)


@dataclass(frozen=True)
class Parameter(Op):
    foldable = False
    position: int
    type: Type

    def infer(self, *inputs: Tensor) -> Type:
        return self.type


@dataclass(frozen=True)
class Literal(IndexedOp):
    """A small constant. The elements of an integer one may be symbolic sizes."""

    type: Type
    content: bytes | tuple[Any, ...]

    @staticmethod
    def of(array: Array, dtype: DType) -> Literal:
        if array.dtype == object:
            items = tuple(array.flat)
            if dtype.kind == "handle" or any(isinstance(item, Expression) for item in items):
                return Literal(Type(dtype, array.shape), items)
        return Literal(Type(dtype, array.shape), array.astype(dtype.numpy).tobytes())

    def infer(self, *inputs: Tensor) -> Type:
        return self.type

    def evaluate(self, *inputs: Array) -> Array:
        dtype, shape = self.type
        if isinstance(self.content, bytes):
            flat = np.frombuffer(self.content, dtype.numpy)
        else:
            flat = np.array(self.content, dtype.numpy if self.is_static else object)
        return flat.reshape(static(shape))

    def element(self, result: Tensor, index: Index, of: Elements[E]) -> E:
        """Only for symbolic elements: the others are read from memory."""
        assert isinstance(self.content, tuple)
        offset = flatten(index, result.shape)
        steps = (size * equal(offset, n).as_size() for n, size in enumerate(self.content))
        return of.number(total(steps), result.dtype)

    def __repr__(self) -> str:
        return f"Literal({np.array2string(self.evaluate(), threshold=8, max_line_width=200)})"


class Graph:
    """Builds one function. Bodies of control flow are graphs with a `parent`."""

    def __init__(self, facts: Facts | None = None, parent: Graph | None = None) -> None:
        self.facts = facts or Facts()
        self.parent = parent
        self.origin: str = parent.origin if parent else ""
        self.stem: str = parent.stem if parent else "size"
        """What the symbols that the current node defines are named after."""
        self.parameters: list[Tensor] = []
        self.readings: dict[Tensor, Shape] = {}
        """The symbols that hold each tensor that has been read as sizes."""
        self.effects: list[Tensor] = []
        self.captures: dict[Tensor, Tensor] = {}
        """For each tensor of the parent that is used here, the parameter that receives it."""
        self._tensors: dict[tuple[Op, tuple[Tensor, ...]], Tensor] = {}

    @contextmanager
    def tracing(self) -> Iterator[Graph]:
        """Make this the graph that operations on tensors add to."""
        token = _CURRENT.set(self)
        try:
            yield self
        finally:
            _CURRENT.reset(token)

    def parameter(self, dtype: DType, shape: Iterable[Size]) -> Tensor:
        self.parameters.append(
            self.apply(Parameter(len(self.parameters), Type(dtype, tuple(shape))))
        )
        return self.parameters[-1]

    def apply(self, op: Op, *inputs: Tensor) -> Tensor:
        inputs = tuple([x if x.graph is self else self.adopt(x) for x in inputs])
        if (tensor := self._tensors.get((op, inputs))) is None:
            tensor = self._tensors[op, inputs] = self._fold(
                Tensor(self, op, inputs, op.infer(*inputs))
            )
            if tensor.op is op:
                tensor = self._tensors[op, inputs] = self.improve(tensor)
        return tensor

    def improve(self, tensor: Tensor) -> Tensor:
        """What stands for a tensor that has just been made. Rewrites override this."""
        return tensor

    def effect(self, op: Op, *inputs: Tensor) -> Tensor:
        """Apply an op that must run, and in its turn."""
        self.effects.append(self.apply(op, *inputs))
        return self.effects[-1]

    def adopt(self, tensor: Tensor) -> Tensor:
        """The tensor as this graph sees it: constants are copied in, and the rest captured."""
        if tensor.graph is self:
            return tensor
        if tensor.is_constant or isinstance(tensor.op, Literal):
            copies: dict[Tensor, Tensor] = {}
            for x in ancestry([tensor]):
                copies[x] = self.apply(x.op, *(copies[y] for y in x.inputs))
            return copies[tensor]
        assert self.parent is not None, "a tensor has escaped from the body that made it"
        outer = self.parent.adopt(tensor)
        if outer not in self.captures:
            self.captures[outer] = self.parameter(*outer.type)
        return self.captures[outer]

    def finish(self, results: Iterable[Tensor]) -> Function:
        adopted = tuple(map(self.adopt, results))
        return Function(
            self.facts, tuple(self.parameters), tuple(dict.fromkeys(self.effects)), adopted
        )

    def _fold(self, tensor: Tensor) -> Tensor:
        op = tensor.op
        if isinstance(op, Literal):
            tensor.known = op.evaluate()
            return tensor
        known = op.foldable and all(x.known is not None for x in tensor.inputs) and op.is_static
        if not (
            known
            and isinstance(size := tensor.size, int)
            and size <= SMALL
            and all(isinstance(n, int) for n in tensor.shape)
        ):
            return tensor
        with np.errstate(all="ignore"):
            value = op.fold(*tensor.inputs)
        return tensor if value is None else self.apply(Literal.of(value, tensor.dtype))


_CURRENT: ContextVar[Graph] = ContextVar("graph")


def current() -> Graph:
    return _CURRENT.get()


def apply(op: Op, *inputs: Tensor) -> Tensor:
    return _CURRENT.get().apply(op, *inputs)
