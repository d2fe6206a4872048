import json

import numpy as np
import onnx
import pytest

from tests.models import parse


@pytest.fixture(autouse=True)
def model(command):
    text = "g (float[n, 3] x, int64[n, m] ids) => (y, z) { y = Exp(x)  z = Neg(ids) }"
    onnx.save(parse(text), "m.onnx")


def test_a_count_of_runs_beside_onnxruntime(command):
    report = json.loads(
        command("bench m.onnx -r 11 -c 2 -x 1 --shape x=4,3 --dim m=5 --against onnxruntime --json")
    )
    assert report["inputs"] == {"x": [4, 3], "ids": [4, 5]}
    ours, theirs = report["runtimes"].values()
    assert ours["runs"] == theirs["runs"] == 11
    assert ours["error"] < 1e-6
    assert theirs["error"] is None
    latencies = [value for name, value in ours["latency_ms"].items() if name != "mean"]
    assert latencies == sorted(latencies)


def test_a_duration_on_given_inputs(command):
    np.savez("feeds.npz", x=np.ones((2, 3), "f"))
    output = command("bench m.onnx --seconds 0.01 --data feeds.npz")
    assert all(row in output for row in ("Latency, p99", "Processors busy", "Peak memory"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dim batch=2", "no input has a length named 'batch'"),
        ("--dim n=-1", "--dim takes NAME=N"),
        ("--shape q=1", "no input is named 'q'"),
        ("--shape x=2,4", "input 'x' has shape [2, 4]"),
        ("--data m.onnx", "cannot read m.onnx as a .npz file"),
        ("--data .", "holds no input_N.pb"),
        ("--level 7", "--level is one of"),
        ("-C 'onnxjit.precision|half'", "onnxjit.precision is 'full' or 'reduced'"),
    ],
)
def test_mistakes_get_a_message(command, options, message):
    assert message in command(f"bench m.onnx {options}", 1)
