"""Whole functions. Each is a module of its own, named after its content, so equal ones are shared."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from blake3 import blake3

from onnxjit.core.dtypes import INT64, DType
from onnxjit.core.sizes import Size
from onnxjit.dsl.builder import Builder, builder, target
from onnxjit.dsl.indices import as_size, value_of
from onnxjit.dsl.memory import Pointer
from onnxjit.dsl.target import Target
from onnxjit.dsl.values import ADDRESS, Value, call_text, constant, effect, type_name

SIZE = DType("size", "int", 64)
"""The kind of a parameter that the body receives as a symbolic size."""
_UNNAMED = "this.routine"


@dataclass(frozen=True)
class PointerTo:
    dtype: DType


Kind: TypeAlias = DType | PointerTo
Argument: TypeAlias = Value | Pointer | Size


@dataclass(frozen=True)
class Routine:
    name: str
    text: str = field(compare=False, repr=False)
    callees: tuple[Routine, ...] = field(compare=False, repr=False)
    externals: frozenset[str] = field(compare=False, repr=False)
    """The functions that it needs from the process."""


def with_callees(routines: Iterable[Routine]) -> list[Routine]:
    found: dict[Routine, None] = {}
    pending = list(routines)
    while pending:
        if (routine := pending.pop()) not in found:
            found[routine] = None
            pending += routine.callees
    return list(found)


def define(
    stem: str,
    parameters: Sequence[Kind],
    returns: DType | None,
    body: Callable[..., Any],
    machine: Target,
) -> Routine:
    """Write a function by calling `body` with its parameters."""
    with Builder(machine).writing() as code:
        values = [Value(f"%a{n}", _passed_as(kind)) for n, kind in enumerate(parameters)]
        result = body(*map(_received, values, parameters))
        code.do(
            "ret void" if returns is None else "unreachable" if result is None else f"ret {result}"
        )
    text = code.text(f"{_result_type(returns)} @{_UNNAMED}({', '.join(map(str, values))})")
    name = f"{stem}_{blake3(text.encode()).hexdigest(16)}"
    return Routine(
        name, text.replace(_UNNAMED, name), tuple(code.callees), frozenset(code.externals)
    )


class Subroutine:
    """A function that generated code calls. Each set of keyword arguments is compiled once."""

    def __init__(
        self, body: Callable[..., Any], parameters: Sequence[Kind], returns: DType | None
    ) -> None:
        self.body, self.parameters, self.returns = body, parameters, returns
        self._routines: dict[Hashable, Routine] = {}

    def routine(self, machine: Target, **settings: Hashable) -> Routine:
        key = (machine, *sorted(settings.items()))
        if key not in self._routines:

            def body(*arguments: Any) -> Any:
                return self.body(*arguments, **settings)

            self._routines[key] = define(
                self.body.__name__, self.parameters, self.returns, body, machine
            )
        return self._routines[key]

    def __call__(self, *arguments: Argument, **settings: Hashable) -> Value:
        return _call(self._use(settings), self.parameters, self.returns, arguments)

    def address(self) -> Pointer:
        name = self._use({})
        call_text(
            name,
            _result_type(self.returns),
            *(Value("", _passed_as(kind)) for kind in self.parameters),
        )
        return Pointer(Value(f"@{name}", ADDRESS), INT64)

    def _use(self, settings: dict[str, Hashable]) -> str:
        if builder().unreachable:
            return "unreachable." + self.body.__name__
        routine = self.routine(target(), **settings)
        builder().callees[routine] = None
        return routine.name


def subroutine(
    *parameters: Kind, returns: DType | None = None
) -> Callable[[Callable[..., Any]], Subroutine]:
    return lambda body: Subroutine(body, parameters, returns)


@dataclass(frozen=True)
class External:
    """A C function of the process."""

    name: str
    parameters: tuple[Kind, ...] = ()
    returns: DType | None = None

    def __call__(self, *arguments: Argument) -> Value:
        builder().externals.add(self.name)
        return _call(self.name, self.parameters, self.returns, arguments)


def call_address(function: Value, returns: DType | None, *arguments: Argument) -> Value:
    """Call the function at an address that is held as an integer."""
    listed = ", ".join(
        str(_passed(x, ADDRESS if isinstance(x, Pointer) else INT64)) for x in arguments
    )
    callee = Pointer.at(function, INT64).address.name
    return _result(f"call {_result_type(returns)} {callee}({listed})", returns)


def _call(
    name: str, parameters: Sequence[Kind], returns: DType | None, arguments: Sequence[Argument]
) -> Value:
    values = [_passed(x, _passed_as(kind)) for x, kind in zip(arguments, parameters, strict=True)]
    return _result(call_text(name, _result_type(returns), *values), returns)


def _result(instruction: str, returns: DType | None) -> Value:
    if returns is None:
        builder().do(instruction)
        return constant(0, INT64)
    return effect(instruction, returns)


def _result_type(returns: DType | None) -> str:
    return "void" if returns is None else type_name(returns)


def _passed_as(kind: Kind) -> DType:
    return ADDRESS if isinstance(kind, PointerTo) else INT64 if kind is SIZE else kind


def _passed(argument: Argument, dtype: DType) -> Value:
    if isinstance(argument, Pointer):
        return argument.address
    if isinstance(argument, Value):
        return (
            Pointer.at(argument, INT64).address
            if dtype is ADDRESS and argument.dtype is INT64
            else argument
        )
    return constant(argument, dtype) if isinstance(argument, int) else value_of(argument)


def _received(value: Value, kind: Kind) -> Argument:
    if isinstance(kind, PointerTo):
        return Pointer(value, kind.dtype)
    return as_size(value) if kind is SIZE else value
