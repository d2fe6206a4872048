"""Writes the text of one LLVM function.

No optimisation pass runs over that text, so the two that matter happen as it is written: an
operation without side effects is emitted once, and outside every loop that it does not depend on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from onnxjit.core.sizes import Atom
from onnxjit.dsl.target import Target

if TYPE_CHECKING:
    from onnxjit.dsl.control import Variable
    from onnxjit.dsl.routines import Routine
    from onnxjit.dsl.values import Value


@dataclass
class Scope:
    """The body of a function, loop or branch. It joins its parent's text when it closes."""

    label: str
    """The basic block that is being written."""
    lines: list[str] = field(default_factory=list)
    computed: dict[str, str] = field(default_factory=dict)
    atoms: dict[tuple[str, ...], Value] = field(default_factory=dict)
    """The sizes that are computed here, under what their symbols were bound to."""
    variables: list[Variable] = field(default_factory=list)
    always_runs: bool = False
    """Whether it is the body of a loop that is sure to run once, from its start to its end."""

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label


def _unbound(atom: Atom) -> Value:
    raise LookupError(f"the symbol {atom} has no value here")


class Builder:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.scopes = [Scope("entry")]
        self.stack_slots: list[str] = []
        self.declarations: dict[str, None] = {}
        self.callees: dict[Routine, None] = {}
        self.externals: set[str] = set()
        self.symbols: dict[str, Value] = {}
        self.free_symbol: Callable[[Atom], Value] = _unbound
        """Gives the value of a symbol that no loop has bound."""
        self.unreachable = False
        self._names = 0

    @contextmanager
    def writing(self) -> Iterator[Builder]:
        token = _CURRENT.set(self)
        try:
            yield self
        finally:
            _CURRENT.reset(token)

    @contextmanager
    def before_loops(self, depth: int) -> Iterator[None]:
        """Write ahead of the enclosing loops, as far as `depth`, but never outside a branch."""
        inner: list[Scope] = []
        while self.depth > depth and self.scope.always_runs:
            inner.insert(0, self.scopes.pop())
        yield
        self.scopes += inner

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def do(self, instruction: str) -> None:
        self.scopes[-1].lines.append(instruction)

    def assign(self, instruction: str) -> str:
        """Emit an instruction here, and return the name of its result."""
        name = self.name("%v")
        self.scopes[-1].lines.append(f"{name} = {instruction}")
        return name

    def compute(self, instruction: str, depth: int) -> str:
        """The same for one that cannot trap, whose operands all exist in the scope at `depth`."""
        scope = self.scopes[depth]
        if (name := scope.computed.get(instruction)) is None:
            name = scope.computed[instruction] = self.name("%v")
            scope.lines.append(f"{name} = {instruction}")
        return name

    def text(self, signature: str) -> str:
        attributes = 'nounwind "no-builtins" "min-legal-vector-width"="512" "no-stack-arg-probe"'
        body = ["entry:", *self.stack_slots, *self.scopes[0].lines]
        return "\n".join([*self.declarations, f"define {signature} {attributes} {{", *body, "}"])


_CURRENT: ContextVar[Builder] = ContextVar("builder")
builder = _CURRENT.get


def target() -> Target:
    return builder().target
