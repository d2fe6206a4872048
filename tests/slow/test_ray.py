"""Starts Ray, on loopback."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import psutil
import pytest

pytest.importorskip("ray")

import pyarrow as pa
import pyarrow.parquet as pq

from tests.clusters import assert_on_loopback, assert_written
from tests.models import load, parse

pytestmark = pytest.mark.slow

MODEL = """m (float[n, 4] x) => (float[n, 4] y) {
    wide = MatMul(x, a)  bent = Tanh(wide)  mixed = MatMul(bent, b)  again = Tanh(mixed)
    y = MatMul(again, c)
}"""


@pytest.fixture
def environment():
    paths = filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])
    with tempfile.TemporaryDirectory() as folder:  # short, since Ray puts sockets in it
        yield os.environ | {
            "HOME": folder,
            "PYTHONPATH": os.pathsep.join(paths),
            "RAY_TMPDIR": folder,
            "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(100 << 20),
        }


@pytest.fixture
def expected(tmp_path, rng):
    """Writes a model with external data, and its input."""
    shapes = {"a": (4, 1024), "b": (1024, 1024), "c": (1024, 4)}
    model = parse(MODEL, **{x: rng.standard_normal(n, np.float32) / 32 for x, n in shapes.items()})
    x = rng.standard_normal((40_000, 4), np.float32)
    (y,) = load(model, onnxruntime).run(None, {"x": x})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    pq.write_table(pa.table({"id": range(len(x)), "x": list(x)}), tmp_path / "in.parquet")
    return y


def busy_worker(job):
    for process in job.children(recursive=True):
        with suppress(psutil.Error):
            if "".join(process.cmdline()).startswith("ray::_predict"):
                return process
    return None


def test_a_killed_worker_loses_and_repeats_no_row(tmp_path, expected, environment):
    line = "-m onnxjit batch m.onnx in.parquet --out out --workers 2 --batch-size 500"
    job = psutil.Popen([sys.executable, *line.split()], cwd=tmp_path, env=environment)
    try:
        deadline = time.monotonic() + 180
        while not (any(tmp_path.glob("out/*.partial")) and (victim := busy_worker(job))):
            assert job.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        job.suspend()  # so that it cannot finish meanwhile
        victim.kill()
        assert not any(tmp_path.glob("out/*.parquet"))
        for name in ("m.onnx", "weights"):  # the next worker has to do without
            (tmp_path / name).unlink()
        family = job.children(recursive=True)
        assert_on_loopback(job)
        job.resume()
        assert job.wait(180) == 0
    finally:
        with suppress(psutil.NoSuchProcess):
            job.kill()
    assert_written(tmp_path / "out", expected)
    for process in psutil.wait_procs(family, timeout=10)[1]:
        assert process.status() == psutil.STATUS_ZOMBIE, process.cmdline()


def test_ray_data_ray_serve_and_a_job_by_address(tmp_path, expected, environment):
    """They share one Ray, which is slow to start. It has a process of its own."""
    np.save(tmp_path / "expected.npy", expected[:1000])
    pq.write_table(pq.read_table(tmp_path / "in.parquet")[:1000], tmp_path / "in.parquet")
    subprocess.run(
        [sys.executable, "-m", "tests.clusters"],
        cwd=tmp_path,
        env=environment,
        check=True,
        timeout=300,
    )
