import numpy as np
import pytest

import onnxjit
import onnxjit.graph as g
from onnxjit.core.dtypes import INT64, STRING
from onnxjit.native.program import Mismatch
from tests.functions import check, noise


def test_branches_may_differ_in_length():
    def function(test, x):
        [y] = g.branch(test, lambda: [g.concat([x, x], 0)], lambda: [x[1:] * 2])
        return [y, g.reduce(y, "add")]

    compiled = check(function, np.array(True), noise(5), free="all")
    compiled.check(np.array(False), noise(9))


def test_a_loop_carries_a_growing_state_and_stacks_its_items():
    weights = noise(20, 20) / 4

    def function(trips, x):
        def body(step, state):
            last = g.tanh(state[-1:] @ g.constant(weights) + x[:1])
            return [step < 6, g.concat([state, last], 0), last, step]

        return g.loop(trips, g.constant(True), [x], body)

    compiled = check(function, np.array(3), noise(2, 20), free=[(1, 0)])
    for trips in 0, 1, 50:
        compiled.check(np.array(trips), noise(3, 20))


def test_carried_values_may_change_places():
    def function(a, b):
        return g.loop(
            g.constant(5), g.constant(True), [a, b], lambda _, a, b: [g.constant(True), b, a]
        )

    check(function, noise(3), noise(7), free="all")


def test_a_length_may_depend_on_values():
    compiled = check(lambda x: g.iota(g.length_of(g.reduce(x, "add"))) * 2, np.int64([1, 2]))
    compiled.check(np.int64([40, 60]))
    with pytest.raises(onnxjit.InvalidArgument, match="length -4"):
        compiled(np.int64([1, -5]))


def test_a_wrong_guess_reports_the_sizes():
    compiled = check(lambda a, b: a + b, noise(3), noise(3), free="all")
    outcome = compiled(noise(3), noise(1))
    assert isinstance(outcome, Mismatch)
    assert (outcome.symbols["input0.0"], outcome.symbols["input1.0"]) == (3, 1)


def test_python_steps_exchange_text_with_generated_code():
    def split(texts):
        words = " ".join(texts).split()
        return words, [len(word) for word in words]

    def function(texts):
        words, lengths = g.call_python(split, [texts], [(STRING, [None]), (INT64, [None])])
        return [words[::-1], g.where(words.equals(g.constant("b")), 0, lengths)]

    check(function, np.array(["a b", "ccc"], object), free="all")
