"""The interface, through a provider that a third party has registered."""

import logging
import pickle
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

import onnxjit
from onnxjit.cli import app
from onnxjit.providers import Provider, Unavailable, choice
from tests.functions import assert_close
from tests.models import compilations, image_of, load, parse

CPU = "CPUExecutionProvider"
DIAMOND = parse(
    """g (float[n, 4] x) => (float[n, 4] y) {
        a = MatMul(x, w)  b = Relu(a)  c = Sin(b)  d = Add(b, c)  y = Tanh(d)
    }""",
    w=np.arange(16, dtype=np.float32).reshape(4, 4) / 16,
)
FEED = {"x": np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)}
PARTS = []


class Oracle(Provider):
    """It takes the operators that its option lists, and has onnxruntime run them."""

    def __init__(self, options):
        super().__init__(options)
        if "absent" in options:
            raise Unavailable("no card is plugged in")

    def claims(self, part):
        return part.nodes[0].op_type in self.options.get("takes", "Relu").split()

    def compile(self, part):
        if self.options.get("fails") == "compile":
            raise RuntimeError("out of order")
        PARTS.append([node.op_type for node in part.nodes])
        session, names = load(part.model(), onnxruntime), [x.name for x in part.inputs]
        if self.options.get("fails") == "run":
            return lambda *inputs: [np.zeros(3)]
        return lambda *inputs: session.run(None, dict(zip(names, inputs)))


class Doubler(Provider):
    operators = (("example", "Double"),)

    def compile(self, part):
        return lambda x: [x * 2]


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    (folder := tmp_path / "plugin-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(
        f"[onnxjit.providers]\nFirst = {__name__}:Oracle\nSecond = {__name__}:Oracle\n"
        f"Doubler = {__name__}:Doubler\nBroken = no_such_module:Provider\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    choice._registered.cache_clear()
    PARTS.clear()
    yield
    choice._registered.cache_clear()


@pytest.fixture
def path(tmp_path):
    onnx.save(DIAMOND, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def start(model, *providers):
    return onnxjit.InferenceSession(model.SerializeToString(), providers=providers)


def check(session, model=DIAMOND, feed=FEED):
    for got, want in zip(session.run(None, feed), load(model, onnxruntime).run(None, feed)):
        assert_close(got, want, 2e-5)


@pytest.mark.parametrize(
    ("first", "second", "parts"),
    [
        ("MatMul Relu Sin Add Tanh", "Relu", [["MatMul", "Relu", "Sin", "Add", "Tanh"]]),
        ("MatMul Relu Add Tanh", "", [["MatMul", "Relu"], ["Add", "Tanh"]]),
        ("Relu", "MatMul Relu Sin Add", [["MatMul"], ["Relu"], ["Sin", "Add"]]),
        ("", "", []),
    ],
)
def test_nodes_go_to_the_first_provider_that_claims_them(first, second, parts, rng):
    session = start(DIAMOND, ("First", {"takes": first}), ("Second", {"takes": second}))
    for rows in 3, 1, 0, 7:
        check(session, feed={"x": rng.normal(size=(rows, 4)).astype(np.float32)})
    assert (PARTS, compilations(session)) == (parts, 1)
    assert len(image_of(session).host_calls) == len(parts)
    assert session.get_providers() == ["First", "Second", CPU]
    assert session.get_provider_options()["First"] == {"takes": first}


def test_the_whole_list_and_its_first_are_the_default(path):
    onnxjit.InferenceSession(path)
    available = onnxjit.get_available_providers()
    assert available[0] == CPU and "First" in available
    for providers in available, available[:1], ["AzureExecutionProvider", CPU]:
        with warnings.catch_warnings(action="error"):
            session = onnxjit.InferenceSession(path, providers=providers)
        assert session.get_providers() == providers
        assert compilations(session) == 0 and not image_of(session).host_calls


def test_the_cache_neither_serves_nor_keeps_a_split_model(path):
    for providers in ["First"], None, ["First"], None:
        session = onnxjit.InferenceSession(path, providers=providers)
        assert len(image_of(session).host_calls) == len(providers or ())
        assert session._engine.is_stored == (providers is None)


@pytest.mark.parametrize(
    ("provider", "reason"),
    [
        ("DnnlExecutionProvider", "the installed ones are CPU"),
        ("Broken", "no_such_module"),
        (("First", {"absent": 1}), "no card"),
    ],
)
def test_an_unavailable_provider_warns_and_leaves_the_cpu(provider, reason):
    with pytest.warns(UserWarning, match=f"not available.*{reason}"):
        session = start(DIAMOND, provider)
    assert session.get_providers() == [CPU]
    check(session)


def test_a_part_that_does_not_compile_runs_on_the_cpu(caplog):
    session = start(DIAMOND, ("First", {"takes": "MatMul Relu", "fails": "compile"}))
    assert "out of order" in caplog.text and not image_of(session).host_calls
    check(session)


def test_a_wrong_result_is_the_providers_failure():
    with pytest.raises(onnxjit.EPFail, match=r"on First: 'b' came back as float64\[3\]"):
        start(DIAMOND, ("First", {"fails": "run"})).run(None, FEED)


def test_shapes_that_were_guessed_wrongly_are_found_out():
    model = parse(
        """g (float[n] x, float[m] z) => (float[?] y, int64[1] s) {
            a = Add(x, z)  s = Shape(x)  y = Concat<axis = 0>(a, x)
        }"""
    )
    session = start(model, ("First", {"takes": "Add Shape"}))
    for n, m in (3, 3), (1, 3), (3, 1):
        check(session, model, {"x": np.ones(n, np.float32), "z": np.ones(m, np.float32)})


def test_inner_values_and_fed_weights_still_work():
    model = onnx.ModelProto.FromString(DIAMOND.SerializeToString())
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [4, 4]))
    session = start(model, ("First", {"takes": "MatMul Relu"}))
    assert_close(session.run(["a"], FEED)[0], load(model).run(["a"], FEED)[0], 0)
    check(session, model, FEED | {"w": np.eye(4, dtype=np.float32)})
    check(session, model)
    assert image_of(session).host_calls


