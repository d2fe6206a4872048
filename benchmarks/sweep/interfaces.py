"""Each way of calling a model, on one where the call is all and on one with much data."""

from __future__ import annotations

import ctypes
import http.client
import platform
import queue
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx

from benchmarks import networks, serving
from benchmarks.sweep import containers
from benchmarks.sweep.timing import MODULES, Build, Row, Timer, model_timers, quickest, session_of
from onnxjit import protocol
from onnxjit.core.dtypes import FLOAT32
from onnxjit.core.type_codes import CODES
from onnxjit.export import export_model
from onnxjit.export.tables import MOST_AXES

_FEATURES = 256
_SCRIPT = """import sys, numpy, onnxruntime
results = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"x": numpy.load(sys.argv[2])})
numpy.savez(sys.argv[3], *results)"""
Feeds = dict[str, np.ndarray]
Way = Callable[[ModuleType, Any, Feeds], Callable[[], object]]
"""Given a runtime, its session and the feeds, prepares a call."""


def _perceptron(rows: int) -> tuple[onnx.ModelProto, Feeds]:
    net = networks.Net()
    hidden = net.Relu(net.dense(net.input("x", ["rows", _FEATURES]), _FEATURES, 16))
    model = net.finish(net.dense(hidden, 16, _FEATURES))
    return model, {"x": net.random(rows, _FEATURES, inputs=1)}


def _by_name(runtime: ModuleType, session: Any, feeds: Feeds) -> Callable[[], object]:
    return partial(session.run, [session.get_outputs()[0].name], feeds, runtime.RunOptions())


def _strided(runtime: ModuleType, session: Any, feeds: Feeds) -> Callable[[], object]:
    return partial(session.run, None, {"x": feeds["x"].repeat(2, 1)[:, ::2]})


def _lists(runtime: ModuleType, session: Any, feeds: Feeds) -> Callable[[], object]:
    return partial(session.run, None, {"x": feeds["x"].tolist()})


def _values(runtime: ModuleType, session: Any, feeds: Feeds) -> Callable[[], object]:
    values = {"x": runtime.OrtValue.ortvalue_from_numpy(feeds["x"])}
    return partial(session.run_with_ort_values, None, values)


def _bound(runtime: ModuleType, session: Any, feeds: Feeds, *, own: bool) -> Callable[[], object]:
    binding, name = session.io_binding(), session.get_outputs()[0].name
    binding.bind_cpu_input("x", feeds["x"])
    buffer = runtime.OrtValue.ortvalue_from_numpy(np.empty_like(feeds["x"]))
    if own:
        binding.bind_ortvalue_output(name, buffer)
    else:
        binding.bind_output(name)
    return lambda: (session.run_with_iobinding(binding), buffer)


def _asynchronous(runtime: ModuleType, session: Any, feeds: Feeds) -> Callable[[], object]:
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()
    names = [session.get_outputs()[0].name]

    def run() -> object:
        session.run_async(names, feeds, lambda results, *_: done.put(results), None)
        return done.get()

    return run


_WAYS: dict[str, Way] = {
    "run with names and options": _by_name,
    "run on a strided array": _strided,
    "run on lists": _lists,
    "run_with_ort_values": _values,
    "IOBinding": partial(_bound, own=False),
    "IOBinding into a buffer": partial(_bound, own=True),
    "run_async": _asynchronous,
}


@contextmanager
def _called(way: Way, build: Build, threads: int) -> Iterator[dict[str, Timer]]:
    model, feeds = build()
    threads = max(threads, 2) if way is _asynchronous else threads
    yield {
        name: partial(quickest, way(module, session_of(module, model, threads), feeds))
        for name, module in MODULES.items()
    }


@contextmanager
def _saved(model: onnx.ModelProto) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "model.onnx"))
        yield path


