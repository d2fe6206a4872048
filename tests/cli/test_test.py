from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.models import parse

SUBTRACT = "g (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }"
A, B = np.float32([5, 700]), np.float32([1, 200])


def case(folder, text, inputs, outputs):
    (data := Path(folder, "test_data_set_0")).mkdir(parents=True)
    onnx.save(parse(text), Path(folder, "model.onnx"))
    for stem, values in ("input", inputs), ("output", outputs):
        for number, x in enumerate(values):
            proto = numpy_helper.from_array(x) if isinstance(x, np.ndarray) else x
            (data / f"{stem}_{number}.pb").write_bytes(proto.SerializeToString())


def test_cases_are_found_at_any_depth_and_only_failures_are_listed(command):
    case("all/deep/er/good", SUBTRACT, [A, B], [A - B])
    assert command("test all") == command("test all/deep/er/good") == "1 passed, 0 failed\n"
    case("all/bad", SUBTRACT, [A, B], [np.float32([4, 501])])
    case("all/broken", SUBTRACT, [A, B], [A - B])
    Path("all/broken/model.onnx").write_text("not a model")
    output = command("test all", 1)
    assert "output 'y' differs in 1 of 2 elements: [1] is 500.0, not 501.0" in output
    assert "is not an ONNX model" in output
    assert "good" not in output
    assert output.endswith("1 passed, 2 failed\n")
    assert command("test all -j 2 -c 3 -r 2", 1) == output
    assert command("test all -n go* -v").startswith(f"passed {Path('all/deep/er/good')}\n")


def test_tolerances_come_from_options_before_the_case(command):
    case("c", SUBTRACT, [A, B], [np.float32([4, 501])])
    command("test c --rtol 0.01")
    command("test c --rtol 0 --atol 1")
    Path("c/data.json").write_text('{"rtol": 0.01}', "utf-8-sig")
    command("test c")
    command("test c --rtol 1e-4", 1)
    for text in "rtol = 1", '{"atol": Infinity}':
        Path("c/data.json").write_text(text)
        assert "data.json" in command("test c", 1)


def test_files_go_by_name_and_else_by_number(command):
    named = [numpy_helper.from_array(x, name) for name, x in (("b", B), ("a", A))]
    case("all/named", SUBTRACT, named, [A - B])
    names = [f"x{n}" for n in range(12)]
    text = f"g (float[1] {', float[1] '.join(names)}) => (y) {{ y = Concat<axis=0>({', '.join(names)}) }}"
    case("all/numbered", text, np.arange(12, dtype="f")[:, None], [np.arange(12, dtype="f")])
    assert command("test all") == "2 passed, 0 failed\n"


def test_sequences_and_optionals(command):
    text = "g (seq(float[n]) s, float[n] x) => (seq(float[n]) y) { y = SequenceInsert(s, x) }"
    inputs = [numpy_helper.from_list([A]), B]
    case("good/sequence", text, inputs, [numpy_helper.from_list([A, B])])
    case("bad/order", text, inputs, [numpy_helper.from_list([B, A])])
    case("bad/length", text, inputs, [numpy_helper.from_list([A])])
    text = "g (optional(float[n]) x) => (optional(float[n]) y) { y = Identity(x) }"
    some, none = numpy_helper.from_optional(A), numpy_helper.from_optional(None)
    case("good/some", text, [some], [some])
    case("good/none", text, [none], [none])
    case("bad/none", text, [none], [some])
    assert command("test good") == "3 passed, 0 failed\n"
    assert command("test bad", 1).endswith("0 passed, 3 failed\n")


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([A, B], [], "no output_N.pb"),
        ([A], [A], "['b']"),
        ([A, B, B], [A], "input_2.pb matches none"),
        ([A, onnx.TensorProto(dims=[3], data_type=1)], [A], "input_1.pb does not hold a tensor"),
        ([A, B], [(A - B)[None]], "is float32[2], not float32[1, 2]"),
        ([A, B], [np.float64([4, 500])], "is float32[2], not float64[2]"),
        ([A, B], [np.float32([4, np.nan])], "not nan"),
    ],
)
def test_a_faulty_case_fails(command, inputs, outputs, message):
    case("c", SUBTRACT, inputs, outputs)
    assert message in command("test c", 1)


def test_finding_nothing_is_a_failure(command):
    assert "no folder in . holds a model" in command("test .", 1)
    assert "absent is not a folder" in command("test absent", 1)
    case("c", SUBTRACT, [A, B], [A - B])
    assert "is named other" in command("test . -n other", 1)
    Path("c/model.onnx").unlink()
    assert "needs a model.onnx" in command("test .", 1)
