"""Times onnxjit beside its peers. They take turns, so that a machine's drift touches all alike."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from benchmarks.chart import bar_chart
from benchmarks.workloads import WORKLOADS, Workload, stored_in
from onnxjit.native.system import usable_processors
from onnxjit.tools.race import race

PEERS = ("onnxruntime", "openvino")
LOADERS = {name: f"benchmarks.contestant:{name}" for name in ("openvino", "reduced")}


def measure(
    workload: Workload, runtimes: list[str], threads: int, rounds: int
) -> dict[str, dict[str, float]]:
    figures, failures = race(
        {name: LOADERS.get(name, name) for name in runtimes},
        workload.model(),
        workload.feeds(),
        {"threads": threads},
        seconds=0.3 * rounds,
        reference="onnxruntime",
    )
    for runtime, failure in failures.items():
        click.echo(f"{runtime} failed: {' '.join(failure.split())[:120]}", err=True)
    return {
        runtime: {
            "start_s": each.start_s,
            "peak_mb": each.peak_mb or np.nan,
            "ms": each.latency_ms["p50"],
            "error": 0
            if runtime == "onnxruntime"
            else np.nan
            if each.error is None
            else each.error,
        }
        for runtime, each in figures.items()
    }


@click.command()
@click.argument("prefixes", nargs=-1)
@click.option("--models", type=Path, help="Folders FAMILY.NAME, of model.onnx and feeds.npz.")
@click.option("--runtimes", default=",".join(["onnxjit", *PEERS]))
@click.option("--threads", default=usable_processors())
@click.option("--rounds", default=5)
@click.option("--save", type=Path, help="Write the figures to this JSON file.")
@click.option("--chart", type=Path, help="Draw onnxjit's speeds in this SVG file.")
def main(
    prefixes: tuple[str, ...],
    models: Path | None,
    runtimes: str,
    threads: int,
    rounds: int,
    save: Path | None,
    chart: Path | None,
) -> None:
    """Print latency, speed against the faster peer, start time, peak memory and error."""
    figures, speeds, bars = {}, defaultdict(list), {}
    workloads = WORKLOADS if models is None else stored_in(models)
    print(
        "| Workload | Runtime | ms | Speed | Start, s | Peak, MB | Error |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for name in (name for name in workloads if name.startswith(tuple(prefixes or [""]))):
        rows = figures[name] = measure(workloads[name], runtimes.split(","), threads, rounds)
        best = min((rows[peer]["ms"] for peer in PEERS if peer in rows), default=np.nan)
        for runtime, row in rows.items():
            speeds[name.split(".")[0], runtime].append(speed := best / row["ms"])
            if runtime == "onnxjit":
                bars[name] = speed
            cells = f"{row['ms']:.4g} | {speed:.2f}x | {row['start_s']:.2f} | {row['peak_mb']:.0f} | {row['error']:.0e}"
            print(f"| {name} | {runtime} | {cells} |", flush=True)
    for (family, runtime), ratios in speeds.items():
        if runtime not in PEERS:
            print(
                f"{family}, {runtime}: {np.exp(np.log(ratios).mean()):.2f}x the faster peer (geometric mean)"
            )
    if chart is not None:
        chart.write_text(bar_chart(bars))
    if save is not None:
        save.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
