"""The runtimes side by side in one process. They take turns, and each one's best time counts."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import onnxruntime

import onnxjit
from benchmarks import contestant
from onnxjit.tools.comparison import largest_error

RUNTIMES = ("onnxjit", "onnxruntime", "openvino")
MODULES = {"onnxjit": onnxjit, "onnxruntime": onnxruntime}
Timer = Callable[[], float]
"""Takes a turn, and gives the seconds of its quickest run."""
Row = Callable[[int], AbstractContextManager[dict[str, Timer]]]
"""Given a number of threads, sets up a timer for each runtime that can do the work."""
Build = Callable[[], tuple[onnx.ModelProto, dict[str, Any]]]
_TURN_SECONDS, _PAUSE_SECONDS, _TOLERANCE, _ROUNDING = 0.003, 0.002, 0.02, 1e-3


def quickest(run: Callable[[], object]) -> float:
    time.sleep(_PAUSE_SECONDS)  # for the last runtime's threads to stop spinning
    stamps = [time.perf_counter()]
    while len(stamps) < 4 or stamps[-1] - stamps[0] < _TURN_SECONDS:
        run()
        stamps.append(time.perf_counter())
    return float(np.diff(stamps).min())


def best_times(timers: dict[str, Timer], rounds: int) -> dict[str, float]:
    turns = [[timer() for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, np.min(turns, 0).tolist()))


def session_of(runtime: ModuleType, model: onnx.ModelProto, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    if runtime is onnxruntime:  # or it would spin for seconds, through the others' turns
        options.add_session_config_entry("session.intra_op.spin_duration_us", "1000")
    return runtime.InferenceSession(model.SerializeToString(), options)


def _error(results: Any, wanted: Any) -> float:
    """Bytes are quantised numbers, and a tie in rounding may move one by a step."""
    results, wanted = (
        [np.float32(x) if getattr(x, "dtype", None) == np.uint8 else x for x in side]
        for side in (results, wanted)
    )
    return largest_error(results, wanted)


@contextmanager
def model_timers(build: Build, threads: int) -> Iterator[dict[str, Timer]]:
    """Our results must be onnxruntime's. OpenVINO takes part where its own are nearly as close."""
    model, feeds = build()
    runs = {
        name: partial(session_of(module, model, threads).run, None, feeds)
        for name, module in MODULES.items()
    }
    is_random = any(node.op_type in _RANDOM for node in model.graph.node)
    wanted = runs["onnxruntime"]()
    error = 0 if is_random else _error(runs["onnxjit"](), wanted)
    if error > _TOLERANCE:
        raise ValueError(f"the results differ by {error:.0e}")
    # It computes float64 in float32.
    if all(getattr(x, "dtype", None) != np.float64 for x in feeds.values()):
        with suppress(Exception):
            run = partial(contestant.openvino(model.SerializeToString(), threads), feeds)
            if is_random or _error(run(), wanted) <= max(10 * error, _ROUNDING):
                runs["openvino"] = run
    yield {name: partial(quickest, run) for name, run in runs.items()}


_RANDOM = (
    "Bernoulli",
    "Multinomial",
    *(f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")),
)
