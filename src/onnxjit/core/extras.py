"""Optional dependencies."""

from __future__ import annotations

from importlib.util import find_spec


class MissingExtra(ImportError):
    """Its text names the command that installs what is missing."""


def require_extra(extra: str, purpose: str, *packages: str) -> None:
    """Check that the top-level packages are installed, without importing them."""
    if missing := [name for name in packages if find_spec(name) is None]:
        raise MissingExtra(f"{purpose} needs {', '.join(missing)}: pip install 'onnxjit[{extra}]'")
