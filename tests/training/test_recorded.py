"""Losses against those that onnxruntime's training package gave for the same script."""

import json

import pytest

from onnxjit.training import api, artifacts, onnxblock
from tests.training.record import CASES, RECORDED, history


@pytest.mark.parametrize("case", CASES)
def test_losses(case, tmp_path):
    found = history(case, tmp_path, artifacts, api, onnxblock)
    assert found == pytest.approx(json.loads(RECORDED.read_text())[case], abs=1e-4)
