"""The kernels' own tests, each exported and run under qemu, on three threads."""

from functools import partial

import numpy as np
import pytest

from onnxjit.compiler import Constants
from onnxjit.core.ports import Port
from onnxjit.export.emulation import NAME, Runner
from onnxjit.export.library import Library
from onnxjit.export.targets import PLATFORMS, platform_named
from onnxjit.rewrite import optimize
from tests import functions
from tests.dsl.test_scalars import *  # noqa: F403
from tests.kernels import test_trees
from tests.kernels.test_battery import *  # noqa: F403
from tests.kernels.test_quantized import *  # noqa: F403

pytestmark = pytest.mark.slow


class Exported(functions.Compiled):
    def __init__(self, function, target=None, threads=3, *, default):
        target = target or default
        [platform] = (x for x in PLATFORMS.values() if x.triple == target.triple)
        inputs, outputs = (
            [Port(f"x{number}") for number in range(len(side))]
            for side in (function.parameters, function.results)
        )
        library = Library(optimize(function), inputs, outputs, NAME, platform, target, Constants())
        self.function, self.image, self.runner = function, library.image, Runner(library, threads)

    def __call__(self, *arrays):
        return self.runner(*map(np.asarray, arrays))


@pytest.fixture(autouse=True, params=["aarch64-linux-gnu:neoverse-n1", "powerpc64le-linux-gnu"])
def target(request, monkeypatch):
    triple, _, cpu = request.param.partition(":")
    machine = platform_named(triple).target(cpu)
    for module in functions, test_trees:
        monkeypatch.setattr(module, "Compiled", partial(Exported, default=machine))
    return machine


@pytest.mark.parametrize("shape", test_trees.SHAPES)
def test_forests(target, shape):
    test_trees.test_a_row_scores_the_same_in_any_batch_and_on_any_threads(target, shape)
