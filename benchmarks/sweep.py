"""Times single operators beside onnxruntime, in one process, and lists the worst first."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import typer

import onnxjit
from benchmarks.operators import CASES, Case

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

_ROUNDS, _SECONDS = 3, 0.015


def quickest(run: Callable[[], object]) -> float:
    stamps = [time.perf_counter()]
    while len(stamps) < 3 or stamps[-1] - stamps[0] < _SECONDS:
        run()
        stamps.append(time.perf_counter())
    return float(np.diff(stamps).min())


def measure(case: Case, threads: int) -> list[float]:
    """Our seconds, and onnxruntime's."""
    runs = []
    for runtime in onnxjit, onnxruntime:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry(
            "session.force_spinning_stop", "1"
        )  # or it slows the other's turn
        session = runtime.InferenceSession(case.model().SerializeToString(), options)
        runs.append(partial(session.run, None, case.feeds))
    return list(np.min([[quickest(run) for run in runs] for _ in range(_ROUNDS)], 0))


def main(
    prefixes: Annotated[list[str] | None, typer.Argument(help="Of the cases to run.")] = None,
    threads: int = 1,
) -> None:
    rows = []
    for name, case in CASES.items():
        if name.startswith(tuple(prefixes or [""])):
            ours, theirs = measure(case, threads)
            rows.append((theirs / ours, name, ours * 1e6, theirs * 1e6))
    print("| Case | onnxjit, us | onnxruntime, us | Speed |", "|---" * 4 + "|", sep="\n")
    for speed, name, ours, theirs in sorted(rows):
        print(f"| {name} | {ours:.0f} | {theirs:.0f} | {speed:.2f}x |")
    print(f"Geometric mean: {np.exp(np.mean([np.log(row[0]) for row in rows])):.2f}x")


if __name__ == "__main__":
    typer.run(main)
