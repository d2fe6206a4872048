"""The `onnxjit` command."""

import typer

from onnxjit.cli import cache
from onnxjit.cli.batch import batch
from onnxjit.cli.bench import bench
from onnxjit.cli.exec import EXEC_SETTINGS, execute
from onnxjit.cli.export import export
from onnxjit.cli.inspect import inspect
from onnxjit.cli.profile import profile
from onnxjit.cli.run import run
from onnxjit.cli.serve import serve
from onnxjit.cli.test import test

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Run ONNX models on a CPU by compiling them to machine code."""


app.command("exec", context_settings=EXEC_SETTINGS)(execute)
for command in (run, test, bench, inspect, profile, export, serve, batch):
    app.command()(command)
app.add_typer(cache.app, name="cache")
