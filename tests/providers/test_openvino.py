import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import onnxjit
from onnxjit.providers import openvino
from tests.functions import assert_close
from tests.models import compilations, image_of, load, one_node, parse

NAME, CPU = "OpenVINOExecutionProvider", "CPUExecutionProvider"
RANDOM = np.random.default_rng(0)
MIXED = parse(
    """g (float[n, 3, 6, 6] x) => (float[n, 4, 16] y) {
        a = Conv(x, w)  b = Relu(a)  c = Det(b)
        axes = Constant<value_ints = [2, 3]>()  d = Unsqueeze(c, axes)  e = Add(b, d)
        lead = Shape<end = 2>(e)  rest = Constant<value_ints = [-1]>()
        shape = Concat<axis = 0>(lead, rest)  f = Reshape(e, shape)  y = Softmax(f)
    }""",
    w=RANDOM.normal(0, 0.1, (4, 3, 3, 3)).astype(np.float32),
)


def start(model, **options):
    return onnxjit.InferenceSession(model.SerializeToString(), providers=[(NAME, options)])


def test_it_takes_all_but_the_operator_that_it_lacks(rng):
    session, oracle = start(MIXED), load(MIXED, onnxruntime)
    assert session._engine.builder.placement.rows() == [
        (NAME, "1 Conv, 1 Relu"),
        (NAME, "1 Unsqueeze, 1 Add, 1 Shape, 1 Concat, 1 Reshape, 1 Softmax"),
        (CPU, "2 Constant, 1 Det"),
    ]
    feeds = [{"x": rng.normal(size=(n, 3, 6, 6)).astype(np.float32)} for n in [2, 1, 5, 3] * 5]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), feeds))
    results[0] = pickle.loads(pickle.dumps(session)).run(None, feeds[0])
    for [got], feed in zip(results, feeds):
        assert_close(got, oracle.run(None, feed)[0], 2e-5)
    assert (compilations(session), len(image_of(session).host_calls)) == (1, 2)


@pytest.mark.parametrize(("kind", "x"), [("int64", 2**40 + 1), ("double", 1 + 2**-40)])
def test_types_that_it_would_narrow_stay_exact(kind, x):
    session = start(parse(f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Add(x, x) }}"))
    assert session.run(None, {"x": [x]})[0].tolist() == [2 * x]


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Unique", {"sorted": 0}),
        ("MaxPool", {"kernel_shape": [1, 1], "strides": [2, 2], "ceil_mode": 1}),
    ],
)
def test_what_it_gets_wrong_is_not_claimed(op_type, attributes):
    model, feed = one_node(op_type, [np.float32([[[[2, 1], [1, 3]]]])], opset=22, **attributes)
    assert_close(start(model).run(None, feed)[0], load(model, onnxruntime).run(None, feed)[0], 0)


def test_a_missing_device_or_package_warns(monkeypatch):
    with pytest.warns(UserWarning, match="no device 'ABACUS'"):
        assert start(MIXED, device_type="ABACUS").get_providers() == [CPU]
    openvino._core.cache_clear()
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert NAME not in onnxjit.get_available_providers()
    with pytest.warns(UserWarning, match=r"pip install 'onnxjit\[openvino\]'"):
        assert start(MIXED).get_providers() == [CPU]


def test_a_wrong_option_is_refused():
    with pytest.raises(ValueError, match="precision is one of"):
        start(MIXED, precision="FP3")


def test_it_is_imported_only_for_work_and_then_without_telemetry():
    script = f"""
import sys, numpy, onnxjit

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.fork"):
        print(event)
        raise OSError(event)

model = sys.stdin.buffer.read()
onnxjit.InferenceSession(model, providers=onnxjit.get_available_providers())
assert "openvino" not in sys.modules
sys.addaudithook(refuse)
session = onnxjit.InferenceSession(model, providers=[{NAME!r}])
session.run(None, dict(x=numpy.ones((1, 3, 6, 6), "f")))
assert "openvino" in sys.modules
assert not any(m for name, m in sys.modules.items() if name.startswith("openvino_telemetry"))
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, input=MIXED.SerializeToString(), capture_output=True)
    assert (done.returncode, done.stdout) == (0, b""), done.stderr.decode()
