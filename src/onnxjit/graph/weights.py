"""Large constants, whose bytes may be in a file, in memory, or inside their packed form."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from onnxjit.core.dtypes import Array, DType, from_numpy


class Weight:
    """Compared by identity. One weight serves every trace of a model."""

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        read: Callable[[], Array],
        *,
        borrowed: bool = False,
    ) -> None:
        self.dtype, self.shape, self.read = dtype, shape, read
        self.borrowed = borrowed
        """Whether `read` depends on a file, which its owner is free to overwrite after loading."""
        self._cost = math.inf

    @staticmethod
    def of(array: Array, dtype: DType | None = None) -> Weight:
        return Weight(dtype or from_numpy(array.dtype), array.shape, partial(np.asarray, array))

    def keep(self, read: Callable[[], Array], cost: float = math.inf) -> None:
        """Read from another copy from now on and let the old one go, unless that is quicker."""
        if cost <= self._cost:
            self.read, self.borrowed, self._cost = read, False, cost

    def own(self) -> None:
        """Stop depending on any file."""
        if self.borrowed:
            self.keep(partial(np.asarray, self.read().copy()))

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"
