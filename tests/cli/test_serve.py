import socket
import sys

import onnx
import pytest

from tests.models import parse
from tests.processes import run_script

PLAIN = "g (float[2] x) => (float[2] y) { y = Neg(x) }"


@pytest.mark.parametrize(
    ("graph", "options", "reason"),
    [
        (PLAIN, "--name a/b", "one part of a path"),
        (PLAIN, "--token ''", "the token is empty"),
        ("g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }", "", "input 'x' is a seq"),
        ("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }", "", "no output"),
    ],
)
def test_what_cannot_be_served_is_explained(command, graph, options, reason):
    onnx.save(parse(graph), "m.onnx")
    assert reason in command(f"serve m.onnx --port 0 {options}", status=1)


def test_a_port_in_use_is_named(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in command(f"serve m.onnx --port {port}", status=1)


def test_the_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install 'onnxjit[serve]'" in command("serve m.onnx", status=1)


def test_other_commands_do_without_the_extra():
    script = "import sys, onnxjit.cli; print(*sys.modules)"
    loaded = set(run_script(script).stdout.split())
    assert "click" in loaded and not loaded & {"starlette", "uvicorn", "prometheus_client"}
