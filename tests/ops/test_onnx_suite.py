"""ONNX's own tests of operators and its small models, through the backend."""

import re
import warnings

import pytest
from onnx.backend.test import BackendTest

import onnxjit.backend

EXCLUDED = {
    r"test_bernoulli|test_training_dropout(_default)?(_mask)?_cpu": (
        "it expects NumPy's random stream, and the specification names no generator"
    ),
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what ceil_mode overhangs as padding; the specification and onnxruntime do not"
    ),
    r"test_roialign_mode_max": (
        "it takes the maximum of weighted corners, where the specification interpolates samples"
    ),
    r"test_loop16_seq_none": "the runner takes the length of a scalar in the expected sequence",
    r"test_dft_inverse_(opset19_)?cpu": (
        "it expects NumPy's rounding error, 1.9e-7, where the transform is exactly 0"
    ),
}

with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose as they are made
    SUITES = BackendTest(onnxjit.backend, __name__).test_cases
CASES = {
    name: suite
    for title, suite in SUITES.items()
    if "RealModel" not in title
    for name in vars(suite)
    if name.endswith("_cpu")
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    for pattern, reason in EXCLUDED.items():
        if re.match(pattern, name):
            pytest.skip(reason)
    getattr(CASES[name](name), name)()
