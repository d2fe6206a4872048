import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import onnxjit
from onnxjit.cache import digests
from onnxjit.cli import app
from onnxjit.native import system
from onnxjit.native.host import host
from tests.functions import assert_close, noise
from tests.models import compilations, parse

TEXT = (
    "g (float[a, 300] x, float[b, 200] z) => (float[a, 200] y) { p = MatMul(x, w)\n y = Add(p, z) }"
)
FEEDS = {"x": noise(2, 300), "z": noise(2, 200)}
START = """
import sys, numpy as np, onnxjit
session = onnxjit.InferenceSession(sys.argv[1])
[y] = session.run(None, {"x": np.ones((1, 300), "f"), "z": np.zeros((1, 200), "f")})
print(float(y.sum()), *sorted({"onnx", "llvmlite", "ml_dtypes", "onnxjit.graph"} & sys.modules.keys()))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXJIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "model.onnx")


def weights(seed=0):
    return noise(300, 200, seed=seed).astype("bfloat16").astype(np.float32)


def write(path, seed=0):
    path.with_name("data").unlink(missing_ok=True)
    onnx.save(parse(TEXT, w=weights(seed)), path, save_as_external_data=True, location="data")
    return path


def check(session, seed=0, feeds=FEEDS):
    assert_close(session.run(None, feeds)[0], feeds["x"] @ weights(seed) + feeds["z"])
    return session


def compiles(path, seed=0, **options):
    return compilations(check(onnxjit.InferenceSession(path, **options), seed))


def start(model, **environment):
    return subprocess.check_output(
        [sys.executable, "-c", START, model], text=True, env=os.environ | environment
    ).split()


def test_a_second_start_imports_no_compiler(model):
    (first, *cold), (second, *warm) = start(model), start(model)
    assert first == second and "onnx" in cold
    assert set(warm) <= (set() if system.LOADS_ELF else {"llvmlite"})


def test_a_model_is_known_by_its_content(model, tmp_path):
    (tmp_path / "copy").mkdir()
    assert [compiles(model), compiles(model), compiles(write(tmp_path / "copy/other.onnx"))] == [
        1,
        0,
        0,
    ]


def test_changed_weights_are_noticed_though_size_and_time_stay(model, monkeypatch):
    monkeypatch.setattr(digests, "READ_BYTES", 1000)
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", 0)
    data = model.with_name("data")
    before = data.stat()
    assert [compiles(model), compiles(model)] == [1, 0]
    with data.open("r+b") as file:
        file.write(weights(seed=1).tobytes())
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compiles(model, seed=1) == 1


def test_options_have_entries_of_their_own(model):
    options = onnxjit.SessionOptions(
        graph_optimization_level=onnxjit.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    assert [compiles(model), compiles(model, sess_options=options), compiles(model)] == [1, 1, 0]


@pytest.mark.skipif(not host().is_x86, reason="uses ONNXJIT_ISA")
def test_processors_have_entries_of_their_own(model, folder):
    start(model, ONNXJIT_ISA="")
    assert "onnx" in start(model, ONNXJIT_ISA="sse4")
    assert len(list(folder.glob("*.model"))) == 2


def test_a_stored_model_makes_new_variants_without_its_files(model, folder):
    compiles(model)
    session = onnxjit.InferenceSession(model)
    model.with_name("data").rename(model.with_name("moved"))
    broadcast = FEEDS | {"z": noise(1, 200)}
    assert compilations(check(session, feeds=broadcast)) == 1
    model.with_name("moved").rename(model.with_name("data"))
    assert compilations(check(onnxjit.InferenceSession(model), feeds=broadcast)) == 0


def test_a_stored_session_pickles(model):
    compiles(model)
    check(pickle.loads(pickle.dumps(onnxjit.InferenceSession(model))))


@pytest.mark.parametrize("damage", ["cut", "empty", "flipped"])
def test_damage_costs_only_time(model, folder, damage):
    start(model)
    for path in list(folder.iterdir()):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0x40
        path.write_bytes(
            {"cut": content[: len(content) // 2], "empty": b"", "flipped": content}[damage]
        )
    assert "onnx" in start(model)
    assert compiles(model) == 0


def test_damage_to_the_weights_alone_is_noticed(model, folder):
    compiles(model)
    with next(folder.glob("*.model")).open("r+b") as file:
        file.seek(8000)
        file.write(bytes(64))
    assert compiles(model) == 1


def test_a_cache_that_cannot_be_written_costs_only_time(model, folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert [compiles(model), compiles(model)] == [1, 1]
    assert not list(folder.iterdir())
    monkeypatch.setenv("ONNXJIT_CACHE_DIR", str(model / "not a folder"))
    assert compiles(model) == 1


def test_processes_may_fill_it_at_once(model):
    with ThreadPoolExecutor(3) as pool:
        assert len({output[0] for output in pool.map(start, [model] * 3)}) == 1
    assert compiles(model) == 0


def test_nothing_of_a_model_given_as_bytes_is_written(folder):
    check(onnxjit.InferenceSession(parse(TEXT, w=weights()).SerializeToString()))
    assert (
        not list(folder.glob("*.model")) and len(list(folder.glob("*.kernel"))) <= 1
    )  # the runtime


@pytest.mark.skipif(os.name != "posix", reason="uses permission bits")
def test_it_is_private_and_otherwise_unused(model, folder):
    compiles(model)
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}
    folder.chmod(0o777)
    assert compiles(model) == 1


def test_the_least_recently_used_goes_first(model, folder, monkeypatch):
    monkeypatch.setenv("ONNXJIT_CACHE_MB", "1")
    folder.mkdir(0o700)
    (folder / "notes.txt").write_text("not ours")
    for seed in range(1, 12):
        compiles(write(model, seed), seed)
        assert compiles(write(model)) == (seed == 1)
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 1 << 20
    assert (folder / "notes.txt").exists()


def test_the_command_fills_shows_and_clears(model, folder):
    def command(*arguments):
        return CliRunner().invoke(app, ["cache", *arguments]).output

    assert "model.onnx: stored" in command("fill", str(model))
    assert compiles(model) == 0 and "1 models" in command()
    assert "0 models and 0 kernels" in command("clear")
