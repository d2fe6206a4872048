"""Whole models, exported for each target, against onnxruntime wherever they can be run."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from onnxjit.export import export_model
from onnxjit.export.emulation import Refusal, Runner
from onnxjit.export.targets import PLATFORMS
from onnxjit.native.objects import undefined_symbols
from tests.exports import HOST, dense, library_of
from tests.functions import assert_close, noise
from tests.models import load, one_node, parse

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples/exported"
EMULATED = ["aarch64-linux-gnu", "powerpc64le-linux-gnu"]
MIXED = """
g (float[n, 3, h, w] x, int64[n] i) => (float[n, 10] y, double[n, 10] d, int64[n] j, float[?, ?] z) {
    c = Conv<pads = [1, 1, 1, 1]>(x, filters)
    p = MaxPool<kernel_shape = [2, 2]>(c)
    m = ReduceMean<keepdims = 0>(p, axes)
    l = MatMul(m, weights)
    y = Softmax(l)
    e = Cast<to = 11>(l)
    f = Erf(l) r = Round(l) o = Floor(l) s = Sin(l) a = Cos(e) b = Abs(e) t = Pow(b, a)
    u = Mod<fmod = 1>(t, b) h16 = Cast<to = 10>(r) g = Cast<to = 1>(h16)
    sum = Sum(f, g, o, s) wide = Cast<to = 11>(sum) d = Add(wide, u)
    q = Div(i, large) k = Mod(i, large) j = Mul(q, k)
    bytes, scale, zero = DynamicQuantizeLinear(m)
    whole = MatMulInteger(bytes, small, zero)
    z = Cast<to = 1>(whole)
}"""


def mixed():
    return parse(
        MIXED,
        filters=noise(20, 3, 3, 3),
        axes=np.int64([2, 3]),
        weights=noise(20, 10) / 4,
        large=np.int64(-(7**12)),
        small=(20 * noise(20, 30)).astype(np.int8),
    )


def agree(model, triple, *all_feeds, cpu=None, tolerance=2e-5):
    runner, oracle = Runner(library_of(model, triple, cpu), threads=3), load(model, onnxruntime)
    for feeds in all_feeds:
        for got, want in zip(runner(*feeds.values()), oracle.run(None, feeds), strict=True):
            assert_close(got, want, tolerance)


@pytest.mark.parametrize("triple", PLATFORMS)
def test_every_target_links_against_its_system_alone(tmp_path, triple):
    files = export_model(mixed().SerializeToString(), triple, tmp_path)
    assert b"model_run" in files.shared_library.read_bytes()
    if "linux" in triple or "macos" in triple:
        assert not any(x.startswith("_") for x in undefined_symbols(files.object_file.read_bytes()))


@pytest.mark.parametrize(
    ("triple", "cpu"),
    [
        (HOST, "native"),
        ("aarch64-linux-gnu", None),
        ("aarch64-linux-android", "cortex-a76"),
        ("x86_64-linux-android", None),
        ("powerpc64le-linux-gnu", "pwr8"),
        ("powerpc64le-linux-gnu", "pwr9"),
        ("wasm32", None),
        ("x86_64-windows", None),
    ],
)
def test_a_mixed_model(triple, cpu):
    if "windows" in triple and not shutil.which("wine"):
        pytest.skip("Wine is not installed")
    feeds = (
        {"x": noise(n, 3, side, side + 1), "i": (noise(n) * 1e17).astype(np.int64)}
        for n, side in ((1, 2), (5, 40))
    )
    agree(mixed(), triple, *feeds, cpu=cpu, tolerance=1e-4)


@pytest.mark.parametrize("triple", EMULATED)
def test_gemm_of_every_small_size_with_every_transposition(triple):
    """Each pair of lengths from 1 to 16 meets as rows and columns, and every depth occurs."""
    text = """g (float[m, k] a, float[k, n] b, float[n] c, float[k, m] p, float[n, k] q)
        => (float[m, n] w, float[m, n] x, float[m, n] y, float[m, n] z) {
        w = Gemm(a, b, c)
        x = Gemm<transA = 1, alpha = 0.5>(p, b, c)
        y = Gemm<transB = 1, beta = -2.0>(a, q, c)
        z = Gemm<transA = 1, transB = 1, alpha = 3.0, beta = 0.0>(p, q, c)
    }"""
    sizes = [(m, (m * 5 + n) % 16 + 1, n) for m in range(1, 17) for n in range(1, 17)]
    feeds = (
        {"a": noise(m, k), "b": noise(k, n), "c": noise(n), "p": noise(k, m), "q": noise(n, k)}
        for m, k, n in [*sizes, (33, 65, 47), (130, 300, 70)]
    )
    agree(parse(text), triple, *feeds)


@pytest.mark.parametrize("triple", EMULATED)
@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("space", [(7, 19), (4, 5, 6)])
def test_pooling(triple, op_type, space):
    window = {"kernel_shape": [3] * len(space), "strides": [2] * len(space)}
    model, feeds = one_node(op_type, [noise(2, 5, *space)], pads=[1] * 2 * len(space), **window)
    agree(model, triple, feeds, {"x0": noise(1, 18, *space[::-1])})


@pytest.mark.parametrize("triple", [*EMULATED, "wasm32"])
def test_activations_treat_nan_and_infinity_as_this_machine_does(triple):
    names = "Relu LeakyRelu Elu Selu Sigmoid HardSigmoid HardSwish Tanh Softplus Gelu Erf Exp Log Sqrt Sign Round"
    outputs = ", ".join(f"float[n] y{name}" for name in names.split())
    nodes = " ".join(f"y{name} = {name}(x)" for name in names.split())
    model = parse(f"g (float[n] x) => ({outputs}) {{ {nodes} }}")
    runner, here = Runner(library_of(model, triple)), load(model)
    for length in 1, 2, 3, 4, 5, 7, 17:
        x = np.resize(np.float32([np.nan, -np.inf, 2.5, np.inf, -0.0, -3]), length)
        for got, want in zip(runner(x), here.run(None, {"x": x}), strict=True):
            assert_close(got, want)


@pytest.mark.parametrize(
    ("triple", "cpu", "emulated", "lacking"),
    [
        ("x86_64-linux-gnu", "x86-64-v2", "Conroe", "sse4.1"),
        ("x86_64-linux-gnu", "x86-64-v3", "Nehalem", "fma"),
        ("x86_64-linux-gnu", "x86-64-v4", "Haswell", "avx512f"),
        ("aarch64-linux-gnu", "neoverse-n1", "cortex-a53", "dotprod"),
        ("powerpc64le-linux-gnu", "pwr9", "power8", "power9-vector"),
    ],
)
def test_an_older_processor_gets_an_error(triple, cpu, emulated, lacking):
    with pytest.raises(Refusal, match=f"UNSUPPORTED_PROCESSOR: this processor lacks {lacking}:"):
        Runner(library_of(dense(), triple, cpu), emulated_cpu=emulated)(noise(2, 3))


@pytest.mark.parametrize("language", ["c", "java", "node"])
def test_the_examples(tmp_path, language):
    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    target, cpu = ("wasm32", None) if language == "node" else (HOST, "native")
    export_model(dense().SerializeToString(), target, tmp_path, cpu=cpu)
    linked = "model.o", "-I.", "-pthread", "-lm"
    if language == "c":
        call("cc", "-Wall", "-Werror", EXAMPLES / "predict.c", *linked, "-o", "predict")
        command = "./predict", "model.weights"
    elif language == "java":
        headers = Path(shutil.which("javac")).resolve().parents[1] / "include"
        jni = EXAMPLES / "predict_jni.c", f"-I{headers}", f"-I{headers}/linux"
        call("cc", "-shared", "-fPIC", *jni, *linked, "-o", "libpredict.so")
        call("javac", "-d", ".", EXAMPLES / "Predict.java")
        command = "java", "-Djava.library.path=.", "Predict", "model.weights"
    else:
        command = "node", EXAMPLES / "predict.mjs", "."
    printed = np.float32(call(*command, "1", "-2", "3").split())
    assert_close(printed, np.maximum(np.float32([1, -2, 3]) @ noise(3, 5), 0))
