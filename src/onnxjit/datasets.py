"""`onnxruntime.datasets`: the three small models that its tutorials use."""

from __future__ import annotations

import tempfile
from functools import cache
from pathlib import Path

_HEADER = '<ir_version: 8, opset_import: ["": 13, "ai.onnx.ml": 1]>'
_EXAMPLES = {
    "mul_1.onnx": """
        mul (float[3, 2] X) => (float[3, 2] Y) <float[3, 2] W = {1, 2, 3, 4, 5, 6}> {
            Y = Mul(X, W)
        }""",
    "sigmoid.onnx": "sigmoid (float[3, 4, 5] x) => (float[3, 4, 5] y) { y = Sigmoid(x) }",
    "logreg_iris.onnx": """
        iris (float[3, 2] float_input) => (int64[3] label, seq(map(int64, float[])) probabilities) {
            label, scores = ai.onnx.ml.LinearClassifier<
                classlabels_ints = [0, 1, 2],
                coefficients = [0.38574114, 1.3805406, -2.13145, -0.9928048, 0.6427745, -1.7489388],
                intercepts = [0.2496292, 0.5820278, -0.94161665],
                post_transform = "LOGISTIC"
            >(float_input)
            shares = ai.onnx.ml.Normalizer<norm = "L1">(scores)
            probabilities = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(shares)
        }""",
}


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="onnxjit-examples-")


def get_example(name: str) -> str:
    """The path of a model, which lasts as long as this process."""
    if name not in _EXAMPLES:
        raise FileNotFoundError(f"there is no example {name!r}, only {list(_EXAMPLES)}")
    if not (path := Path(_folder().name, name)).exists():
        import onnx

        onnx.save(onnx.parser.parse_model(_HEADER + _EXAMPLES[name]), path)
    return str(path)
