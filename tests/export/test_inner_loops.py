"""The innermost loop of a product, as each target gets it."""

import re

import pytest

from onnxjit.core.dtypes import FLOAT32
from onnxjit.kernels.tile import Tiling
from tests.exports import library_of
from tests.functions import noise
from tests.models import parse

LOOPS = {  # a vector multiplication, and a vector's way to or from the stack
    ("x86_64-linux-gnu", "x86-64-v3"): (r"vfmadd\d+ps.*ymm", r"ymm.*Spill|ymm.*Reload"),
    ("x86_64-linux-gnu", "x86-64-v4"): (r"vfmadd\d+ps.*zmm", r"zmm.*Spill|zmm.*Reload"),
    ("x86_64-linux-android", None): (r"\smulps", r"xmm.*Spill|xmm.*Reload"),
    ("i686-windows", None): (r"\smulps", r"xmm.*Spill|xmm.*Reload"),
    ("aarch64-linux-gnu", None): (r"fmla\s+v\d+\.4s", r"q\d+.*(Spill|Reload)"),
    ("powerpc64le-linux-gnu", "pwr8"): (r"xvmadd[am]sp", r"(stxv|lxv|stvx|lvx).*(Spill|Reload)"),
    ("powerpc64le-linux-gnu", "pwr9"): (r"xvmadd[am]sp", r"(stxv|lxv|stvx|lvx).*(Spill|Reload)"),
    ("wasm32", None): (r"f32x4\.mul", r"v128\.store"),
}


@pytest.mark.parametrize(("triple", "cpu"), LOOPS)
def test_sums_stay_in_vector_registers(triple, cpu):
    model = parse("g (float[96, 99] x) => (float[96, 64] y) { y = MatMul(x, w) }", w=noise(99, 64))
    library, (multiply, spill) = library_of(model, triple, cpu), LOOPS[triple, cpu]
    blocks = re.split(r"LBB\w+:", library.assembly())
    [loop] = (block for block in blocks if re.search(multiply, block))
    tiling = Tiling.of(library.target, FLOAT32, 64)
    assert len(re.findall(multiply, loop)) == tiling.rows * tiling.vectors
    assert not re.search(spill, loop)
