import itertools
import operator
import random

import pytest

from onnxjit.core.layout import flatten, reindex, unflatten
from onnxjit.core.sizes import (
    Undecidable,
    as_condition,
    bounds,
    counter,
    equal,
    maximum,
    minimum,
    stride_of,
    substitute,
    symbol,
)

A, B = symbol("a", 0, 9), symbol("b", 1, 7)
I = counter("i", A)  # noqa: E741
OPERATIONS = [operator.add, operator.sub, operator.mul, minimum, maximum]
POINTS = [
    {"a": a, "b": b, "i": i} for a, b in itertools.product((1, 2, 9), (1, 3, 7)) for i in {0, a - 1}
]


def random_size(rng, depth):
    """A size, and its plain value at each of the points."""
    if not depth:
        size = rng.choice([A, B, I, rng.randint(-6, 6)])
        return size, [substitute(size, point) for point in POINTS]
    left, lefts = random_size(rng, rng.randrange(depth))
    if rng.random() < 0.35:
        operation, right = (
            rng.choice([operator.floordiv, operator.mod]),
            rng.choice([2, 3, 4, -2, B, B + A]),
        )
        rights = [substitute(right, point) for point in POINTS]
    else:
        operation, (right, rights) = rng.choice(OPERATIONS), random_size(rng, depth - 1)
    return operation(left, right), list(map(operation, lefts, rights))


@pytest.mark.parametrize("seed", range(10))
def test_simplification_bounds_and_proofs_agree_with_integers(seed):
    rng = random.Random(seed)
    for _ in range(150):
        size, values = random_size(rng, 4)
        assert [substitute(size, point) for point in POINTS] == values
        low, high = bounds(size)
        assert low <= min(values) and max(values) <= high
        for condition, truths in (
            (as_condition(size >= 1), [value >= 1 for value in values]),
            (equal(size, 2), [value == 2 for value in values]),
        ):
            assert condition.known is None or set(truths) == {condition.known}
            assert [substitute(condition.as_size(), point) for point in POINTS] == truths


def test_equal_polynomials_have_one_form():
    assert (A + B) * (A - B) == A * A - B * B
    assert (A + B) * 64 * A // (A + B) == 64 * A
    assert ((A + 1) // 2 + 1) // 2 == (A + 3) // 4
    assert A - A == 0


def test_an_open_question_raises():
    assert A + 1 > 0
    with pytest.raises(Undecidable):
        bool(A > B)


def test_a_counter_is_known_to_stay_below_its_limit():
    assert (B * A + I) // A == B
    assert minimum(I, A) == I


def test_a_reshape_of_contiguous_memory_needs_no_division():
    offset = counter("offset", A * B * 4)
    assert flatten(unflatten(offset, [A, B, 4]), [A, B, 4]) == offset
    row, column = counter("row", A), counter("column", 4 * B)
    moved = flatten(reindex((row, column), (A, 4 * B), (A, B, 4)), (A, B, 4))
    assert (stride_of(moved, row), stride_of(moved, column)) == (4 * B, 1)


def test_deep_nesting_keeps_names_short():
    size = symbol("n")
    for step in range(60):
        size = minimum(size, size * B // 3 + step)
    assert len(str(size)) < 1000
