"""One runtime with one model. It is run as a script, and reads pickled calls from its input.

It imports nothing of onnxjit, so that every runtime pays for its own import and for no other's.
"""

from __future__ import annotations

import importlib
import os
import pickle
import sys
import time
from array import array
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np


class Contestant:
    def start(
        self, runtime: str, model: Path, feeds: dict[str, Any], options: Mapping[str, Any]
    ) -> tuple[float, Any]:
        """The seconds from the import to the first result, and that result.

        `runtime` is a module with onnxruntime's interface, or MODULE:FUNCTION to stand for `_session`.
        """
        began, (name, _, function) = time.perf_counter(), runtime.partition(":")
        module = importlib.import_module(name)
        load = getattr(module, function) if function else partial(_session, module)
        self._run = partial(load(model, **options), feeds)
        results = self._run()
        seconds = time.perf_counter() - began
        _wait_until_idle()
        return seconds, results

    def turn(self, seconds: float, runs: int, concurrency: int) -> tuple[Any, float, float]:
        """Run back to back until either limit. Gives latencies, seconds and processor seconds."""
        shares = [len(range(caller, runs, concurrency)) for caller in range(min(concurrency, runs))]
        self._run()
        with ThreadPoolExecutor(concurrency) as callers:
            began, used = time.perf_counter(), time.process_time()
            each = map if concurrency == 1 else callers.map
            stamps = list(each(partial(self._repeat, began + seconds), shares))
            spent = time.perf_counter() - began, time.process_time() - used
        _wait_until_idle()
        return np.concatenate(list(map(np.diff, stamps))), *spent

    def peak_megabytes(self) -> float | None:
        """Linux's `ru_maxrss` would include the parent's peak."""
        if sys.platform == "linux":
            return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        if sys.platform == "darwin":
            import resource

            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        return None

    def _repeat(self, deadline: float, runs: int) -> array[float]:
        run, clock = self._run, time.perf_counter
        stamps = array("d", [clock()])
        for _ in range(runs):
            run()
            stamps.append(now := clock())
            if now > deadline:
                break
        return stamps


def _session(
    module: Any, model: Path, threads: int, level: int = 99, entries: Mapping[str, str] = {}
) -> Callable[..., Any]:
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.graph_optimization_level = module.GraphOptimizationLevel(level)
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    session = module.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    return partial(session.run, None)


def _wait_until_idle() -> None:
    """Threads that spin after a run would slow the next contestant."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return


def _serve() -> None:
    contestant, replies = Contestant(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a runtime may print
    calls = os.fdopen(0, "rb")
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        try:
            reply = None, getattr(contestant, method)(*arguments)
        except Exception as failure:
            reply = str(failure) or type(failure).__name__, None  # type: ignore[assignment]
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
