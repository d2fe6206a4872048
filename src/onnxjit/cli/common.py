"""What the commands share: arguments, loading with progress, and errors as messages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from onnxjit.api.options import SessionOptions
from onnxjit.api.session import InferenceSession
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import ERRORS, detail

_MISTAKES: tuple[type[Exception], ...] = (*ERRORS, ValueError, OSError)

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.")]
InputsOption = Annotated[
    list[str] | None,
    typer.Option("--input", "-i", metavar="NAME=FILE.npy", help="An input. Give one for each."),
]
ThreadsOption = Annotated[int, typer.Option(min=0, help="The most threads to use. 0 means all.")]


@contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except _MISTAKES as failure:
        typer.echo(f"error: {detail(failure)}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def compiling(model: Path, options: SessionOptions) -> Iterator[InferenceSession]:
    """A session whose compilations show a progress bar, if there is a terminal to show it on."""
    console = Console(stderr=True)
    columns = TextColumn("Compiling"), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)
        yield InferenceSession(
            model,
            options,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )


def read_inputs(assignments: Sequence[str] | None) -> dict[str, Array]:
    feeds = {}
    for assignment in assignments or ():
        name, equals, file = assignment.partition("=")
        if not equals:
            raise ValueError(f"--input takes NAME=FILE.npy, not {assignment!r}")
        if name in feeds:
            raise ValueError(f"input {name!r} is given twice")
        try:
            with Path(file).expanduser().open("rb") as stream:
                feeds[name] = np.lib.format.read_array(stream)
        except (OSError, ValueError, MemoryError) as failure:
            raise ValueError(
                f"input {name!r}: cannot read {file} as a .npy file: {failure}"
            ) from None
    return feeds
