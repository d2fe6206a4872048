"""`onnxjit exec`."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from click import option

from onnxjit.alias import replace_onnxruntime
from onnxjit.alias.finder import holds_wheel
from onnxjit.cli.common import errors_as_messages


# Whatever follows the program's name belongs to the program, even `--help`.
@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="SCRIPT")
@click.argument("arguments", nargs=-1, metavar="[ARGS]...")
@option("-m", "is_module", is_flag=True, help="Run a module, as python -m does.")
def exec(program: str, arguments: Sequence[str], is_module: bool) -> None:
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
        command = [sys.executable, "-m" if is_module else "--", program, *arguments]
        if sys.platform == "win32":  # where execv would return to the shell at once
            raise SystemExit(subprocess.call(command))
        os.execv(sys.executable, command)
