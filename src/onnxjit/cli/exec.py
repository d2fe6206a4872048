"""`onnxjit exec`."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from onnxjit.alias import replace_onnxruntime
from onnxjit.alias.finder import holds_wheel
from onnxjit.cli.common import errors_as_messages

# Whatever follows the program's name belongs to the program, even `--help`.
EXEC_SETTINGS = {"allow_interspersed_args": False}


def execute(
    program: Annotated[
        str, typer.Argument(metavar="SCRIPT", help="A script, or with -m a module.")
    ],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...")] = None,
    is_module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
) -> None:
    """Run a Python program with onnxjit in the place of onnxruntime."""
    with errors_as_messages():
        script = Path(program).resolve()
        home = Path.cwd() if is_module else script if script.is_dir() else script.parent
        if holds_wheel(home):
            raise ValueError(
                f"Python would import the onnxruntime in {home} first."
                " Call onnxjit.replace_onnxruntime() at the top of the program instead."
            )
        replace_onnxruntime()
        # A new interpreter gives the program its own __main__, tracebacks, signals and exit status.
        command = [sys.executable, "-m" if is_module else "--", program, *(arguments or ())]
        if sys.platform == "win32":  # where execv would return to the shell at once
            raise typer.Exit(subprocess.call(command))
        os.execv(sys.executable, command)
