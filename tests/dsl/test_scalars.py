import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit import dsl
from onnxjit.core import dtypes
from onnxjit.graph.scalars import SCALARS
from tests.functions import check

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
SMALL_FLOATS = [
    "float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
    "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn",
]  # fmt: skip


def edges(name):
    dtype = dtypes.named(name)
    if dtype.is_float:
        large = [2.0**n + d for n in (7, 8, 15, 31, 32, 63, 64) for d in (-1, 0)]
        return np.array(
            [0, 0.5, -0.5, 1.5, -2.7, np.nan, np.inf, -np.inf, *large, *(-x for x in large)], name
        )
    numbers = {dtype.lowest, dtype.lowest + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 63, 64, dtype.highest}
    return np.array(sorted(n for n in numbers if dtype.lowest <= n <= dtype.highest), name)


def test_both_layers_know_the_same_functions():
    assert dsl.SCALARS.keys() == SCALARS.keys()


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_functions_are_defined_for_every_input(name):
    names = [
        "add",
        "subtract",
        "multiply",
        "divide",
        "floor_divide",
        "modulo",
        "remainder",
        "power",
    ]
    names += ["minimum", "maximum", "shift_left", "shift_right", "less", "less_equal", "xor"]
    x = edges(name)
    check(lambda a, b: [abs(a), *(g.elementwise(n, a, b) for n in names)], x[:, None], x[None])


@pytest.mark.parametrize("name", ["bool", "float32", "float64", "int4", "uint4", "int2", *INTEGERS])
def test_casts_between_plain_types(name):
    targets = ["bool", "float32", "float64", "int4", "uint2", *INTEGERS]
    check(lambda x: [g.cast(x, dtypes.named(to)) for to in targets], edges(name), tolerance=0)


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_convert_as_ml_dtypes_does(name):
    dtype = dtypes.named(name)
    every = np.arange(1 << dtype.bits).astype(f"u{dtype.itemsize}").view(name)
    check(lambda x: g.cast(x, dtypes.FLOAT32), every, tolerance=0)
    with np.errstate(all="ignore"):
        exact = np.unique(every.astype(np.float32))
        halves = exact[1:] / 2 + exact[:-1] / 2
        near = [np.nextafter(halves, np.float32(direction)) for direction in (-np.inf, np.inf)]
        x = np.concatenate([exact, halves, *near, exact * 1.1, np.float32([np.inf, -np.inf, 1e38])])
    if name == "float8_e8m0fnu":  # releases of ml_dtypes disagree on float32's subnormals
        x = x[~(x < 2.0**-126)]
    check(lambda x: g.cast(x, dtype), x[~np.isnan(x)] if dtype.bits < 8 else x, tolerance=0)


def test_extremes_keep_nan_from_either_side():
    x = np.float32([np.nan, -1, 2, np.inf])
    check(lambda a, b: [g.minimum(a, b), g.maximum(a, b), g.clip(a, 0, 1)], x[:, None], x[None])
