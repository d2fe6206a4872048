import ctypes
import math

import pytest

import onnxjit
from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT64, INT64
from onnxjit.native import binding, llvm, loader, selfcheck, system
from onnxjit.native.host import host
from onnxjit.native.objects import undefined_symbols


@pytest.mark.parametrize(
    ("triple", "cpu", "waiting"),
    [
        ("aarch64-unknown-linux-gnu", "generic", "sem_wait"),
        ("arm64-apple-darwin", "apple-m1", "dispatch_semaphore_wait"),
        ("x86_64-pc-windows-msvc-elf", "x86-64", "WaitForSingleObject"),
    ],
)
def test_the_runtime_compiles_for_each_system(triple, cpu, waiting):
    target = dsl.Target.of(triple, cpu, frozenset())
    routines = dsl.with_callees([binding.call.routine(target)])
    objects = llvm.compile_all(routines, target)
    needed = set().union(*map(undefined_symbols, objects.values())) - objects.keys()
    assert waiting in needed
    assert needed == set().union(*(routine.externals for routine in routines))


@pytest.mark.parametrize("through_llvm", [True, not system.LOADS_ELF])
def test_loaded_code_finds_its_constants_its_callees_and_libc(through_llvm):
    @dsl.subroutine(FLOAT64, returns=FLOAT64)
    def inner(x):
        return dsl.maths.through_libm("erf", x) * 2.5

    routine = dsl.define("outer", [FLOAT64], FLOAT64, lambda x: inner(x + 0.25), host())
    library = loader.load(llvm.compile_all([routine], host()), through_llvm=through_llvm)
    function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library.addresses[routine.name])
    assert function(0.5) == pytest.approx(2.5 * math.erf(0.75))


def test_the_dot_instruction_agrees_with_its_twin():
    assert selfcheck.dot_product_is_exact(llvm.detect_host())


def test_a_missing_symbol_is_an_error_and_not_a_jump_to_zero():
    routine = dsl.define("lost", [], INT64, dsl.External("no_such_function", (), INT64), host())
    with pytest.raises(onnxjit.EngineError, match="no_such_function"):
        loader.load(llvm.compile_all([routine], host()))


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        (
            "3:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_container_quotas(tmp_path, membership, files, quota):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert system.cgroup_quota(tmp_path / "membership", tmp_path) == quota
