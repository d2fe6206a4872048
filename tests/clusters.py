"""Checks on a running Ray. As a script, it starts one and uses it in every way."""

import ipaddress
import json
import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import ray

from onnxjit.ray import PortableModel, Predictor, connected


def assert_written(folder, expected):
    assert [path.name for path in folder.iterdir()] == ["part-000000.parquet"]
    result = pq.read_table(folder)
    assert result["id"].to_pylist() == list(range(len(expected)))
    np.testing.assert_allclose(result["y"].to_pylist(), expected, atol=1e-5)


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def assert_on_loopback(driver):
    hosts = set()
    for process in (driver, *driver.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            assert not any(word.endswith("dashboard.py") for word in process.cmdline())
            hosts |= {x.ip for c in process.net_connections() for x in (c.laddr, c.raddr) if x}
    assert hosts and all(map(is_loopback, hosts)), hosts


def check_ray_data(model, expected):
    class Reporting(Predictor):
        def __call__(self, batch):
            threads = self.session.get_session_options().intra_op_num_threads
            return super().__call__(batch) | {"threads": np.full(len(batch["id"]), threads)}

    x = np.array(pq.read_table("in.parquet")["x"].to_pylist(), np.float32)
    rows = (
        ray.data.from_numpy(x)
        .map_batches(lambda batch: {"x": batch["data"], "id": np.arange(len(x))}, batch_size=None)
        .materialize()
    )
    pool = {"compute": ray.data.ActorPoolStrategy(size=1), "fn_constructor_args": [model]}
    (plain,) = rows.map_batches(Reporting, batch_size=300, num_cpus=3, **pool).iter_batches(
        batch_size=1000
    )
    assert set(plain["threads"]) == {3}
    np.testing.assert_allclose(plain["y"], expected[plain["id"]], atol=1e-5)
    arrow = rows.map_batches(Predictor, batch_size=300, batch_format="pyarrow", **pool).take_all()
    np.testing.assert_allclose([row["y"] for row in arrow], expected, atol=1e-5)


def check_ray_serve(model, expected):
    from ray import serve

    from onnxjit.ray.serve import application

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    serve.run(application(model, "m", token="secret"))
    x = pq.read_table("in.parquet")["x"][:5].to_pylist()
    body = json.dumps({"inputs": [{"name": "x", "datatype": "FP32", "shape": [5, 4], "data": x}]})

    def post(body, token):
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as client:
            client.request("POST", "/v2/models/m/infer", body, {"Authorization": f"Bearer {token}"})
            answer = client.getresponse()
            return answer.status, json.load(answer)

    status, answer = post(body, "secret")
    assert status == 200, answer
    np.testing.assert_allclose(answer["outputs"][0]["data"], expected[:5].ravel(), atol=1e-5)
    assert post(body, "wrong")[0] == 401
    assert post(body.replace("FP32", "FP64"), "secret")[0] == 400
    assert_on_loopback(psutil.Process())
    serve.shutdown()


def check_a_job_by_address(expected):
    address = ray.get_runtime_context().gcs_address
    line = f"-m onnxjit batch m.onnx in.parquet --out out --batch-size 400 --address {address}"
    unguarded = {
        name: x for name, x in os.environ.items() if name != "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    }
    subprocess.run([sys.executable, *line.split(), "--threads", "3"], env=unguarded, check=True)
    assert_written(Path("out"), expected)


if __name__ == "__main__":
    with connected(num_cpus=3):
        portable, answers = PortableModel("m.onnx"), np.load("expected.npy")
        check_a_job_by_address(answers)
        check_ray_data(portable, answers)
        check_ray_serve(portable, answers)
