"""`onnxjit profile`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import option

from onnxjit.cli import common
from onnxjit.cli.output import duration, print_table
from onnxjit.core.files import replacing

if TYPE_CHECKING:
    from onnxjit.tools.profiling import Profile


@click.command()
@common.model_argument
@common.feed_options
@common.duration_options(1)
@common.threads_option
@common.compiler_options
@option("--top", type=common.COUNT, default=20, help="How many kernels to list. 0 means all.")
@option("--html", type=common.FILE, help="Write a timeline and a roofline plot.")
@common.json_option
def profile(
    model: Path,
    inputs: Sequence[str],
    data: Path | None,
    shapes: Sequence[str],
    lengths: Sequence[str],
    seed: int,
    seconds: float,
    runs: int | None,
    threads: int,
    level: int,
    config: Sequence[str],
    top: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Time each kernel of a model, against this machine's limits."""
    from onnxjit.ops import load_model
    from onnxjit.tools import page, profiling

    with common.errors_as_messages():
        common.require_folder_for(html)
        feeds = common.gather_feeds(load_model(model), inputs, data, shapes, lengths, seed)
        with common.compiling(model, common.session_options(threads, level, config)) as session:
            session.run(None, feeds)
        name = Path(*model.absolute().parts[-2:]).as_posix()
        result = profiling.profile(name, session, feeds, seconds=seconds, runs=runs)
        if html is not None:
            with replacing(html) as file:
                file.write(page.render(result).encode())
    if as_json:
        click.echo(json.dumps(asdict(result), indent=1))
    else:
        _show(result, top)


def _show(result: Profile, top: int) -> None:
    launches, limits = sorted(result.launches, key=lambda x: -x.ms), result.limits
    total = sum(x.ms for x in launches)
    rows = [
        [
            str(x.number),
            duration(x.ms),
            f"{x.ms / total:.1%}",
            f"{x.gflops:.1f}" if x.operations else "",
            f"{x.gbps:.1f}",
            f"{x.of_limit:.0%}",
            x.bound,
            x.kind,
            " ".join(x.nodes[0]) + f" (+{len(x.nodes) - 1})" * (len(x.nodes) > 1)
            if x.nodes
            else "",
        ]
        for x in launches[: top or None]
    ]
    numeric = ["#", "Time", "Share", "GFLOP/s", "GB/s", "Of"]
    print_table([*numeric, "limit", "Kernel", "Node"], rows, right=numeric)
    counts = Counter(x.kind for x in launches)
    times = sorted((sum(x.ms for x in launches if x.kind == kind), kind) for kind in counts)
    kinds = [
        [kind, str(counts[kind]), duration(ms), f"{ms / total:.1%}"] for ms, kind in times[::-1]
    ]
    print_table(["Kernel", "Count", "Time", "Share"], kinds, right=["Count", "Time", "Share"])
    click.echo(
        f"A run takes {duration(result.run_ms)}, and its kernels {duration(total)} (medians of {result.runs}).\n"
        f"The limits, with threads = {result.threads}: {limits.gflops:.0f} GFLOP/s in float32, "
        f"{limits.memory_gbps:.0f} GB/s from memory, {limits.cache_gbps:.0f} GB/s from cache."
    )
