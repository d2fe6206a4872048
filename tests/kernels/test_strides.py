"""Elements a few places apart, which are picked from whole vectors."""

import pytest

import onnxjit.graph as g
from onnxjit.core.layout import Window
from tests.functions import Compiled, every_width, noise, trace


@every_width
@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "bool"])
def test_steps(target, dtype):
    def rows(length):
        return (
            (noise(2, length) > 0) if dtype == "bool" else abs(40 * noise(2, length)).astype(dtype)
        )

    def steps(x):
        return [x[:, ::step] for step in (2, 3, 4, -1, -2, -3)]

    compiled = Compiled(trace(steps, rows(70), free=[(0, 1)]), target)
    for length in 1, 2, 15, 33, 64, 131:
        compiled.check(rows(length))


@every_width
def test_windows_along_rows(target):
    def pools(x):
        forms = Window(3, 2, 1, 1, 1), Window(5, 1, 2, 4, 3), Window(7, 2, 1, 3, 3)
        return [
            g.window_reduce(x, combiner, [w, w]) for w in forms for combiner in ("maximum", "add")
        ]

    compiled = Compiled(trace(pools, noise(9, 40), free=[(0, 1)]), target)
    for length in 3, 16, 67:
        compiled.check(noise(9, length))


@every_width
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_row_times_fed_columns(target, batch):
    inputs = noise(*batch, 1, 37), noise(*batch, 21, 37)
    compiled = Compiled(trace(lambda x, y: [x @ g.swap_last(y)], *inputs), target)
    assert compiled.kinds == ["multiply_unpacked"]
    compiled.check(*inputs)
