"""What a server will take on."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    workers: int = 2
    """Requests that run at once."""
    queue: int = 64
    """Further requests that may be arriving or waiting."""
    request_bytes: int = 64 << 20
    """Of a body, both as sent and once it is decompressed."""
    upload_seconds: float = 30
    """How long a body may take to arrive, since it holds a place in the queue."""
