"""Where the random operators that have no seed of their own get one."""

from __future__ import annotations

import os

_BYTES = 6
_chosen: int | None = None


def set_seed(seed: int) -> None:
    """Make the sessions that are created from now on draw the same numbers each time."""
    global _chosen
    _chosen = seed % (1 << 8 * _BYTES)


def for_session() -> int:
    return int.from_bytes(os.urandom(_BYTES)) if _chosen is None else _chosen
