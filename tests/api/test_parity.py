"""The same calls go to both runtimes, and must give the same values or the same exception."""

import importlib
import json
import queue
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxjit
from tests.functions import noise
from tests.models import parse

MODEL = parse(
    """
    g (float[n, 2] x, float[2] w, float[?] u)
        => (float[?, ?] y, float[1] z, float["past + 1", b] v, float[] q) {
        [add] y = Add(x, w)
        z = Relu(u)
        v = Mul(x, c)
        q = Concat<axis = 0>(x, x)
    }
    """,
    w=np.float32([1, 2]),
    c=np.float32([3, 4]),
)
MODEL.graph.input[2].type.tensor_type.shape.dim[0].denotation = "DATA_TIME"
MODEL.doc_string, MODEL.producer_name = "about", "maker"
onnx.helper.set_model_props(MODEL, {"key": "value"})
X, FEEDS = noise(3, 2), {"x": noise(3, 2), "u": noise(1)}
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def options(ort, **values):
    made = ort.SessionOptions()
    for name, value in {"log_severity_level": 4, **values}.items():
        setattr(made, name, value)
    return made


def session(ort, *calls, model=MODEL, **keywords):
    """Each call is the name of a method of the options, and its arguments."""
    made = options(ort, intra_op_num_threads=2)
    for method, *arguments in calls:
        getattr(made, method)(*arguments)
    return ort.InferenceSession(model.SerializeToString(), made, **keywords)


def described(s):
    ports = s.get_inputs() + s.get_outputs() + s.get_overridable_initializers()
    return [(x.name, x.type, x.shape, str(x)) for x in ports]


def public(thing):
    values = {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}
    return {name: repr(x) for name, x in values.items() if not callable(x)}


def value(ort, array):
    return ort.OrtValue.ortvalue_from_numpy(array)


def changed(**fields):
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    for name, number in fields.items():
        setattr(model, name, number)
    return model


def outcome(function, ort):
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return function(ort), {warning.category for warning in caught}
    except Exception as failure:
        return type(failure).__name__


