"""One runtime with one model, in a process of its own."""

from __future__ import annotations

import importlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

_run: Callable[[], list[np.ndarray]]


def start(
    runtime: str, model: Path, feeds: dict[str, np.ndarray], threads: int
) -> tuple[float, float, list[np.ndarray]]:
    """The seconds from the import to the first result, the peak megabytes by then, and the result."""
    global _run
    began = time.perf_counter()
    call = (_openvino if runtime == "openvino" else _session)(runtime, model, threads)

    def _run() -> list[np.ndarray]:
        return call(feeds)

    results = _run()
    figures = time.perf_counter() - began, _peak_megabytes(), list(map(np.array, results))
    _wait_until_idle()
    return figures


def turn(seconds: float) -> list[float]:
    """Latencies, back to back."""
    _run()
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] < seconds:
        _run()
        stamps.append(time.perf_counter())
    _wait_until_idle()
    return np.diff(stamps).tolist()


def _wait_until_idle() -> None:
    """Threads that spin after a run would slow the next contestant."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return


def _peak_megabytes() -> float:
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next(
        (int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), float("nan")
    )


def _session(runtime: str, model: Path, threads: int) -> Callable:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    module = importlib.import_module(runtime)
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = module.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def _openvino(runtime: str, model: Path, threads: int) -> Callable:
    sys.modules["openvino_telemetry"] = None  # which leaves it a stub that reports nothing
    import openvino

    full_precision = dict.fromkeys(["INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION"], "f32")
    compiled = openvino.Core().compile_model(
        model, "CPU", full_precision | {"INFERENCE_NUM_THREADS": threads}
    )
    request = compiled.create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()
