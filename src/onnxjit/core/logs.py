"""Messages go to Python's logger "onnxjit", filtered by onnxruntime's five severities."""

from __future__ import annotations

import logging

LOGGER = logging.getLogger("onnxjit")
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 info, 2 warning, 3 error and 4 fatal."""
    if severity not in range(len(_LEVELS)):
        raise RuntimeError(
            "Invalid logging severity. 0:Verbose, 1:Info, 2:Warning, 3:Error, 4:Fatal"
        )
    LOGGER.setLevel(_LEVELS[severity])
