import re

import numpy as np
import onnx

from tests.models import parse

LAYER = "g (float[batch, 8] x) => (float[batch, 4] y) { [first] p = MatMul(x, w)  y = Relu(p) }"


def test_ports_operators_and_fusion(command, rng):
    onnx.save(parse(LAYER, w=rng.standard_normal((8, 4), "f")), "m.onnx")
    output = re.sub(" +", " ", command("inspect m.onnx"))
    assert "x tensor(float) [batch, 8]\n" in output
    assert "Relu 1\n" in output
    assert "0 multiply [batch, 4] MatMul first, Relu y\n" in output
    assert "= Dot()" in command("inspect m.onnx --show graph")
    assert "define void @multiply_" in command("inspect m.onnx --show llvm --kernel 0")
    assert re.search(r"^_?multiply_\w+:", command("inspect m.onnx --show assembly"), re.MULTILINE)
    assert "there is no kernel 1" in command("inspect m.onnx --kernel 1", 1)


def test_a_model_that_needs_inputs_to_compile(command):
    onnx.save(parse("g (float[] x) => (y) { y = Neg(x) }"), "m.onnx")
    assert "give --input" in command("inspect m.onnx", 1)
    np.save("x.npy", np.ones((2, 2), "f"))
    assert "Neg y" in command("inspect m.onnx --input x=x.npy")


def test_names_cannot_steer_the_terminal(command):
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    model.producer_name = model.graph.node[0].name = name = "[red]\x1b]0;title\x07\n"
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    onnx.save(model, "m.onnx")
    output = command("inspect m.onnx")
    assert output.count(r"[red]\x1b]0;title\x07\n") == 5
    assert "\x1b" not in output
