"""From an optimised graph to an image: kernel choice, fusion, the memory plan and the driver's code."""

from __future__ import annotations

from onnxjit.compiler.constants import Constants
from onnxjit.compiler.emitter import emit
from onnxjit.compiler.lowering import lower
from onnxjit.dsl import Target
from onnxjit.graph import Function
from onnxjit.native.image import Image
from onnxjit.native.llvm import Progress, compile_all

__all__ = ["Constants", "compile_function"]


def compile_function(
    function: Function,
    target: Target,
    constants: Constants,
    progress: Progress | None = None,
    *,
    reduced: bool = False,
) -> Image:
    image, routines, needed = emit(lower(function, target, constants, reduced=reduced), target)
    image.constants = dict(zip(needed.values(), constants.prepare(list(needed))))
    image.objects = compile_all(routines, target, progress)
    return image
