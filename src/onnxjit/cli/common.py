"""What the commands share: arguments, loading with progress, and errors as messages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from onnxjit.api.options import GraphOptimizationLevel, SessionOptions
from onnxjit.api.session import InferenceSession
from onnxjit.cli.output import printable, progress_bar
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import ERRORS, detail
from onnxjit.core.extras import MissingExtra

if TYPE_CHECKING:
    from onnxjit.ops import Model

_MISTAKES: tuple[type[Exception], ...] = (*ERRORS, ValueError, OSError, MemoryError, MissingExtra)

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.")]
InputsOption = Annotated[
    list[str] | None,
    typer.Option("--input", "-i", metavar="NAME=FILE.npy", help="An input. May be repeated."),
]
DataOption = Annotated[
    Path | None,
    typer.Option("--data", metavar="PATH", help="Inputs: a .npz file or a test_data_set folder."),
]
ShapesOption = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="INPUT=1,3,224,224", help="The shape of a made-up input."),
]
LengthsOption = Annotated[
    list[str] | None,
    typer.Option("--dim", "-f", metavar="NAME=N", help="A named length of made-up inputs. Else 1."),
]
SeedOption = Annotated[int, typer.Option("--seed", "-S", min=0, help="For made-up inputs.")]
SecondsOption = Annotated[
    float, typer.Option("--seconds", "-t", min=0.001, help="How long to measure for.")
]
RunsOption = Annotated[
    int | None, typer.Option("--runs", "-r", min=1, help="Measure this many runs instead.")
]
ConcurrencyOption = Annotated[
    int, typer.Option("--concurrency", "-c", min=1, help="Callers that run a session at once.")
]
ThreadsOption = Annotated[
    int, typer.Option("--threads", "-x", min=0, help="The most threads for a run. 0 means all.")
]
LevelOption = Annotated[
    int, typer.Option("--level", "-o", help="Graph optimisation: 0 for none, 1, 2, 3 or 99.")
]
ConfigOption = Annotated[
    list[str] | None,
    typer.Option("--config", "-C", metavar="KEY=VALUE", help="A session's config entry."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


@contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except _MISTAKES as failure:
        typer.echo(printable(f"error: {detail(failure)}"), err=True)
        raise typer.Exit(1) from None


@contextmanager
def compiling(model: Path, options: SessionOptions) -> Iterator[InferenceSession]:
    """A session whose compilations show a progress bar, if there is a terminal to show it on."""
    with progress_bar("Compiling") as show:
        yield InferenceSession(model, options, progress=show)


def require_folder_for(file: Path | None) -> None:
    if file is not None and not file.parent.is_dir():
        raise ValueError(f"cannot write {file}: its folder does not exist")


def _assignments(
    texts: Sequence[str] | None, option: str, form: str, pattern: str
) -> dict[str, str]:
    """`pattern` has a group for the name and one for the value."""
    values = {}
    for text in texts or ():
        if not (found := re.fullmatch(pattern, text)):
            raise ValueError(f"{option} takes {form}, not {text!r}")
        if found[1] in values:
            raise ValueError(f"{option} {found[1]!r} is given twice")
        values[found[1]] = found[2]
    return values


def config_entries(config: Sequence[str] | None) -> dict[str, str]:
    return _assignments(config, "--config", "KEY=VALUE", r"(.+?)[=|](.*)")


def session_options(threads: int, level: int, config: Sequence[str] | None) -> SessionOptions:
    if level not in (levels := list(map(int, GraphOptimizationLevel.__members__.values()))):
        raise ValueError(f"--level is one of {levels}, not {level}")
    options = SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = GraphOptimizationLevel(level)
    for key, value in config_entries(config).items():
        options.add_session_config_entry(key, value)
    return options


def named_lengths(texts: Sequence[str] | None, option: str) -> dict[str, int]:
    found = _assignments(texts, option, "NAME=N", r"(.+)[=:](\d+)")
    return {name: int(text) for name, text in found.items()}


def gather_feeds(
    model: Model,
    inputs: Sequence[str] | None,
    data: Path | None,
    shapes: Sequence[str] | None = None,
    lengths: Sequence[str] | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Those that the options give, and made-up ones for the rest."""
    from onnxjit.tools.data import complete_feeds, read_feeds

    listed = _assignments(
        shapes, "--shape", "INPUT=1,3,224,224", r"(.+)[=:]\[?((?:\d+(?:[,x] ?\d+)*)?)\]?"
    )
    return complete_feeds(
        model.body,
        ({} if data is None else read_feeds(data, model.body)) | read_inputs(inputs),
        {name: list(map(int, re.findall(r"\d+", text))) for name, text in listed.items()},
        named_lengths(lengths, "--dim"),
        seed,
    )


def read_inputs(assignments: Sequence[str] | None) -> dict[str, Array]:
    feeds = {}
    for name, file in _assignments(assignments, "--input", "NAME=FILE.npy", r"(.*?)=(.*)").items():
        try:
            with Path(file).expanduser().open("rb") as stream:
                feeds[name] = np.lib.format.read_array(stream)
        except (OSError, ValueError, MemoryError) as failure:
            raise ValueError(
                f"input {name!r}: cannot read {file} as a .npy file: {failure}"
            ) from None
    return feeds
