"""What one trace of a model believes about its symbols.

A question that the bounds leave open is answered by a guess. Guesses follow the `hints`, which
are the values that the symbols had in the run that asked for this trace.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from onnxjit.core.dtypes import Array
from onnxjit.core.sizes import (
    LARGEST,
    Atom,
    Condition,
    Expression,
    Size,
    from_terms,
    substitute,
    symbol,
    transform,
)

RUN_NUMBER = symbol("run")
"""How many runs the session has started before this one. Random operators draw on it."""


class Facts:
    def __init__(self, hints: Mapping[str, int] | None = None) -> None:
        self.hints = dict(hints or {})
        self.fed: dict[object, Array] = {}
        """The arrays that that run gave for the parameters."""
        self.revision = 0
        """Goes up whenever `resolve` learns something."""
        self.guessed_blindly = False
        """Whether some guess had no hint to follow."""
        self.birth: dict[Atom, int] = {RUN_NUMBER.atom: 0}
        """The order in which a run learns the symbols' values."""
        self.established: set[Condition] = set()
        self._replacements: dict[Atom, Size] = {}
        self._resolved: dict[Expression, Size] = {}
        self._stems: Counter[str] = Counter()

    def new_symbol(self, stem: str, low: float = 0, high: float = LARGEST) -> Expression:
        """Names repeat from trace to trace, which is how a hint finds its symbol."""
        self._stems[stem] += 1
        size = symbol(f"{stem}.{self._stems[stem] - 1}", low, high)
        self.birth[size.atom] = len(self.birth)
        return size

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

    def learn(self, condition: Condition) -> None:
        """Record a condition that every run checks, and use an equality to eliminate an atom."""
        self.established.add(condition)
        margin = condition.margin
        if not condition.exact or not isinstance(margin, Expression):
            return
        youngest = max(margin.symbols, key=self.birth.__getitem__)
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

    def _replacement(self, atom: Atom) -> Size | None:
        value = self._replacements.get(atom)
        return None if value is None else self.resolve(value)


def _contains(outer: Atom, inner: Atom) -> bool:
    operands = (size for size in outer.operands if isinstance(size, Expression))
    parts = (part for size in operands for monomial in size.terms for part in monomial)
    return outer == inner or any(_contains(part, inner) for part in parts)
