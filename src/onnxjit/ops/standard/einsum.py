"""Einstein summation, as a chain of matrix products."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import onnxjit.graph as g
from onnxjit.core.sizes import Size, equal, estimate, product
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


@dataclass(frozen=True, eq=False)
class _Term:
    """A tensor with a different label for each axis."""

    tensor: Tensor
    labels: Sequence[str]

    def summed_to(self, kept: Collection[str]) -> _Term:
        gone = [axis for axis, label in enumerate(self.labels) if label not in kept]
        total = g.reduce(self.tensor, "add", gone, keep=False)
        return _Term(total, [label for label in self.labels if label in kept])

    def arranged(self, labels: Sequence[str]) -> Tensor:
        """With an axis of length 1 for each label that it lacks."""
        x = g.transpose(self.tensor, [self.labels.index(n) for n in labels if n in self.labels])
        return g.expand_dims(x, *(axis for axis, n in enumerate(labels) if n not in self.labels))


def _labels(text: str, rank: int | None = None, unnamed: int = 0) -> list[str]:
    """The axes under an ellipsis are numbered from its end, which is how they broadcast."""
    if not (match := _TERM.fullmatch(text)):
        raise ValueError(f"{text!r} is not a term of an equation")
    head, dots, tail = match.groups()
    count = 0 if not dots else unnamed if rank is None else rank - len(head + tail)
    labels = [*head, *map(str, range(-count, 0)), *tail]
    if rank not in (None, len(labels)):
        raise ValueError(f"the term {text!r} does not suit rank {rank}")
    return labels


def _term(x: Tensor, labels: Sequence[str], lengths: dict[str, Size]) -> _Term:
    """Axes that are broadcast are left out, and a repeated label takes the diagonal."""
    repeated = [
        axis for axis, n in enumerate(labels) if not g.assume(equal(x.shape[axis], lengths[n]))
    ]
    x, labels = (
        g.squeeze(x, *repeated),
        [n for axis, n in enumerate(labels) if axis not in repeated],
    )
    distinct = list(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        x = g.gather(x, list(map(distinct.index, labels)), [lengths[n] for n in distinct])
    return _Term(x, distinct)


def _contract(a: _Term, b: _Term, needed: set[str], lengths: dict[str, Size]) -> _Term:
    a, b = a.summed_to(needed | {*b.labels}), b.summed_to(needed | {*a.labels})
    if a.tensor.is_constant:  # weights are packed once if they are on the right
        a, b = b, a
    rows, columns = ([n for n in x.labels if n not in y.labels] for x, y in ((a, b), (b, a)))
    shared = [n for n in a.labels if n in b.labels]
    batch, inner = ([n for n in shared if (n in needed) is kept] for kept in (True, False))
    labels = batch + rows + columns
    if not inner:
        return _Term(a.arranged(labels) * b.arranged(labels), labels)
    if not (rows or columns):
        return _Term(a.arranged(shared) * b.arranged(shared), shared).summed_to(needed)

    def matrices(term: _Term, *groups: list[str]) -> Tensor:
        merged = (product(lengths[n] for n in group) for group in groups)
        x = term.arranged(batch + groups[0] + groups[1])
        return g.reshape(x, [*(lengths[n] for n in batch), *merged])

    result = matrices(a, rows, inner) @ matrices(b, inner, columns)
    return _Term(g.reshape(result, [lengths[n] for n in labels]), labels)


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    """It multiplies first the two terms whose product takes the least work."""
    left, arrow, right = "".join(equation.split()).partition("->")
    if len(texts := left.split(",")) != len(operands):
        raise ValueError(f"the equation {equation!r} does not suit {len(operands)} inputs")
    inputs = [_labels(text, x.rank) for text, x in zip(texts, operands)]
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(n for n in counts if n.isalpha() and counts[n] == 1))
    output = _labels(right, unnamed=sum(not n.isalpha() for n in counts))
    if len(counts.keys() & output) < len(output):
        raise ValueError(f"the result of {equation!r} has a repeated or unknown label")
    lengths: dict[str, Size] = {}
    for x, labels in zip(operands, inputs):
        for label, length in zip(labels, x.shape):
            [lengths[label]] = g.broadcast_shapes((lengths.get(label, 1),), (length,))
    terms = [_term(x, labels, lengths) for x, labels in zip(operands, inputs)]

    def work(pair: tuple[_Term, _Term]) -> tuple[bool, int]:
        first, second = ({*term.labels} for term in pair)
        return not first & second, estimate(product(lengths[n] for n in first | second))

    while len(terms) > 1:
        pair = min(combinations(terms, 2), key=work)
        terms = [term for term in terms if term not in pair]
        needed = {*output, *(label for term in terms for label in term.labels)}
        terms.append(_contract(*pair, needed, lengths))
    return terms[0].summed_to(output).arranged(output)
