"""`onnxjit serve`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click
from click import option

from onnxjit.cli import common
from onnxjit.cli.common import COUNT, POSITIVE, SECONDS
from onnxjit.core.extras import require_extra
from onnxjit.serving.limits import Limits


@click.command()
@common.model_argument
@option("--name", help="In URLs. Else the file's stem.")
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", type=click.IntRange(0, 65535), default=8000, help="0 picks a free one.")
@option("--token", envvar="ONNXJIT_TOKEN", show_envvar=True, help="A bearer token to require.")
@option("--workers", type=POSITIVE, default=Limits.workers, help="Requests run at once.")
@option("--queue", type=COUNT, default=Limits.queue, help="Requests that may wait.")
@option(
    "--max-request-mb", type=POSITIVE, default=Limits.request_bytes >> 20, help="The largest body."
)
@option(
    "--upload-seconds",
    type=SECONDS,
    default=Limits.upload_seconds,
    help="How long a body may take to arrive.",
)
@common.threads_option
@common.compiler_options
def serve(
    model: Path,
    name: str | None,
    host: str,
    port: int,
    token: str | None,
    workers: int,
    queue: int,
    max_request_mb: int,
    upload_seconds: float,
    threads: int,
    level: int,
    config: Sequence[str],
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
                click.echo("warning: with no token, all who reach the port can use it", err=True)
            click.echo(f"Serving {server.url_of(listener)}/v2/models/{served.name}")
            server.run(app, listener)
