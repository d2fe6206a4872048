"""Locks that a fork waits for, so that no child starts in the middle of what they guard."""

from __future__ import annotations

import logging  # noqa: F401  (its hook must be older than ours, so that a fork takes its lock last)
import os
import threading

COMPILING = threading.RLock()
"""Held while a session compiles."""
LLVM = threading.RLock()
"""Held around calls into LLVM. Never take `COMPILING` while holding it."""

if hasattr(os, "register_at_fork"):
    for _lock in LLVM, COMPILING:  # a fork takes them in the opposite order
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
