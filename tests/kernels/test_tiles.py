"""The innermost loops, as each processor gets them."""

import re

import pytest

from onnxjit import dsl
from onnxjit.core.dtypes import BFLOAT16, FLOAT32, INT8, INT32
from onnxjit.kernels import tile
from onnxjit.native import llvm

AVX2 = {"sse2", "avx", "avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512vl", "avx512vnni"}
PROCESSORS = {
    "avx2": ("x86_64-unknown-linux-gnu", "haswell", AVX2, "vfmadd", "vpmaddwd"),
    "avx512": ("x86_64-unknown-linux-gnu", "icelake-server", AVX512, "vfmadd", "vpdpbusd"),
    "neon": ("aarch64-unknown-linux-gnu", "neoverse-n1", {"neon", "dotprod"}, "fmla", "sdot"),
}


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("stored", [FLOAT32, BFLOAT16, INT8])
@pytest.mark.parametrize("single", [False, True])
def test_sums_stay_in_vector_registers(processor, stored, single):
    triple, cpu, features, for_floats, for_bytes = PROCESSORS[processor]
    target = dsl.Target.of(triple, cpu, frozenset(features))
    sums, left = (INT32, dsl.byte_operand(target)) if stored is INT8 else (FLOAT32, None)
    for vectors in 2, 4:
        tiling = tile.Tiling.of(target, sums, vectors * target.lanes(sums), left)
        code = llvm.assembly(
            tile._tile.routine(target, tiling=tiling, stored=stored, single=single), target
        )
        instruction = for_bytes if stored is INT8 else for_floats
        [loop] = [block for block in re.split(r"\.LBB\w+:", code) if instruction in block]
        assert loop.count(instruction) == tiling.rows * tiling.vectors
        assert not re.search(r"[yz]mm.*%rsp|%rsp.*[yz]mm|q\d+, \[sp", loop)


@pytest.mark.parametrize("stored", [FLOAT32, BFLOAT16])
def test_pairs_stay_in_vector_registers(stored):
    target = dsl.Target.of("x86_64-unknown-linux-gnu", "znver4", frozenset(AVX512 | {"clzero"}))
    tiling = tile.Tiling.in_pairs(target)
    routine = tile._tile.routine(target, tiling=tiling, stored=stored, single=False)
    [loop] = [x for x in re.split(r"\.LBB\w+:", llvm.assembly(routine, target)) if "vfmadd" in x]
    assert target.spare_adders
    assert loop.count("vfmadd") == loop.count("vaddps") == 2 * tiling.rows * tiling.vectors
    assert not re.search(r"zmm.*%rsp|%rsp.*zmm", loop)
