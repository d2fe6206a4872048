"""What sessions do beyond onnxruntime's, or do their own way."""

import copy
import logging
import pickle
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxjit
import onnxjit.graph as g
from onnxjit.api import environment
from tests.functions import assert_close, noise
from tests.models import compilations, kernel_kinds, load, parse

W, X = noise(40, 30), noise(3, 40)
LAYER = parse("g (float[n, 40] x) => (float[1, 30] y) { p = MatMul(x, w)\n y = Relu(p) }", w=W)
CUSTOM = parse(
    "g (float[n, 40] x) => (float[] y) { p = MatMul(x, w)\n q = my.Op<k = 2.0>(p)\n y = Neg(q) }",
    domains={"my": 1},
    w=W,
)


def leaky(x, *, k):
    return g.maximum(x, k * x)


def leaky_arrays(x, k):
    return np.maximum(x, k * x)


def custom(method, *arguments, source=None, **keywords):
    options = onnxjit.SessionOptions()
    getattr(options, method)("Op", *arguments, domain="my", **keywords)
    return onnxjit.InferenceSession(source or CUSTOM.SerializeToString(), options)


class Reloading(onnxjit.InferenceSession):
    def __getstate__(self):
        return {"path": self._model_path}

    def __setstate__(self, state):
        self.__init__(state["path"])


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXJIT_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(LAYER, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("kind", [onnxjit.InferenceSession, Reloading])
def test_sessions_pickle(kind, path):
    twin = pickle.loads(pickle.dumps(kind(path)))
    assert type(twin) is kind and twin.get_inputs()[0].shape == ["n", 40]
    assert_close(twin.run(["y"], {"x": X})[0], np.maximum(X @ W, 0), 1e-5)


def test_options_pickle_and_copies_are_their_own():
    options, run = onnxjit.SessionOptions(intra_op_num_threads=3), onnxjit.RunOptions(logid="tag")
    options.add_session_config_entry("a", "b")
    twin = pickle.loads(pickle.dumps(options))
    assert (twin.intra_op_num_threads, twin.get_session_config_entry("a")) == (3, "b")
    other, run.terminate = copy.copy(run), True
    assert other.logid == "tag" and load(LAYER).run(None, {"x": X}, other)
    assert pickle.loads(pickle.dumps(run)).terminate


def test_any_value_can_be_fetched_between_ordinary_runs(path):
    for session in onnxjit.InferenceSession(path), onnxjit.InferenceSession(path):
        for names in ["p"], None, ["y", "p"], ["p"], ["y"]:
            wanted = {"p": X @ W, "y": np.maximum(X @ W, 0)}
            for name, got in zip(names or ["y"], session.run(names, {"x": X}), strict=True):
                assert_close(got, wanted[name], 1e-5)


def test_only_the_path_to_the_fetches_need_run():
    session = load(
        parse("g (float[n] x, int64 i) => (float a, float[n] b) { a = Gather(x, i)\n b = Neg(x) }")
    )
    feeds = {"x": noise(2), "i": np.array(5)}
    with pytest.raises(onnxjit.InvalidArgument, match="out of range"):
        session.run(["b"], feeds)
    [b] = session.run(["b"], feeds, onnxjit.RunOptions(only_execute_path_to_fetches=True))
    np.testing.assert_array_equal(b, -feeds["x"])


@pytest.mark.parametrize(
    ("method", "function"), [("register_operator", leaky), ("register_callback", leaky_arrays)]
)
def test_custom_operators(method, function):
    session = custom(method, function)
    for twin, x in (session, X), (session, X[:1]), (pickle.loads(pickle.dumps(session)), X):
        assert_close(twin.run(None, {"x": x})[0], -leaky_arrays(x @ W, 2), 1e-5)
    assert compilations(session) == 1
    assert len(kernel_kinds(session)) == (1 if function is leaky else 2)
    with pytest.raises(onnxjit.InvalidGraph, match="no such operator"):
        load(CUSTOM)


def test_a_callback_declares_its_results_and_is_held_to_them():
    session = custom(
        "register_callback",
        lambda x, k: np.argwhere(x > k),
        results=lambda x, k: [(np.int64, [None, 2])],
    )
    np.testing.assert_array_equal(session.run(["q"], {"x": X})[0], np.argwhere(X @ W > 2))
    for function, message in (
        (lambda x, k: x[:1], r"shape \[1, 30\], not \[3, 30\]"),
        (lambda x, k: x[0], "rank 1"),
        (lambda x, k: 1 // 0, "Op node .* by zero"),
    ):
        with pytest.raises(onnxjit.InvalidArgument, match=message):
            custom("register_callback", function).run(None, {"x": X})


def test_what_the_caller_supplies_is_never_served_from_the_cache(path):
    for factor in 1, 2:
        options, weights = onnxjit.SessionOptions(), W * factor
        options.add_initializer("w", onnxjit.OrtValue.ortvalue_from_numpy(weights))
        session = onnxjit.InferenceSession(path, options)
        weights[:] = 0
        assert_close(session.run(["p"], {"x": X})[0], X @ W * factor, 1e-5)
    onnx.save(CUSTOM, path)
    for factor in 1, 2:
        session = custom("register_operator", lambda x, *, k, n=factor: x * n, source=path)
        assert_close(session.run(None, {"x": X})[0], -X @ W * factor, 1e-5)


def test_terminate_stops_an_endless_run():
    session = load(
        parse("""g (float x) => (float y) {
            y = Loop("", yes, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
                d = Identity(c)
                w = Sin(v)
            }>
        }""", yes=np.array(True))
    )  # fmt: skip
    run = onnxjit.RunOptions()
    threading.Timer(0.05, setattr, (run, "terminate", True)).start()
    with pytest.raises(onnxjit.Fail, match="terminate"):
        session.run(None, {"x": np.array(1, np.float32)}, run)


def test_a_wrong_declared_shape_is_logged_once_at_the_chosen_severity(caplog):
    caplog.set_level(logging.ERROR, "onnxjit")
    caplog.handler.setLevel(logging.NOTSET)
    load(LAYER, log_severity_level=-1).run(None, {"x": X})
    session = load(LAYER)
    for x in X[:1], X, X:
        session.run(None, {"x": x}, onnxjit.RunOptions(log_severity_level=2, logid="tag"))
    assert caplog.messages == ["[tag] output 'y' has shape [3, 30], but the model declares [1, 30]"]


def test_the_global_pool_sets_the_thread_count(monkeypatch):
    monkeypatch.setattr(environment, "_global_threads", None)
    onnxjit.set_global_thread_pool_sizes(3, 1)
    assert load(LAYER, use_per_session_threads=False)._engine._threads == 3
    assert load(LAYER, intra_op_num_threads=2)._engine._threads == 2
    with pytest.raises(onnxjit.Fail, match="already"):
        onnxjit.set_global_thread_pool_sizes(2, 1)


@pytest.mark.parametrize("data_file", [None, "weights.bin"])
def test_the_optimized_model_is_plainer_and_stands_alone(tmp_path, data_file):
    model = parse(
        """g (float[n, 8, 5, 5] x) => (float[n, 6, 3, 3] y) {
            unused = Neg(x)
            two = Constant<value = float {2}>()
            turned = Transpose<perm = [1, 0, 2, 3]>(w)
            doubled = Mul(turned, two)
            c = Conv(x, doubled)
            b = BatchNormalization(c, scale, shift, mean, variance)
            y = Mul(b, two)
        }""",
        w=noise(8, 6, 3, 3),
        variance=noise(6) ** 2 + 1,
        **{name: noise(6, seed=n) for n, name in enumerate(["scale", "shift", "mean"])},
    )
    source, target = tmp_path / "model.onnx", tmp_path / "elsewhere" / "optimized.onnx"
    target.parent.mkdir()
    onnx.save(model, source, save_as_external_data=True, location="data")
    options, feeds = (
        onnxjit.SessionOptions(optimized_model_filepath=target),
        {"x": noise(2, 8, 5, 5)},
    )
    options.add_free_dimension_override_by_name("n", 2)
    if data_file:
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, data_file)
    [wanted] = onnxjit.InferenceSession(source, options).run(None, feeds)
    onnx.checker.check_model(target, full_check=True)
    assert [node.op_type for node in onnx.load(target).graph.node] == ["Conv", "Mul"]
    assert {file.name for file in target.parent.iterdir()} == {
        target.name,
        data_file or target.name,
    }
    theirs = onnxruntime.InferenceSession(target)
    assert theirs.get_inputs()[0].shape == [2, 8, 5, 5]
    assert_close(theirs.run(None, feeds)[0], wanted, 1e-5)