SUCCEEDING = {
    "ports": lambda o: described(session(o)),
    "old initializers": lambda o: described(session(o, model=changed(ir_version=3)))[:2],
    "metadata": lambda o: public(session(o).get_modelmeta()),
    "by name": lambda o: described(session(o, ("add_free_dimension_override_by_name", "n", 3))),
    "by denotation": lambda o: described(
        session(o, ("add_free_dimension_override_by_denotation", "data_time", 1))
    ),
    "session defaults": lambda o: public(o.SessionOptions()),
    "run defaults": lambda o: public(o.RunOptions()),
    "enums": lambda o: [
        {name: int(x) for name, x in getattr(o, kind).__members__.items()}
        for kind in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder", "OrtMemType")
    ],
    "options read back": lambda o: (
        session(o, ("add_session_config_entry", "a", "b"))
        .get_session_options()
        .get_session_config_entry("a")
    ),
    "providers": lambda o: [
        (s.get_providers(), s.get_provider_options(), s._providers, s._model_path, o.get_device())
        for s in [session(o, providers=[("CPUExecutionProvider", {"a": 1})])]
    ],
    "absent provider": lambda o: session(o, providers=["CUDAExecutionProvider"]).get_providers(),
    "every provider": lambda o: session(o, providers=o.get_available_providers()).run([], FEEDS),
    "repeated name": lambda o: session(o).run(["v", "y", "v"], FEEDS),
    "lists": lambda o: session(o).run(None, FEEDS | {"x": [[1, 2]]}),
    "no rows": lambda o: session(o).run(None, FEEDS | {"x": X[:0]}),
    "value as feed": lambda o: session(o).run(None, FEEDS | {"x": value(o, X)}),
    "fed initializer": lambda o: session(o).run(["y"], FEEDS | {"w": noise(2)}),
    "no profile": lambda o: (session(o).end_profiling(), session(o).get_profiling_start_time_ns()),
    "negative threads": lambda o: o.InferenceSession(
        MODEL.SerializeToString(), options(o, intra_op_num_threads=-1)
    ).run(None, FEEDS),
    "with values": lambda o: [
        x.numpy()
        for x in session(o).run_with_ort_values(None, {n: value(o, x) for n, x in FEEDS.items()})
    ],
    "typed value": lambda o: [
        (v.shape(), v.data_type(), v.element_type(), v.tensor_size_in_bytes())
        for v in (
            o.OrtValue.ortvalue_from_shape_and_type([2, 3], np.int16),
            o.OrtValue.ortvalue_from_shape_and_type([], onnx.TensorProto.DOUBLE),
            o.OrtValue.ortvalue_from_numpy_with_onnx_type(np.ones(4, "H"), 16),
        )
    ],
}
FAILING = {
    "no file": lambda o: o.InferenceSession("missing.onnx"),
    "junk": lambda o: o.InferenceSession(b"<html>"),
    "proto": lambda o: o.InferenceSession(MODEL),
    "future": lambda o: session(o, model=changed(ir_version=99)),
    "unknown operator": lambda o: session(o, model=parse("g (float x) => (float y) {y = No(x)}")),
    "missing input": lambda o: session(o).run(None, {}),
    "unknown output": lambda o: session(o).run(["nothing"], FEEDS),
    "input as output": lambda o: session(o).run(["x"], FEEDS),
    "name for list": lambda o: session(o).run("nothing", FEEDS),
    "scalar feed": lambda o: session(o).run(None, FEEDS | {"u": np.float32(1)}),
    "overridden length": lambda o: session(o, ("add_free_dimension_override_by_name", "n", 4)).run(
        None, FEEDS
    ),
    "unset entry": lambda o: o.SessionOptions().get_session_config_entry("a"),
    "unset run entry": lambda o: o.RunOptions().get_run_config_entry("a"),
    "number as entry": lambda o: o.SessionOptions().add_session_config_entry("a", 1),
    "misspelt option": lambda o: options(o, threads=1),
    "text as threads": lambda o: options(o, intra_op_num_threads="1"),
    "severity": lambda o: o.set_default_logger_severity(7),
    "malformed provider": lambda o: session(o).set_providers([3]),
    "no fallback": lambda o: session(o, providers=[3], enable_fallback=0),
    "array as initializer": lambda o: o.SessionOptions().add_initializer("w", X),
    "absent initializer": lambda o: session(o, ("add_external_initializers", ["a"], [value(o, X)])),
    "library": lambda o: o.SessionOptions().register_custom_ops_library("missing.so"),
    "cancelled": lambda o: session(o, ("set_load_cancellation_flag", True)),
    "async on one thread": lambda o: o.InferenceSession(
        MODEL.SerializeToString(), options(o, intra_op_num_threads=1)
    ).run_async(None, FEEDS, print, None),
    "value of text": lambda o: value(o, np.array(["a"])),
    "value on a GPU": lambda o: o.OrtValue.ortvalue_from_numpy(X, "cuda"),
    "negative shape": lambda o: o.OrtValue.ortvalue_from_shape_and_type([-2], np.float32),
    "update's size": lambda o: value(o, X).update_inplace(X[:1]),
    "strided capsule": lambda o: o.OrtValue.from_dlpack(X.T),
    "unknown binding": lambda o: session(o).io_binding().bind_cpu_input("nothing", X),
    "pointer alone": lambda o: session(o).io_binding().bind_output("y", buffer_ptr=8),
    "foreign binding": lambda o: session(o).run_with_iobinding(session(o).io_binding()),
}


@case
def values_share_memory(ort):
    array = X.copy()
    held = [value(ort, array), *map(ort.OrtValue.from_dlpack, (array, array.__dlpack__()))]
    held[1].update_inplace(X + 1)
    views = [view for v in held for view in (v.numpy(), np.asarray(v), np.from_dlpack(v))]
    facts = [(v.data_ptr() == array.ctypes.data, v.device_name(), v.is_tensor()) for v in held]
    return array, facts, [np.shares_memory(view, array) for view in views]


