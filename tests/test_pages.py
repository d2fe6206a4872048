"""Runs the Python examples in the README and the docs, each page in a process of its own."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.functions import assert_close, noise
from tests.models import parse
from tests.servers import serving

ROOT = Path(__file__).parents[1]
X, WEIGHT = noise(12, 2), noise(2, 3)
HEAD = """g (float[n, 2] input) => (float[n, 3] scores) {
    product = MatMul(input, "head.weight")  scores = Add(product, "head.bias")
}"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs code beside `model.onnx`, with NumPy and the rows `x` at hand."""
    monkeypatch.chdir(tmp_path)
    weights = {"head.weight": WEIGHT, "head.bias": np.zeros(3, np.float32)}
    onnx.save(parse(HEAD, **weights), "model.onnx")
    np.save("x.npy", X)

    def run(*parts, **variables):
        Path("page.py").write_text("\n".join(["import numpy as np; x = np.load('x.npy')", *parts]))
        command = [sys.executable, "page.py"]
        subprocess.run(command, check=True, timeout=400, env=os.environ | variables)

    return run


def page(name):
    return examples(ROOT / "docs" / f"{name}.md")


def test_every_page_with_examples_has_a_test():
    assert all(f"test_{x.stem}" in globals() for x in ROOT.glob("docs/*.md") if examples(x))


def test_readme(run):
    text = "g (int64[n] input_ids, int64[n] attention_mask) => (y) { y = Mul(input_ids, attention_mask) }"
    onnx.save(parse(text), "model.onnx")
    given = "ids, mask = np.array([5, 6]), np.array([1, 0])"
    run(given, *examples(ROOT / "README.md"), "assert outputs[0].tolist() == [5, 0]")


def test_api(run):
    text = (
        "g (float[n] x) => (y) { t = com.example.Leaky(x) y = com.example.Above<limit = -0.5>(t) }"
    )
    onnx.save(parse(text, domains={"com.example": 1}), "model.onnx")
    used = "onnxjit.InferenceSession('model.onnx', options).run(None, {'x': [-9, -1, 2]})[0]"
    run("import onnxjit", *page("api"), f"assert {used}.tolist() == [[1], [2]]")


def test_extending(run):
    """Its operator, its rewrite and its kernel all take part in one model."""
    text = """g (float[n, 2] x) => (y) {
        s = HardSigmoid(x)  t = Transpose(s)  u = Transpose(t)  y = com.example.Unit(u)
    }"""
    onnx.save(parse(text, domains={"com.example": 1}), "model.onnx")
    run(
        *page("extending"),
        "import onnxjit; session = onnxjit.InferenceSession('model.onnx')",
        "np.save('y.npy', session.run(None, {'x': x})[0])",
        "[program] = session._engine.programs.values()",
        "assert [site.kind for site in program.image.launches.values()] == ['unit']",
        ONNXJIT_CACHE_MB="0",
    )
    squashed = np.clip(0.2 * X + 0.5, 0, 1)
    assert_close(np.load("y.npy"), squashed / squashed.sum(1, keepdims=True))


def test_providers(run):
    text = """g (float[n, 2] features) => (float[n, 1] scores) {
        scores = com.microsoft.extensions.AzureTritonInvoker<model_name = "ranker">("", features)
    }"""
    onnx.save(parse(text, domains={"com.microsoft.extensions": 1}), "mixed.onnx")
    first, remote, own = page("providers")
    chosen = "assert session.get_providers()[0] == '{}ExecutionProvider'".format
    parts = first, chosen("OpenVINO"), remote, chosen("Azure"), own, "Accelerator({})"
    run("import onnx, onnxjit", *parts, RANKER_TOKEN="secret")


def test_training(run):
    given = "images, labels = x, np.arange(12) % 3; batches = [(images, labels)] * 3"
    for example in page("training"):
        run(given, example)
        tuned = {x.name: x for x in onnx.load("tuned.onnx").graph.initializer}
        assert (onnx.numpy_helper.to_array(tuned["head.weight"]) != WEIGHT).all()


@pytest.mark.slow
def test_export(run):
    run(*page("export"))
    assert Path("build/libmodel.so").read_bytes().startswith(b"\x7fELF")


@pytest.mark.slow
def test_replacing(run):
    run(*page("replacing"), "import onnxruntime; assert onnxruntime.__onnxjit__")


@pytest.mark.slow
def test_serving(run, tmp_path):
    model = parse("g (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }")
    with serving(model, tmp_path, "--name", "digits") as server:
        [example] = page("serving")
        run(example.replace("localhost:8000", server.address), "assert (y == -x).all()")


@pytest.mark.slow
def test_ray(run):
    """The last example, which keeps Ray on loopback, goes round the others."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    Path("rows").mkdir()
    pq.write_table(pa.table({"id": range(12), "age": X[:, 0], "income": X[:, 1]}), "rows/0.parquet")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    data, served, outer = page("ray")
    start = f"from ray import serve; serve.start(http_options={{'port': {port}}})"
    inner = "\n".join([data, start, served, "serve.shutdown()"])
    code = outer.replace("connected():", "connected(num_cpus=20):").replace(
        "...", f"exec({inner!r})"
    )
    with tempfile.TemporaryDirectory() as folder:  # short, since Ray puts sockets in it
        run(code, HOME=folder, RAY_TMPDIR=folder)
    scores = pq.read_table("results").sort_by("id")["scores"].to_pylist()
    assert_close(np.float32(scores), X @ WEIGHT)
