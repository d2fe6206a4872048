import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from onnxjit.cli import app
from tests.models import parse


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse("g (float[n] x) => (float[n] file) { file = Neg(x) }"), "model.onnx")
    np.save("x.npy", np.float32([1, 2]))
    np.save("wide.npy", np.float64([1, 2]))


def run(*arguments):
    return CliRunner().invoke(app, ["run", *arguments])


def test_outputs_are_shown_or_saved():
    assert run("model.onnx", "--input", "x=x.npy").output == "file: float32[2]\n[-1. -2.]\n"
    assert run("model.onnx", "--input", "x=x.npy", "--out", "y.npz").exit_code == 0
    assert np.load("y.npz")["file"].tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "absent.onnx does not exist"),
        ("model.onnx", "['x']"),
        ("model.onnx --input x.npy", "NAME=FILE.npy"),
        ("model.onnx --input x=model.onnx", "input 'x': cannot read model.onnx"),
        ("model.onnx --input x=wide.npy", "input 'x' has type float64"),
        ("model.onnx --input x=x.npy --out nowhere/y.npz", "its folder does not exist"),
    ],
)
def test_mistakes_get_a_message(arguments, message):
    result = run(*arguments.split())
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "onnxjit", "run", "model.onnx", "--input", "x=x.npy"]
    settings = {"TERM": "xterm", "ONNXJIT_CACHE_MB": "0"}
    subprocess.run(command, stderr=theirs, check=True, env=os.environ | settings)
    os.close(theirs)
    assert b"Compiling" in os.read(ours, 4096)
