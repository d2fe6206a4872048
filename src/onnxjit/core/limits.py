"""What a model may ask for. Each limit is far above real use, and docs/guarantees.md lists them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnxjit.core.errors import Fail, RuntimeException, error

MOST_AXES = 32
MOST_ELEMENTS = 1 << 48
"""Along one axis, and in a tensor whose shape is known on loading."""
DEEPEST_NESTING = 48
"""Of functions and subgraphs together."""
MOST_EXPANDED_NODES = 1_000_000
"""What calls of functions may add to the nodes in the file."""
MOST_RETRACED_NODES = 20_000
MOST_RETRACES = 64
"""Bodies of loops are traced again as their shapes settle. A model may pass either of these."""
MOST_VALUES = 1024
"""In a tensor that is read as sizes or axes at run time."""
MOST_CONSTANT_VALUES = 1 << 20
"""The same, for a constant."""
MOST_TAPS = 1 << 24
"""In one window of a convolution or a pooling."""
MOST_SORTED = 1 << 31
"""Along the axis of a TopK, or among the boxes of a suppression."""
MOST_TERMS = 4096
MOST_FACTORS = 256
"""In the polynomial for one symbolic size."""
MOST_COMPUTED_BYTES = 2 << 30
MOST_GROWTH = 64
"""A constant that is computed on loading may pass either: in bytes, or in times its weights."""


class BeyondLimit(Exception):
    """It is no `ValueError`, which in a branch would fail only the runs that take it."""


def check_limit(amount: int, limit: int, subject: str) -> None:
    if amount > limit:
        shown = f"{amount:,}" if amount < 1 << 64 else f"about 2^{amount.bit_length() - 1}"
        raise BeyondLimit(f"{subject} is {shown}, and the limit is {limit:,}")


@contextmanager
def within_means() -> Iterator[None]:
    """Reports a load or a compilation that asks for more than there is."""
    try:
        yield
    except MemoryError as failure:
        reason = f"there is not enough memory to load the model: {failure}".removesuffix(": ")
        raise error(RuntimeException, reason) from None
    except RecursionError:
        raise error(Fail, "the model's bodies or sizes nest too deeply to compile") from None
    except BeyondLimit as failure:
        raise error(Fail, str(failure)) from None
