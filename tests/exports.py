"""Exports models for the tests."""

import platform
import sys

import pytest

from onnxjit.api.builder import Builder
from onnxjit.api.settings import Settings
from onnxjit.export.emulation import NAME
from onnxjit.export.guesses import traced
from onnxjit.export.library import Library
from onnxjit.export.targets import platform_named
from tests.functions import noise
from tests.models import parse

HOST = f"{platform.machine()}-linux-gnu"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it links and runs Linux programs")


def dense(weights=None):
    text = "g (float[n, 3] x) => (float[n, 5] y) { z = MatMul(x, w) y = Relu(z) }"
    return parse(text, w=noise(3, 5) if weights is None else weights)


def library_of(model, triple, cpu=None):
    builder, system = Builder(model.SerializeToString(), Settings()), platform_named(triple)
    return Library(*traced(builder, None), NAME, system, system.target(cpu), builder.constants)
