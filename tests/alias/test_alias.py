"""The alias lasts for the life of a process, so each test starts its own."""

import importlib.util
import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from textwrap import dedent

import numpy as np
import onnx
import pytest

import onnxjit
from tests.functions import noise
from tests.models import load, parse

WHEEL = Path(importlib.util.find_spec("onnxruntime").origin).parent
REPLACE = "import onnxjit; onnxjit.replace_onnxruntime()\n"
CHECK = """
def check():
    import onnxruntime, onnxjit
    assert onnxruntime.InferenceSession is onnxjit.InferenceSession
"""


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "library").mkdir()
    path = [tmp_path / "library", Path(onnxjit.__file__).parents[1]]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, path)))


def new_environment(folder):
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    return Path(paths["scripts"], "python"), Path(paths["purelib"])


@pytest.fixture(params=["with the wheel", "without it"])
def python(request, tmp_path):
    if request.param == "with the wheel":
        return sys.executable
    executable, packages = new_environment(tmp_path / "environment")
    for entry in {x for folder in site.getsitepackages() for x in Path(folder).glob("*")}:
        if not entry.name.startswith("onnxruntime") and not (packages / entry.name).exists():
            (packages / entry.name).symlink_to(entry)
    return executable


def call(*command, python=sys.executable):
    return subprocess.run([python, *command], capture_output=True, text=True)


def run(*parts, python=sys.executable):
    Path("script.py").write_text("".join(map(dedent, parts)))
    result = call("script.py", python=python)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_name_and_its_submodules_give_our_objects(python):
    script = """
        import importlib.metadata, importlib.util, sys
        assert importlib.util.find_spec("onnxruntime") is not None
        version = importlib.metadata.version("onnxruntime")
        assert "onnxruntime" not in sys.modules
        import onnxruntime as ort, onnxruntime.backend
        from onnxruntime import *
        assert ort.__version__ == version and version.startswith("1.")
        assert InferenceSession is onnxjit.InferenceSession and "SessionOptions" in dir(ort)
        assert ort.backend is sys.modules["onnxjit.backend"]
        assert ort.backend.__spec__.name == "onnxjit.backend"
        assert importlib.util.find_spec("onnxruntime.absent") is None
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
        from onnxruntime.capi.onnxruntime_inference_collection import OrtValue
        assert InvalidProtobuf is onnxjit.InvalidProtobuf and OrtValue is onnxjit.OrtValue
        assert ort.capi._pybind_state is onnxjit.capi._pybind_state
        assert all(m.__name__.startswith("onnxjit") for n, m in sys.modules.items() if n.startswith("onnxruntime."))
        onnxjit.replace_onnxruntime()
    """
    run(REPLACE, script, python=python)


def test_the_wheels_helpers_work_without_its_native_library():
    weights, x = noise(64, 32) / 8, noise(5, 64)
    model = parse("g (float[n, 64] x) => (float[n, 32] y) { y = MatMul(x, w) }", w=weights)
    onnx.save(model, "model.onnx")
    np.save("x.npy", x)
    script = """
        import sys, numpy as np
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
        from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
        from onnxruntime.transformers.onnx_model import OnnxModel
        class Reader(quantization.CalibrationDataReader):
            batches = iter([{"x": np.load("x.npy")}])
            def get_next(self):
                return next(self.batches, None)
        quantization.quantize_static("model.onnx", "static.onnx", Reader())
        blocks = MatMulNBitsQuantizer("model.onnx", bits=8, block_size=32)
        blocks.process()
        blocks.model.save_model_to_file("blocks.onnx")
        files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
        assert not [x for x in files if x.startswith(wheel) and "capi" in x]
    """
    run(REPLACE, f"wheel = {str(WHEEL)!r}", script)
    for name in "static.onnx", "blocks.onnx":
        [y] = load(onnx.load(name)).run(None, {"x": x})
        assert 0 < np.abs(y - x @ weights).max() < 0.1


def test_children_inherit_it_and_keep_their_own_sitecustomize(python):
    Path("library/sitecustomize.py").write_text("import builtins; builtins.customised = True")
    Path("library/checks.py").write_text(CHECK + "    assert customised")
    script = """
        import multiprocessing, subprocess, sys, checks
        if __name__ == "__main__":
            import onnxjit
            onnxjit.replace_onnxruntime()
            for method in multiprocessing.get_all_start_methods():
                with multiprocessing.get_context(method).Pool(1) as pool:
                    pool.apply(checks.check)
            child = [sys.executable, "-c", "import checks; checks.check()"]
            subprocess.run([sys.executable, "-c", f"import subprocess as s; s.check_call({child})"], check=True)
    """
    run(script, python=python)


def test_it_wins_over_a_wheel_at_the_front_of_the_path():
    Path("onnxruntime").symlink_to(WHEEL)
    script = """
        if __name__ == "__main__":
            import multiprocessing, onnxjit
            onnxjit.replace_onnxruntime()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(check)
            check()
    """
    run(CHECK, script)
    refused = call("-m", "onnxjit", "exec", "script.py")
    assert refused.returncode == 1
    assert "replace_onnxruntime()" in refused.stderr


def test_importing_onnxjit_changes_nothing_and_a_late_call_is_refused():
    script = """
        import os, sys, pytest
        state = lambda: (list(sys.path), list(sys.meta_path), os.environ["PYTHONPATH"])
        before = state()
        import onnxjit, onnxruntime
        assert onnxruntime.InferenceSession is not onnxjit.InferenceSession
        with pytest.raises(RuntimeError, match="already been imported"):
            onnxjit.replace_onnxruntime()
        assert state() == before
    """
    run(script)


def test_a_child_that_lacks_onnxjit_says_so(tmp_path):
    bare, _ = new_environment(tmp_path / "bare")
    script = f"""
        import os, subprocess
        os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].split(os.pathsep)[0]
        subprocess.run([{str(bare)!r}, "-c", "import json"], check=True)
        subprocess.run([{str(bare)!r}, "-c", "import onnxruntime"], stderr=1)
    """
    assert "Install onnxjit there" in run(REPLACE, script)


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"]])
def test_exec_passes_on_arguments_and_the_exit_status(target):
    ending = "check()\nimport sys\nprint(__name__, sys.argv[1:])\nsys.exit(3)"
    Path("program.py").write_text(CHECK + ending)
    result = call("-m", "onnxjit", "exec", *target, "--help", "-m", "--", "a b")
    assert (result.stdout, result.returncode) == ("__main__ ['--help', '-m', '--', 'a b']\n", 3)
