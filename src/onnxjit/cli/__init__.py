"""The `onnxjit` command."""

from __future__ import annotations

from importlib import import_module

import click

_NAMES = ("run", "test", "bench", "inspect", "profile", "exec", "export", "serve", "batch", "cache")


class _Commands(click.Group):
    """Each has a module of its name, which is imported only if it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            return None
        command: click.Command = getattr(import_module(f"onnxjit.cli.{cmd_name}"), cmd_name)
        return command


app = _Commands(
    "onnxjit",
    help="Run ONNX models on a CPU by compiling them to machine code.",
    context_settings={"show_default": True},
)
