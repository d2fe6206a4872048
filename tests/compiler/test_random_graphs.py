"""Generated code against the evaluator. ONNXJIT_TEST_GRAPHS sets how many graphs."""

import os

import pytest

from tests.functions import Compiled, target_with, trace
from tests.random_graphs import Generator


@pytest.mark.parametrize("seed", range(int(os.environ.get("ONNXJIT_TEST_GRAPHS", "150"))))
def test_generated_code_matches_the_evaluator(seed):
    lanes = (4, 8, 16)[seed % 3]
    generator = Generator(seed, lanes)
    arrays, free = generator.inputs()
    function = trace(generator.function, *arrays, free=free)
    # A result may cancel to nearly nothing, so errors are measured against the inputs' size too.
    Compiled(function, target_with(lanes), optimized=seed % 4 > 0).check(
        *arrays, tolerance=1e-4, scale=1
    )
