"""The package as users get it, away from the checkout."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.functions import assert_close, noise
from tests.models import parse

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_model(tmp_path, source):
    def call(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(scripts / "pip", "wheel", "--quiet", "--no-deps", ROOT)
        [requirement] = tmp_path.glob("onnxjit-*-py3-none-any.whl")
        assert "onnxjit/py.typed" in zipfile.ZipFile(requirement).namelist()
    call(scripts / "pip", "install", "--quiet", requirement)
    weights, x = noise(20, 30), noise(4, 20)
    onnx.save(
        parse("g (float[n, 20] x) => (float[n, 30] y) { y = MatMul(x, w) }", w=weights),
        tmp_path / "m.onnx",
    )
    np.save(tmp_path / "x.npy", x)
    call(scripts / "onnxjit", "run", "m.onnx", "--input", "x=x.npy", "--out", "y.npz")
    assert_close(np.load(tmp_path / "y.npz")["y"], x @ weights)


def test_the_example_finds_the_sentence_about_bread():
    command = [sys.executable, ROOT / "examples/semantic_search.py", "How do I bake bread?"]
    assert "dough" in subprocess.check_output(command, text=True).splitlines()[0]