@contextmanager
def _command(build: Build, threads: int) -> Iterator[dict[str, Timer]]:
    """`onnxjit run`, with its cache filled, against the least script that does the same."""
    model, feeds = build()
    with _saved(model) as path:
        np.save(x := path.with_name("x.npy"), feeds["x"])
        out = path.with_name("y.npz")
        commands = {
            "onnxjit": ["-m", "onnxjit", "run", path, "--input", f"x={x}", "--out", out],
            "onnxruntime": ["-c", _SCRIPT, path, x, out],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        yield {
            name: partial(quickest, partial(run, [sys.executable, *words]))
            for name, words in commands.items()
        }


@contextmanager
def _served(build: Build, threads: int) -> Iterator[dict[str, Timer]]:
    """The same server over each runtime."""
    model, feeds = build()
    message = protocol.encode_request(protocol.Request(feeds, binary_outputs=True))
    with ExitStack() as stack:
        path, timers = stack.enter_context(_saved(model)), {}
        for name in MODULES:
            port = stack.enter_context(serving.serving(name, path))
            connection = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
            timers[name] = partial(quickest, partial(serving.request, connection, message))
        yield timers


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * MOST_AXES),
        ("data", ctypes.c_void_p),
    )


@contextmanager
def _exported(build: Build, threads: int) -> Iterator[dict[str, Timer]]:
    """The library through ctypes, against the peers' `run`."""
    model, feeds = build()
    with _saved(model) as path, model_timers(build, threads) as timers:
        files = export_model(path, f"{platform.machine()}-linux-gnu", path.parent, cpu="native")
        library, handle, x = ctypes.CDLL(str(files.shared_library)), ctypes.c_void_p(), feeds["x"]
        given = ctypes.pointer(_Tensor(CODES[FLOAT32], x.ndim, x.shape, x.ctypes.data))
        result = ctypes.pointer(_Tensor())

        def run() -> None:
            if library.model_run(handle, given, result, None):
                raise RuntimeError("the library failed")
            library.model_release(result)

        if library.model_create(bytes(files.weights), threads, ctypes.byref(handle), None):
            raise RuntimeError("the library did not load")
        yield timers | {"onnxjit": partial(quickest, run)}
        library.model_destroy(handle)


def _classifier(workload: str) -> onnx.ModelProto:
    net = networks.Net(opset=16)
    if workload == "mlp":
        x, features = net.Relu(net.dense(net.input("x", ["n", 784]), 784, 128)), 128
    else:
        x, features = net.input("x", ["n", 1, 28, 28]), 32 * 7 * 7
        for channels in (1, 16), (16, 32):
            x = net.MaxPool(
                net.Relu(net.convolution(x, *channels, 3)), kernel_shape=[2, 2], strides=[2, 2]
            )
        x = net.Flatten(x)
    model = net.finish(net.dense(x, features, 10))
    model.graph.output[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(1, ["n", 10]))
    model.ir_version = 8
    return model


@contextmanager
def _trained(workload: str, python: Path, threads: int) -> Iterator[dict[str, Timer]]:
    """A step of training, each runtime in a process of its own and with all the processors."""

    def step(interpreter: Path | str, library: str) -> float:
        command = [interpreter, "-m", "benchmarks.training", "time", path.parent, library, workload]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return float(report.split(" ms")[0].split()[-1]) / 1000

    with _saved(_classifier(workload)) as path:
        path.rename(path.with_stem(workload))
        seconds = {
            "onnxjit": step(sys.executable, "onnxjit"),
            "onnxruntime": step(python, "onnxruntime"),
        }
        yield {name: partial(float, each) for name, each in seconds.items()}


def rows(training_python: Path | None) -> dict[str, Row]:
    kinds: dict[str, Callable[..., Any]] = {"run": model_timers}
    kinds |= {name: partial(_called, way) for name, way in _WAYS.items()}
    kinds |= {"onnxjit run": _command, "onnxjit serve": _served, "An exported library": _exported}
    result = {
        f"{name}, {count} rows": partial(timers, partial(_perceptron, count))
        for name, timers in kinds.items()
        for count in (1, 2048)
    }
    result |= {
        f"{name}, {count} items": partial(model_timers, partial(build, count))
        for name, build in containers.MODELS.items()
        for count in (4, 1000)
    }
    for workload in ("mlp", "convnet") if training_python else ():
        result[f"Training, {workload}"] = partial(_trained, workload, training_python)
    return {f"API: {name}": row for name, row in result.items()}
