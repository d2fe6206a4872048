"""`onnxjit serve`."""

from __future__ import annotations

from typing import Annotated

import typer

from onnxjit.cli import common
from onnxjit.core.extras import require_extra
from onnxjit.serving.limits import Limits


def serve(
    model: common.ModelArgument,
    name: Annotated[str | None, typer.Option(help="In URLs. Else the file's stem.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="ONNXJIT_TOKEN", help="A bearer token to require.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Requests run at once.")] = Limits.workers,
    queue: Annotated[int, typer.Option(min=0, help="Requests that may wait.")] = Limits.queue,
    max_request_mb: Annotated[
        int, typer.Option(min=1, help="The largest body.")
    ] = Limits.request_bytes >> 20,
    upload_seconds: Annotated[
        float, typer.Option(min=0.001, help="How long a body may take to arrive.")
    ] = Limits.upload_seconds,
    threads: common.ThreadsOption = 0,
    level: common.LevelOption = 99,
    config: common.ConfigOption = None,
) -> None:
    """Serve a model over HTTP, by the Open Inference Protocol."""
    with common.errors_as_messages():
        require_extra("serve", "serving", "starlette", "uvicorn", "prometheus_client")
        from onnxjit.serving import server
        from onnxjit.serving.app import create_app
        from onnxjit.serving.model import ServedModel

        with server.listen(host, port) as listener:
            with common.compiling(model, common.session_options(threads, level, config)) as session:
                served = ServedModel(session, model.stem if name is None else name)
            limits = Limits(workers, queue, max_request_mb << 20, upload_seconds)
            app = create_app(served, limits, token)
            if token is None and not server.is_loopback(listener):
                typer.echo("warning: with no token, all who reach the port can use it", err=True)
            typer.echo(f"Serving {server.url_of(listener)}/v2/models/{served.name}")
            server.run(app, listener)
