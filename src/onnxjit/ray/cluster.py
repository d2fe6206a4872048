"""Starts or joins Ray, without the connections that it would make of its own accord."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, on any system: take loopback as the node's address, and listen there alone.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_SERVE_ENABLE_HA_PROXY": "0",  # it listens on every interface
}
_LOCAL_REPLACEMENTS: dict[str, object] = {
    "ray_constants.ENABLE_RAY_CLUSTER": False,
    # Even with no dashboard and no usage reports, this server asks which cloud it is in.
    "node.Node.start_api_server": lambda *_, **__: None,
    # Describing a TPU asks Google's metadata service.
    "accelerators.get_all_accelerator_managers": set,
}


@contextmanager
def connected(address: str | None = None, **options: Any) -> Iterator[None]:
    """Ray, at a cluster's `HOST:PORT` or else on this machine. `options` go to `ray.init`.

    Ray has no switch for some of what must stay off, so its functions are replaced meanwhile. If a
    release renames one, this fails before anything starts.
    """
    with ExitStack() as stack:
        if address is None:
            stack.enter_context(patch.dict(os.environ, _LOCAL_ENVIRONMENT))
            replacements = _LOCAL_REPLACEMENTS
        else:
            # Ray would find this machine's address by its route to a public name server.
            own = _own_address_towards(address)
            replacements = {"services.node_ip_address_from_perspective": lambda *_: own}
        import ray

        if ray.is_initialized():
            raise ValueError("this process is connected to Ray already")
        for name, value in replacements.items():
            stack.enter_context(patch(f"ray._private.{name}", value))
        stack.callback(ray.shutdown)
        ray.init(address or "local", **options)
        yield


def _own_address_towards(address: str) -> str:
    """It fails at once if nothing listens there, where Ray would keep trying for minutes."""
    found = re.fullmatch(r"\[?([\w.:%-]+?)\]?:(\d+)", address)
    if not found or int(found[2]) > 65535:
        raise ValueError(f"a cluster's address is HOST:PORT, not {address!r}")
    try:
        with socket.create_connection((found[1], int(found[2])), timeout=5) as connection:
            return str(connection.getsockname()[0])
    except OSError as failure:
        raise ConnectionError(f"no Ray cluster answers at {address}: {failure}") from None
