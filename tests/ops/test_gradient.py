import numpy as np

from tests.models import load, parse


def test_second_derivatives_at_other_values():
    model = parse(
        """f (float[n] x, float[n] at) => (float[n] second, float[n] by_weight) {
            square = Mul(x, x)  cube = Mul(square, x)  y = Mul(cube, w)
            first = ai.onnx.preview.training.Gradient<xs=["x"], zs=["w"], y="y">(x, w)
            second, by_weight = ai.onnx.preview.training.Gradient<xs=["x", "w"], y="first">(at, w)
        }""",
        domains={"ai.onnx.preview.training": 1},
        w=np.float32([2, 5]),
    )
    feeds = {"x": np.float32([7, 7]), "at": np.float32([1, -3])}
    assert [x.tolist() for x in load(model).run(None, feeds)] == [[12, -90], [3, 27]]
