"""onnxjit under the name of the library that it replaces."""

import sys
from typing import Any

try:
    import onnxjit as _onnxjit
except ModuleNotFoundError as missing:
    raise ImportError(
        f"a parent process replaced onnxruntime with onnxjit, which {sys.executable} cannot import."
        " Install onnxjit there, or start that Python without the inherited PYTHONPATH."
    ) from missing

__onnxjit__ = True
__version__ = _onnxjit.get_version_string()

_onnxjit.replace_onnxruntime()


def __getattr__(name: str) -> Any:
    return getattr(_onnxjit, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_onnxjit.__all__})
