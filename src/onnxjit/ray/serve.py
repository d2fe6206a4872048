"""The application of `onnxjit serve` as a Ray Serve deployment."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ray
from ray import serve
from ray.serve._private import replica

from onnxjit.ray.portable import PortableModel
from onnxjit.serving.app import create_app
from onnxjit.serving.limits import Limits
from onnxjit.serving.model import ServedModel

Source = PortableModel | Callable[[], PortableModel]
_MOST_BYTES = 64 << 20  # Serve keeps a deployment's arguments in the cluster's control store
_ONE_AT_A_TIME = Limits(workers=1)  # each run has all of the replica's cores


class _Replica:
    def __init__(self, model: Source, name: str, limits: Limits, token: str | None) -> None:
        _stay_on_loopback()
        session = (model() if callable(model) else model).session()
        self._application = create_app(ServedModel(session, name), limits, token)

    def __serve_build_asgi_app__(self) -> Any:
        return self._application


def _stay_on_loopback() -> None:
    """Once a replica is made, Serve opens a port on every interface, even on a loopback node."""
    node = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
    if host := {"127.0.0.1": "127.0.0.1", "::1": "[::1]"}.get(node):
        names = vars(replica)
        add_port = names["add_port_to_grpc_server"]
        names["add_port_to_grpc_server"] = lambda server, _: add_port(server, f"{host}:0")


def application(
    model: Source,
    name: str,
    *,
    limits: Limits = _ONE_AT_A_TIME,
    token: str | None = None,
    **options: Any,
) -> serve.Application:
    """For `serve.run`. `options` go to `serve.deployment`.

    If `model` is a function, each replica calls it.
    """
    if not (isinstance(model, PortableModel) or callable(model)):
        raise TypeError("give the model as PortableModel(path), or as a function that returns one")
    if isinstance(model, PortableModel) and model.size > _MOST_BYTES:
        raise ValueError(
            f"a deployment cannot hold a model of over {_MOST_BYTES >> 20} MiB: put it where "
            "replicas can read it, and give `lambda: PortableModel(path)`"
        )
    options = {"name": name, "max_queued_requests": max(limits.queue, 1), **options}
    deployment = serve.deployment(**options)(serve.ingress()(_Replica))
    bound: serve.Application = deployment.bind(model, name, limits, token)
    return bound
