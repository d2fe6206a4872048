"""Traces Python functions over tensors, and runs them both ways."""

from dataclasses import replace

import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit.compiler import Constants, compile_function
from onnxjit.core import dtypes
from onnxjit.core.sizes import equal
from onnxjit.native.host import host
from onnxjit.native.program import Program
from onnxjit.rewrite import optimize


def target_with(lanes):
    """The host, told that its vectors have this many lanes. LLVM lowers any width."""
    registers = 16 if lanes == 8 else 32
    return replace(host(), vector_bytes=4 * lanes, registers=registers, spare_adders=False)


every_width = pytest.mark.parametrize(
    "target", [*map(target_with, (4, 8, 16))], ids=["4", "8", "16"]
)


def trace(function, *arrays, free=()):
    """`free` lists the (input, axis) pairs that stay symbolic, or is "all"."""
    facts = g.Facts()
    with g.Graph(facts).tracing() as graph:
        for number, array in enumerate(arrays):
            lengths = [facts.new_symbol(f"input{number}") for _ in array.shape]
            facts.hints.update(zip((length.atom for length in lengths), array.shape))
            graph.parameter(dtypes.from_numpy(array.dtype), lengths)
            for axis, length in enumerate(lengths):
                if free != "all" and (number, axis) not in free:
                    g.require(equal(length, array.shape[axis]), "a fixed length changed")
        results = function(*graph.parameters)
        return graph.finish([results] if isinstance(results, g.Tensor) else results)


class Compiled:
    def __init__(self, function, target=None, threads=2, optimized=True):
        self.function = function
        rewritten = optimize(function) if optimized else function
        self.image = compile_function(rewritten, target or host(), Constants())
        self.names = [f"x{number}" for number in range(len(function.parameters))]
        self.program = Program(self.image, self.names, threads, np.zeros(2, np.int64))

    def __call__(self, *arrays):
        return self.program.run({n: np.asarray(x, order="C") for n, x in zip(self.names, arrays)})

    @property
    def kinds(self):
        return [site.kind for site in self.image.launches.values()]

    def check(self, *arrays, tolerance=2e-5, scale=0):
        results = self(*arrays)
        for got, want in zip(results, g.evaluate(self.function, arrays), strict=True):
            assert_close(got, want, tolerance, scale)
        return results


def check(function, *arrays, free=(), tolerance=2e-5, **options):
    """Compile a function, compare it with the evaluator, and return it."""
    compiled = Compiled(trace(function, *arrays, free=free), **options)
    compiled.check(*arrays, tolerance=tolerance)
    return compiled


def assert_close(got, want, tolerance=2e-5, scale=0):
    """Floats may differ by `tolerance` times the largest finite value, or `scale` if that is more."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if not dtypes.from_numpy(want.dtype).is_float:
        np.testing.assert_array_equal(got, want)
        return
    got, want = got.astype(np.float64), want.astype(np.float64)
    scale = np.abs(want[np.isfinite(want)]).max(initial=scale)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)
