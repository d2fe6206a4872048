"""The patterns that Python's `re` gets, against RE2."""

import contextlib
import copy

import pytest

from onnxjit.ops.patterns import Pattern

PIECES = [*"ab1_ é.-^$[]*+?|,&~:\\", r"\d", r"\W", r"\s", r"\b", r"\.", "[^", "a-c", "{2,}", "{,2}"]
LETTERS = [*"aab1_ é٣.-^[]\n\v,&:\\"]


def test_plain_patterns_mean_the_same(rng):
    texts = ["".join(rng.choice(LETTERS, n)) for n in rng.integers(0, 6, 60)]
    count = 0
    for length in rng.integers(1, 6, 4000):
        pieces = "".join(rng.choice(PIECES, length))
        for text in pieces, f"[{pieces}]+":
            with contextlib.suppress(ValueError):
                if (plain := Pattern(text, longest=True))._plain and (count := count + 1) % 4 == 0:
                    general = copy.copy(plain)
                    general._plain = general._blanking = None
                    assert [*plain.full_matches(texts)] == [*general.full_matches(texts)], text
                    assert [*plain.searches(1, texts)] == [*general.searches(1, texts)], text
                    assert [*map(plain.split, texts)] == [*map(general.split, texts)], text
    assert count > 500


@pytest.mark.parametrize("pattern", ["(a+)+b", "a*a*a*a*a*a*b", "(a|aa)*b", "a+b"])
def test_patterns_that_backtrack_stay_with_re2(pattern):
    assert Pattern(pattern)._plain is None
