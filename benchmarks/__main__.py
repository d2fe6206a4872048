"""Times onnxjit beside its peers. They take turns, so that a machine's drift touches all alike."""

from __future__ import annotations

import json
import multiprocessing
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks import contestant
from benchmarks.workloads import WORKLOADS, Workload
from onnxjit.native.system import usable_processors

PEERS = ("onnxruntime", "openvino")


def measure(
    workload: Workload, runtimes: list[str], threads: int, rounds: int
) -> dict[str, dict[str, float]]:
    model, feeds = workload.model(), workload.feeds()
    rows, results, processes, times = {}, {}, {}, defaultdict(list)
    with ExitStack() as stack:
        for runtime in runtimes:
            process = stack.enter_context(
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            )
            try:
                seconds, peak, results[runtime] = process.submit(
                    contestant.start, runtime, model, feeds, threads
                ).result()
            except Exception as failure:
                typer.echo(f"{runtime} failed: {' '.join(str(failure).split())[:120]}", err=True)
                continue
            rows[runtime], processes[runtime] = {"start_s": seconds, "peak_mb": peak}, process
        for _ in range(rounds):
            for runtime, process in processes.items():
                times[runtime] += process.submit(contestant.turn, 0.3).result()
    for runtime, row in rows.items():
        row["ms"] = 1000 * statistics.median(times[runtime])
        pairs = zip(results[runtime], results.get("onnxruntime", []))
        row["error"] = max(
            (float(np.abs(a - b).max() / (np.abs(b).max() or 1)) for a, b in pairs), default=np.nan
        )
    return rows


def main(
    prefixes: Annotated[list[str] | None, typer.Argument(help="Of the workloads to run.")] = None,
    runtimes: str = ",".join(["onnxjit", *PEERS]),
    threads: int = usable_processors(),
    rounds: int = 5,
    save: Annotated[Path | None, typer.Option(help="Write the figures to this JSON file.")] = None,
) -> None:
    """Print latency, speed against the faster peer, start time, peak memory and error."""
    figures, speeds = {}, defaultdict(list)
    print(
        "| Workload | Runtime | ms | Speed | Start, s | Peak, MB | Error |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for name in (name for name in WORKLOADS if name.startswith(tuple(prefixes or [""]))):
        rows = figures[name] = measure(WORKLOADS[name], runtimes.split(","), threads, rounds)
        best = min((rows[peer]["ms"] for peer in PEERS if peer in rows), default=np.nan)
        for runtime, row in rows.items():
            speeds[name.split(".")[0], runtime].append(speed := best / row["ms"])
            cells = f"{row['ms']:.4g} | {speed:.2f}x | {row['start_s']:.2f} | {row['peak_mb']:.0f} | {row['error']:.0e}"
            print(f"| {name} | {runtime} | {cells} |", flush=True)
    for (family, runtime), ratios in speeds.items():
        if runtime not in PEERS:
            print(
                f"{family}, {runtime}: {np.exp(np.log(ratios).mean()):.2f}x the faster peer (geometric mean)"
            )
    if save is not None:
        save.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    typer.run(main)
