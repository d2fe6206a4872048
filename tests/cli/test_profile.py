import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.models import parse

NAME = "</script><!--<img src=x> $data"


def launches(command, text, options="", **weights):
    onnx.save(parse(text, **weights), "m.onnx")
    return json.loads(command(f"profile m.onnx -r 3 -x 1 --json {options}"))["launches"]


@pytest.mark.parametrize(
    ("text", "weights", "operations", "elements"),
    [
        (
            "(float[n, 32] x) => (y) { y = MatMul(x, w) }",
            (32, 64),
            2 * 5 * 32 * 64,
            160 + 2048 + 320,
        ),
        ("(float[n, 64] x) => (y) { s = Add(x, w)  y = Relu(s) }", (64,), 2 * 320, 320 + 64 + 320),
        ("(int32[n] x) => (y) { y = Gather(w, x) }", (1000, 16), 0, None),
        (
            "(float[n, 8, 6, 6] x) => (y) { y = Conv(x, w) }",
            (64, 8, 2, 2),
            2 * 5 * 25 * 64 * 32,
            None,
        ),
    ],
)
def test_arithmetic_and_bytes(command, rng, text, weights, operations, elements):
    found = launches(command, f"g {text}", "--dim n=5", w=rng.standard_normal(weights, "f"))
    assert sum(x["operations"] for x in found) == operations
    assert elements is None or sum(x["bytes"] for x in found) == 4 * elements
    assert operations or found[0]["bytes"] < 1000, "a gather reads only the rows that it takes"


def test_sizes_that_depend_on_values(command):
    np.save("x.npy", np.float32([0, 1, 2, 0, 3]))
    text = "g (float[n] x) => (y) { p = NonZero(x)  y = Neg(p) }"
    assert launches(command, text, "-i x=x.npy")[-1]["shape"] == "[1, 3]"


def test_the_steps_of_a_loop_add_up(command):
    text = """g (float[n] x) => (y) { y = Loop(steps, "", x) <body = b (int64 i, bool c, float[n] v)
        => (bool d, float[n] w) { d = Identity(c)  [inner] w = Exp(v) }> }"""
    found = launches(command, text, "--dim n=10", steps=np.int64(70))
    [inner] = (x for x in found if x["operations"])
    assert (inner["nodes"], inner["calls"], inner["operations"]) == ([["Exp", "inner"]], 70, 700)


@pytest.fixture
def page(command):
    model = parse("g (float[n] x) => (float[n] y) { y = Exp(x) }")
    model.graph.node[0].name = NAME
    onnx.save(model, "m.onnx")
    assert f"Exp {NAME}" in command("profile m.onnx -r 3 -x 1 --html p.html")
    return Path("p.html").absolute()


def test_the_page_stands_alone_and_names_stay_data(page):
    text = page.read_text("utf-8")
    assert not re.search(r"https?:|<img|<!--", text)
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
    assert data["launches"][0]["nodes"] == [["Exp", NAME]]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_the_page(page):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync user-data-dir=browser dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = ["chromium", *(f"--{flag}" for flag in flags.split()), page.as_uri()]
    document = subprocess.run(line, capture_output=True, check=True, timeout=60).stdout.decode()
    assert re.findall(r'<(\w+) [^>]*class="mark"', document) == ["rect", "circle"]
    assert "&lt;/script&gt;&lt;!--&lt;img src=x&gt; $data<small>Exp" in document
