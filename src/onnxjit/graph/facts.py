"""What one trace of a model believes about its symbols.

A question that the bounds leave open is answered by a guess. Guesses follow the `hints`, which
are the values that the symbols had in the run that asked for this trace. A loop's steps
may need different guesses, so each loop has `cases`: one set of hints for each version of its body.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from onnxjit.core.dtypes import Array, DType
from onnxjit.core.sizes import (
    LARGEST,
    Atom,
    Condition,
    Expression,
    Size,
    from_terms,
    substitute,
    symbol,
    symbols_of,
    transform,
)

RUN_NUMBER = symbol("run")
"""How many runs the session has started before this one. Random operators draw on it."""
SESSION_SEED = symbol("seed")
"""For those without a seed. It is no constant, or every session from the cache would share it."""

Cases: TypeAlias = Mapping[str, Sequence[Mapping[str, int]]]
"""By the name of the loop."""


class Facts:
    def __init__(self, hints: Mapping[str, int] | None = None, cases: Cases | None = None) -> None:
        self.hints, self.cases = dict(hints or {}), cases or {}
        self.in_loop = False
        self.fed: dict[object, Array] = {}
        """The arrays that that run gave for the parameters."""
        self.map_values: dict[object, DType] = {}
        """The type of the values of each parameter that is a map."""
        self.revision = 0
        """Goes up whenever `resolve` learns something."""
        self.guessed_blindly = False
        """Whether some guess had no hint to follow."""
        self.birth: dict[Atom, int] = {RUN_NUMBER.atom: 0, SESSION_SEED.atom: 1}
        """The order in which a run learns the symbols' values."""
        self.clock = 1
        """The birth of the next symbol."""
        self.established: set[Condition] = set()
        self.fence: Atom = RUN_NUMBER.atom
        """The last symbol that chose between two branches. What is traced later may rest on it."""
        self.fenced: set[Condition] = set()
        """The conditions that must not be checked until that choice has been."""
        self._stages: Counter[Atom] = Counter()
        """The clock at the step that defines each symbol, or zero for the inputs' lengths."""
        self._last_guessed_stage = 0
        self._replacements: dict[Atom, Size] = {}
        self._resolved: dict[Expression, Size] = {}
        self._stems: Counter[str] = Counter()

    def new_name(self, stem: str) -> str:
        """Names repeat from trace to trace, which is how a hint finds its symbol."""
        self._stems[stem] += 1
        return f"{stem}.{self._stems[stem] - 1}"

    def new_symbol(
        self, stem: str, low: float = 0, high: float = LARGEST, stage: int = 0
    ) -> Expression:
        size = symbol(self.new_name(stem), low, high)
        self.birth[size.atom], self.clock = self.clock, self.clock + 1
        self._stages[size.atom] = stage
        return size

    @contextmanager
    def following(self, loop: str, case: Mapping[str, int]) -> Iterator[None]:
        """For tracing one version of a loop's body. Every version names its symbols alike."""
        outer, body = (self.hints, self.in_loop), f"{loop}:body"
        others = {name: n for name, n in self.hints.items() if not name.startswith(f"{loop}:")}
        self.hints, self.in_loop = {**others, **case}, True
        self._stems = Counter({s: n for s, n in self._stems.items() if not s.startswith(body)})
        try:
            yield
        finally:
            self.hints, self.in_loop = outer

    def resolve(self, size: Size) -> Size:
        """The size in the fewest symbols that the equalities so far allow."""
        if not self._replacements or not isinstance(size, Expression):
            return size
        if size not in self._resolved:
            self._resolved[size] = transform(size, self._replacement)
        return self._resolved[size]

    def hint(self, size: Size) -> int | None:
        value = substitute(size, self.hints)
        return value if isinstance(value, int) else None

    def precedes_a_guess(self, condition: Condition) -> bool:
        """Whether a run can check it before it knows the symbols of some guess."""
        return self._stage_of(condition) < self._last_guessed_stage

    def guess_at(self, stage: int) -> None:
        self._last_guessed_stage = max(self._last_guessed_stage, stage)

    def learn(self, condition: Condition, *, is_guess: bool = False) -> None:
        """Record a condition that every run checks, and use an equality to eliminate an atom."""
        self.established.add(condition)
        margin = condition.margin
        if not isinstance(margin, Expression):
            return
        youngest = max(margin.symbols, key=self.birth.__getitem__)
        if is_guess:
            self.guess_at(self._stage_of(condition))
        if self.birth[youngest] < self.birth[self.fence]:
            self.fenced.add(condition)
        if not condition.exact or condition in self.fenced:
            return
        lone = [(m[0], n) for m, n in sorted(margin.terms.items()) if len(m) == 1]
        for atom, factor in sorted(lone, key=lambda item: item[0].operation == "symbol"):
            rest = {m: -n // factor for m, n in margin.terms.items() if m != (atom,)}
            divisible = all(n % factor == 0 for n in margin.terms.values())
            circular = any(_contains(part, atom) for monomial in rest for part in monomial)
            if youngest in atom.symbols and divisible and not circular:
                self._replacements[atom] = from_terms(rest)
                self._resolved.clear()
                self.revision += 1
                return

    def _stage_of(self, condition: Condition) -> int:
        return max((self._stages[atom] for atom in symbols_of(condition.margin)), default=0)

    def _replacement(self, atom: Atom) -> Size | None:
        value = self._replacements.get(atom)
        return None if value is None else self.resolve(value)


def _contains(outer: Atom, inner: Atom) -> bool:
    operands = (size for size in outer.operands if isinstance(size, Expression))
    parts = (part for size in operands for monomial in size.terms for part in monomial)
    return outer == inner or any(_contains(part, inner) for part in parts)
