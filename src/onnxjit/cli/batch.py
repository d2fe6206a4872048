"""`onnxjit batch`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from onnxjit.cli.common import ModelArgument, _assignments, errors_as_messages
from onnxjit.cli.output import progress_bar


def batch(
    model: ModelArgument,
    source: Annotated[Path, typer.Argument(metavar="INPUT.parquet", help="The rows to run on.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for results.")],
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=A,B", help="An input's columns. Else the one of its name."),
    ] = None,
    output: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An output to write. Else all.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column to copy. Else all.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="The rows in one run.")] = 1024,
    threads: Annotated[int, typer.Option(min=1, help="The cores for each worker.")] = 1,
    workers: Annotated[
        int, typer.Option(min=0, help="The most that run at once. 0 means all that fit.")
    ] = 0,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster. Else this machine.")
    ] = None,
) -> None:
    """Run a model on every row of a Parquet file, with Ray."""
    with errors_as_messages():
        from onnxjit.ray import PortableModel, Predictor, connected
        from onnxjit.ray import batch as job

        given = _assignments(column, "--column", "INPUT=A,B", r"(.+?)=(.+)")
        job.require_empty(out)
        file = job.open_rows(source)
        columns = {name: text.split(",") for name, text in given.items()}
        make = partial(Predictor, PortableModel(model), columns, output or None, keep or None)
        job.check(file, batch_size, make())
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address is None:
            options["num_cpus"] = workers * threads or None
        rows = file.metadata.num_rows
        with job.claiming(out), connected(address, **options), progress_bar("Running") as show:
            results = job.predictions(job.batches(file, batch_size), make, threads, workers)
            job.write_parts(_counted(results, -(-rows // batch_size), show), out)
    typer.echo(f"Wrote {rows} rows to {out}")


def _counted(items: Iterable[Any], total: int, show: Callable[[int, int], None]) -> Iterator[Any]:
    show(0, total)
    for done, item in enumerate(items, 1):
        yield item
        show(done, total)
