import numpy as np
import pytest

import onnxjit.backend
from tests.models import load, parse

MODEL = parse("f (float[n] x, float y) => (float[n] z) { z = Sub(x, y) }")
X, Y = np.float32([3, 5]), np.float32(1)


@pytest.mark.parametrize("inputs", [[X, Y], {"y": Y, "x": X}])
def test_models_and_inputs_in_every_form(inputs):
    for model in MODEL, MODEL.SerializeToString(), load(MODEL), onnxjit.backend.prepare(MODEL):
        assert onnxjit.backend.run(model, inputs, intra_op_num_threads=1)[0].tolist() == [2, 4]


def test_refusals():
    assert onnxjit.backend.is_compatible(MODEL)
    assert not onnxjit.backend.supports_device("CUDA")
    with pytest.raises(RuntimeError, match="CUDA"):
        onnxjit.backend.prepare(MODEL, "CUDA")
    with pytest.raises(RuntimeError, match="takes 2 inputs"):
        onnxjit.backend.run(MODEL, [X, Y, Y])
