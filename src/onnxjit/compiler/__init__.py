"""From an optimised graph to an image: kernel choice, fusion, the memory plan and the driver's code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future

from onnxjit.cache.store import Store
from onnxjit.compiler.constants import Constants
from onnxjit.compiler.emitter import emit
from onnxjit.compiler.in_place import update_in_place
from onnxjit.compiler.lowering import lower
from onnxjit.core.background import background
from onnxjit.dsl import Routine, Target, with_callees
from onnxjit.graph import Function
from onnxjit.native import llvm
from onnxjit.native.image import Image

__all__ = ["Constants", "compile_function"]


def compile_function(
    function: Function,
    target: Target,
    constants: Constants,
    *,
    reduced: bool = False,
    shared: Mapping[int, int] | None = None,
    store: Store | None = None,
    progress: Callable[[int, int], None] | None = None,
    inspect: Callable[[Routine], None] | None = None,
) -> Image:
    """LLVM works in a second thread while this one writes the kernels and packs the weights.

    `progress` is told how many routines are done, and of how many. `inspect` sees each kernel.
    """
    function, in_place = update_in_place(function, shared) if shared else (function, [])
    objects: dict[str, Future[bytes]] = {}
    with background("onnxjit-llvm") as start:

        def submit(kernel: Routine) -> None:
            for routine in with_callees([kernel]):
                if routine.name not in objects:
                    objects[routine.name] = start(llvm.object_code, routine, target, store)
                    if inspect is not None:
                        inspect(routine)

        image, needed = emit(lower(function, target, constants, reduced=reduced), target, submit)
        image.in_place = in_place
        arrays = constants.prepare(list(needed), passing=store is not None)
        image.constants = dict(zip(needed.values(), arrays))
        for name, code in objects.items():
            image.objects[name] = code.result()
            if progress is not None:
                progress(len(image.objects), len(objects))
    return image
