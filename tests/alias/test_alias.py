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

import pytest

import onnxjit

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
        import importlib.metadata, importlib.util, pickle, sys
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
        onnxjit.replace_onnxruntime()
    """
    run(REPLACE, script, python=python)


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
