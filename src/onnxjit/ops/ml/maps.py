"""Between tensors and Python's dictionaries."""

from __future__ import annotations

from functools import partial
from itertools import repeat
from operator import setitem
from typing import Any

import onnxjit.graph as g
from onnxjit.core.dtypes import Array
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.containers import python_object
from onnxjit.ops.ml.common import Integers, Strings, either, operator, rows_of

_FEWEST_ROWS_BY_COLUMN = 12


@operator("ZipMap")
def zip_map(
    x: Tensor, *, classlabels_int64s: Integers = (), classlabels_strings: Strings = ()
) -> Tensor:
    keys, x = either(classlabels_int64s, classlabels_strings).tolist(), rows_of(x)
    g.require(
        equal(x.shape[1], len(keys)), "{} labels do not suit the shape {}", len(keys), x.shape
    )
    return python_object(partial(_zipped, keys), x)


def _zipped(keys: list[Any], rows: Array) -> list[dict[Any, Any]]:
    """Copying a dictionary and filling it in is twice as quick as building one."""
    if len(rows) < _FEWEST_ROWS_BY_COLUMN:
        return [dict(zip(keys, row)) for row in rows.tolist()]
    maps = list(map(dict.copy, repeat(dict.fromkeys(keys), len(rows))))
    for key, column in zip(keys, rows.T.tolist()):
        any(map(setitem, maps, repeat(key), column))
    return maps
