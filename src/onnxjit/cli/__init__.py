"""The `onnxjit` command."""

import typer

from onnxjit.cli import cache
from onnxjit.cli.exec import EXEC_SETTINGS, execute
from onnxjit.cli.run import run

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Run ONNX models on a CPU by compiling them to machine code."""


app.command("exec", context_settings=EXEC_SETTINGS)(execute)
app.command()(run)
app.add_typer(cache.app, name="cache")