@case
def binding_by_pointer(ort):
    s, x, y, v = session(ort), X.copy(), np.zeros_like(X), value(ort, np.zeros_like(X))
    binding, seen = ort.IOBinding(s), []
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("u", FEEDS["u"])
    binding.bind_output("q")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("v", v)
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        s.run_with_iobinding(binding)
        seen += [y.copy(), v.numpy().copy(), binding.copy_outputs_to_cpu()]
    seen.append(binding.get_outputs()[1].data_ptr() == y.ctypes.data)
    binding.bind_cpu_input("x", X[:1])
    seen.append(outcome(lambda _: s.run_with_iobinding(binding), ort))
    binding.clear_binding_outputs()
    return seen, outcome(lambda _: s.run_with_iobinding(binding), ort)


@case
def replaced_initializer(ort):
    held = value(ort, np.float32([5, 6]))
    calls = ("add_initializer", "c", held), ("add_initializer", "other", held)
    return session(ort, *calls).run(["v"], FEEDS)


@case
def external_data_from_memory(ort):
    model, data = changed(), np.float32([0, 7, 8])
    onnx.external_data_helper.set_external_data(model.graph.initializer[1], "c.bin", 4, 8)
    model.graph.initializer[1].ClearField("raw_data")
    held = value(ort, data[1:])
    return [
        session(ort, call, model=model).run(["v"], FEEDS)
        for call in (
            ("add_external_initializers", ["c"], [held]),
            ("add_external_initializers_from_files_in_memory", ["c.bin"], [data.view("B")], [12]),
        )
    ]


@case
def terminate(ort):
    s, run, seen = session(ort), ort.RunOptions(), []
    for run.terminate in True, False:
        seen.append(outcome(lambda _: s.run(None, FEEDS, run), ort))
    return seen


@case
def run_async(ort):
    s, answers, seen = session(ort), queue.Queue(), []
    for feeds in FEEDS, FEEDS | {"x": X[0]}:
        s.run_async(["y"], feeds, lambda ys, *rest: answers.put(([y.copy() for y in ys], *rest)), 7)
        results, data, problem = answers.get(timeout=60)
        seen.append((results, data, bool(problem)))
    return seen


@case
def profile(ort):
    s = ort.InferenceSession(
        MODEL.SerializeToString(), options(ort, enable_profiling=True, profile_file_prefix="p")
    )
    s.run(None, FEEDS)
    path = s.end_profiling()
    events = {event["name"]: event for event in json.loads(Path(path).read_text())}
    add = events["add_kernel_time"]
    shapes = [list(x.values()) for x in add["args"]["output_type_shape"]]
    return (
        (path[:2], path[-5:], s.end_profiling(), s.get_profiling_start_time_ns() > 0),
        (sorted(add), add["cat"], add["ph"], add["args"]["op_name"], add["args"]["provider"]),
        (shapes, events["model_run"]["cat"], events["session_initialization"]["ts"] <= add["ts"]),
    )


@case
def exceptions(ort):
    state = importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
    kinds = {name: x for name, x in vars(state).items() if isinstance(x, type)}
    return sorted(name for name, kind in kinds.items() if kind.__bases__ == (Exception,))


@case
def datasets(ort):
    get, seen = importlib.import_module(f"{ort.__name__}.datasets").get_example, []
    for name in "mul_1.onnx", "sigmoid.onnx", "logreg_iris.onnx":
        s = ort.InferenceSession(get(name), options(ort))
        [x] = s.get_inputs()
        seen.append((described(s), np.round(s.run(None, {x.name: noise(*x.shape)})[0], 4)))
    return seen, outcome(lambda _: get("nothing"), ort)


@pytest.mark.parametrize("name", SUCCEEDING | CASES | FAILING)
def test_both_runtimes_answer_alike(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = (SUCCEEDING | CASES | FAILING)[name]
    ours, theirs = outcome(function, onnxjit), outcome(function, onnxruntime)
    assert isinstance(theirs, str) == (name in FAILING), theirs
    np.testing.assert_equal(ours, theirs)
