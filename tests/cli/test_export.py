from pathlib import Path

import numpy as np
import onnx

from tests.cli.test_test import SUBTRACT, A, B, case
from tests.exports import HOST, dense, on_linux


def test_it_lists_what_it_writes(command):
    onnx.save(dense(), "2-layer.onnx")
    output = command("export 2-layer.onnx --target i686-pc-windows-msvc --out out --fix n=2")
    names = [Path(line.partition(": ")[0]).name for line in output.splitlines()]
    assert names == [f"model_2_layer.{x}" for x in ("h", "obj", "weights", "dll", "lib")]
    assert "x, float32[2, 3]" in Path("out/model_2_layer.h").read_text()


def test_mistakes_get_one_line(command):
    onnx.save(dense(), "m.onnx")
    assert "one of x86_64-linux-gnu, " in command("export m.onnx --out o --target vax", 1)
    assert "pwr8, pwr9" in command("export m.onnx --out o --target ppc64le-linux --cpu z", 1)
    assert "must be a letter" in command("export m.onnx --out o --target wasm32 --name ../x", 1)
    assert "expects [n, 3]" in command("export m.onnx --out o --target wasm32 --shape x=2,4", 1)
    assert not Path("o").exists()


@on_linux
def test_cases_run_as_exported_libraries(command):
    case("all/good", SUBTRACT, [A, B], [A - B])
    case("all/guessed", SUBTRACT.replace("[n] b", "[m] b"), [A, B[:1]], [A - B[:1]])
    case("all/bad", SUBTRACT, [A, B], [np.float32([4, 501])])
    output = command(f"test all --target {HOST} --cpu native", 1)
    assert "[1] is 500.0, not 501.0" in output
    assert output.endswith("2 passed, 1 failed\n")
    assert "no runner for macOS" in command("test all --target aarch64-macos", 1)
