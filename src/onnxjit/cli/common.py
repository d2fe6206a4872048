"""What the commands share: arguments, loading with progress, and errors as messages."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import numpy as np
from click import option

from onnxjit.api.options import GraphOptimizationLevel, SessionOptions
from onnxjit.api.session import InferenceSession
from onnxjit.cli.output import printable, progress_bar
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import ERRORS, detail
from onnxjit.core.extras import MissingExtra

if TYPE_CHECKING:
    from onnxjit.ops import Model

_MISTAKES: tuple[type[Exception], ...] = (*ERRORS, ValueError, OSError, MemoryError, MissingExtra)

ANY_PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False)
COUNT, POSITIVE = click.IntRange(0), click.IntRange(1)
SECONDS = click.FloatRange(0.001)
_Command = TypeVar("_Command", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    return lambda command: reduce(lambda done, each: each(done), reversed(decorators), command)


model_argument = click.argument("model", type=ANY_PATH)
inputs_option = option(
    "--input",
    "-i",
    "inputs",
    multiple=True,
    metavar="NAME=FILE.npy",
    help="An input. May be repeated.",
)
data_option = option("--data", type=ANY_PATH, help="Inputs: a .npz file or a test_data_set folder.")
shapes_option = option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="INPUT=1,3,224,224",
    help="The shape of a made-up input.",
)
feed_options = _together(
    inputs_option,
    data_option,
    shapes_option,
    option(
        "--dim",
        "-f",
        "lengths",
        multiple=True,
        metavar="NAME=N",
        help="A named length of made-up inputs. Else 1.",
    ),
    option("--seed", "-S", type=COUNT, default=0, help="For made-up inputs."),
)
concurrency_option = option(
    "--concurrency", "-c", type=POSITIVE, default=1, help="Callers that run a session at once."
)
threads_option = option(
    "--threads", "-x", type=COUNT, default=0, help="The most threads for a run. 0 means all."
)
compiler_options = _together(
    option("--level", "-o", default=99, help="Graph optimisation: 0 for none, 1, 2, 3 or 99."),
    option("--config", "-C", multiple=True, metavar="KEY=VALUE", help="A session's config entry."),
)
cpu_option = option("--cpu", metavar="NAME", help="The oldest processor to run on, or native.")
json_option = option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")


def duration_options(seconds: float) -> Callable[[_Command], _Command]:
    return _together(
        option("--seconds", "-t", type=SECONDS, default=seconds, help="How long to measure for."),
        option("--runs", "-r", type=POSITIVE, help="Measure this many runs instead."),
    )


@contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except _MISTAKES as failure:
        click.echo(printable(f"error: {detail(failure)}"), err=True)
        raise SystemExit(1) from None


@contextmanager
def compiling(model: Path, options: SessionOptions) -> Iterator[InferenceSession]:
    """A session whose compilations show a progress bar, if there is a terminal to show it on."""
    with progress_bar("Compiling") as show:
        yield InferenceSession(model, options, progress=show)


def require_folder_for(file: Path | None) -> None:
    if file is not None and not file.parent.is_dir():
        raise ValueError(f"cannot write {file}: its folder does not exist")


def assignments(texts: Sequence[str] | None, flag: str, form: str, pattern: str) -> dict[str, str]:
    """`pattern` has a group for the name and one for the value."""
    values = {}
    for text in texts or ():
        if not (found := re.fullmatch(pattern, text)):
            raise ValueError(f"{flag} takes {form}, not {text!r}")
        if found[1] in values:
            raise ValueError(f"{flag} {found[1]!r} is given twice")
        values[found[1]] = found[2]
    return values


def config_entries(config: Sequence[str] | None) -> dict[str, str]:
    return assignments(config, "--config", "KEY=VALUE", r"(.+?)[=|](.*)")


def session_options(threads: int, level: int, config: Sequence[str] | None) -> SessionOptions:
    if level not in (levels := list(map(int, GraphOptimizationLevel.__members__.values()))):
        raise ValueError(f"--level is one of {levels}, not {level}")
    options = SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = GraphOptimizationLevel(level)
    for key, value in config_entries(config).items():
        options.add_session_config_entry(key, value)
    return options


def named_lengths(texts: Sequence[str] | None, flag: str) -> dict[str, int]:
    found = assignments(texts, flag, "NAME=N", r"(.+)[=:](\d+)")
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

    listed = assignments(
        shapes, "--shape", "INPUT=1,3,224,224", r"(.+)[=:]\[?((?:\d+(?:[,x] ?\d+)*)?)\]?"
    )
    return complete_feeds(
        model.body,
        ({} if data is None else read_feeds(data, model.body)) | read_inputs(inputs),
        {name: list(map(int, re.findall(r"\d+", text))) for name, text in listed.items()},
        named_lengths(lengths, "--dim"),
        seed,
    )


def read_inputs(texts: Sequence[str] | None) -> dict[str, Array]:
    feeds = {}
    for name, file in assignments(texts, "--input", "NAME=FILE.npy", r"(.*?)=(.*)").items():
        try:
            with Path(file).expanduser().open("rb") as stream:
                feeds[name] = np.lib.format.read_array(stream)
        except (OSError, ValueError, MemoryError) as failure:
            raise ValueError(
                f"input {name!r}: cannot read {file} as a .npy file: {failure}"
            ) from None
    return feeds
