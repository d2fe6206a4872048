import math

import numpy as np
import pytest

from onnxjit.tools.comparison import largest_error, mismatch

SCORES = np.float32([[0.5, 0.5 + 6e-8], [0.9, 0.1]])
ROWS = [dict(enumerate(row)) for row in SCORES.tolist()]


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([[0, 0], SCORES], [[1, 0], SCORES], 0),
        ([[0, 0], ROWS], [[1, 0], ROWS], 0),
        ([[1, 1], SCORES], [[1, 0], SCORES], 0.5),
        ([["a", "b"]], [["a", "c"]], 0.5),
        ([[1.0, 3.0, math.nan, math.inf]], [[1.0, 4.0, math.nan, math.inf]], 0.25),
        ([[1.0, math.nan]], [[1.0, 4.0]], math.inf),
        ([[1.0]], [[1.0, 1.0]], math.inf),
        ([np.zeros(0)], [np.zeros(0)], 0),
    ],
)
def test_largest_error(got, want, error):
    ours, theirs = ([x if x is ROWS else np.array(x) for x in side] for side in (got, want))
    assert largest_error(ours, theirs) == error


def test_only_floats_have_a_tolerance():
    assert mismatch(np.int64([2**60]), np.int64([2**60 + 1]), 1, 1)
    assert not mismatch(np.float32([np.nan, np.inf]), np.float32([np.nan, np.inf]), 0, 0)
    assert not mismatch([{"a": 1.0}], [{"a": 1.001}], 0.01, 0)
    assert mismatch([{"a": 1.0}], [{"b": 1.0}], 0.01, 0)