def test_a_provider_may_add_operators_even_after_the_cpu():
    text = "g (float[n] x) => (float[n] y) { a = Neg(x)  y = example.Double(a) }"
    model = parse(text, domains={"example": 1})
    for providers in ["Doubler"], [CPU, ("Doubler", {"on": 1})]:
        assert start(model, *providers).run(None, {"x": [1, 2]})[0].tolist() == [-2, -4]
    with pytest.raises(onnxjit.InvalidGraph, match="no such operator"):
        start(model)


def test_providers_can_be_set_later_or_in_the_options(path):
    options = onnxjit.SessionOptions()
    options.add_provider("First", {})
    session = onnxjit.InferenceSession(path, options)
    assert session.get_providers() == ["First", CPU]
    for providers, calls in ([CPU], 0), (["Second", CPU], 1):
        session.set_providers(providers)
        assert (session.get_providers(), len(image_of(session).host_calls)) == (providers, calls)
        check(session)
    copy = pickle.loads(pickle.dumps(session))
    check(copy)
    assert image_of(copy).host_calls


def test_the_log_and_inspect_show_the_placement(path, caplog):
    with caplog.at_level(logging.INFO, "onnxjit"):
        start(DIAMOND, ("First", {"takes": "MatMul Relu"}))
    assert "placed on First: 1 MatMul, 1 Relu" in caplog.text
    assert f"placed on {CPU}: 1 Sin, 1 Add, 1 Tanh" in caplog.text
    result = CliRunner().invoke(app, ["inspect", str(path), "-e", "Nnapi", "-e", "First,takes=Sin"])
    lines = [line.split() for line in result.output.splitlines()]
    assert ["First", "1", "Sin"] in lines and "'Nnapi' is not available" in result.output
