"""Messages go to Python's logger "onnxjit", filtered by onnxruntime's five severities."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

Callback = Callable[[int, str, str, str, str], object]
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
_SCOPE: ContextVar[tuple[int | None, str]] = ContextVar("scope", default=(None, ""))


class _ScopedLogger(logging.LoggerAdapter[logging.Logger]):
    """A session's or a run's own severity overrides the logger's, in either direction."""

    callback: Callback | None = None

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        logger, (least, logid) = self.logger, _SCOPE.get()
        if level < (least or logger.getEffectiveLevel()):
            return
        text = str(msg) % args if args else str(msg)
        tagged = f"[{logid}] {text}" if logid else text
        if self.callback is not None:
            self.callback(_LEVELS.index(level), logger.name, logid, "", text)
        elif logger.hasHandlers():
            logger.handle(logger.makeRecord(logger.name, level, "", 0, tagged, (), None))
        else:  # Python's own last resort would drop anything below a warning
            print(f"{logger.name}: {tagged}", file=sys.stderr)


LOGGER = _ScopedLogger(logging.getLogger("onnxjit"))


def _level(severity: int) -> int:
    if severity not in range(len(_LEVELS)):
        raise RuntimeError(
            "Invalid logging severity. 0:Verbose, 1:Info, 2:Warning, 3:Error, 4:Fatal"
        )
    return _LEVELS[severity]


class Scope:
    """Within it, messages carry this id and have this least severity, unless that is -1."""

    def __init__(self, severity: int, logid: str) -> None:
        self._state = None if severity == -1 else _level(severity), logid

    def __enter__(self) -> None:
        self._token = _SCOPE.set(self._state)

    def __exit__(self, *failure: object) -> None:
        _SCOPE.reset(self._token)


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 info, 2 warning, 3 error and 4 fatal."""
    LOGGER.setLevel(_level(severity))


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing: verbose messages have only one level."""


def set_default_logger_callback(callback: Callback | None, severity: int = 2) -> None:
    """Send messages to `callback(severity, category, logid, location, text)` instead."""
    level, LOGGER.callback = _level(severity), callback
    if callback is not None:
        LOGGER.setLevel(level)
