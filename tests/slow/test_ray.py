"""Starts Ray, on loopback."""

import ipaddress
import os
import sys
import tempfile
import time
from contextlib import suppress

import numpy as np
import onnx
import onnxruntime
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.models import load, parse

pytestmark = pytest.mark.slow

MODEL = """m (float[n, 4] x) => (float[n, 4] y) {
    wide = MatMul(x, a)  bent = Tanh(wide)  mixed = MatMul(bent, b)  again = Tanh(mixed)
    y = MatMul(again, c)
}"""


@pytest.fixture
def environment():
    with tempfile.TemporaryDirectory() as folder:  # short, since Ray puts sockets in it
        yield os.environ | {
            "HOME": folder,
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


def assert_written(folder, expected):
    assert [path.name for path in folder.iterdir()] == ["part-000000.parquet"]
    result = pq.read_table(folder)
    assert result["id"].to_pylist() == list(range(len(expected)))
    np.testing.assert_allclose(result["y"].to_pylist(), expected, atol=1e-5)


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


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
        family, hosts = job.children(recursive=True), set()
        for process in (job, *family):
            with suppress(psutil.NoSuchProcess):
                assert not any(word.endswith("dashboard.py") for word in process.cmdline())
                hosts |= {x.ip for c in process.net_connections() for x in (c.laddr, c.raddr) if x}
        assert hosts and all(map(is_loopback, hosts)), hosts
        job.resume()
        assert job.wait(180) == 0
    finally:
        with suppress(psutil.NoSuchProcess):
            job.kill()
    assert_written(tmp_path / "out", expected)
    for process in psutil.wait_procs(family, timeout=10)[1]:
        assert process.status() == psutil.STATUS_ZOMBIE, process.cmdline()
