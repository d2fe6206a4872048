"""A traced function as the files that need no linker: the object, the header and the weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from string import Template

from onnxjit.compiler import Constants
from onnxjit.compiler.emitter import emit
from onnxjit.compiler.lowering import lower
from onnxjit.core import errors
from onnxjit.core.files import replacing
from onnxjit.core.ports import Port, show_shape
from onnxjit.core.type_codes import CODES, type_name
from onnxjit.dsl import Routine, Target, with_callees
from onnxjit.export import interface, module, support
from onnxjit.export.messages import MESSAGE_BYTES
from onnxjit.export.tables import MOST_AXES, Tables
from onnxjit.export.targets import Platform
from onnxjit.graph import Function
from onnxjit.native import llvm
from onnxjit.native.image import Image

FILES = Path(str(resources.files(__package__))) / "files"


class Library:
    def __init__(
        self,
        function: Function,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        name: str,
        platform: Platform,
        target: Target,
        constants: Constants,
    ) -> None:
        self.name, self.platform, self.target = name, platform, target
        self.inputs, self.outputs = inputs, outputs
        written: list[Routine] = []
        lowered = lower(function, self.target, constants, reduced=False)
        self.image, needed = emit(lowered, self.target, written.append)
        for reason in _obstacles(self.image, inputs, outputs):
            raise errors.error(errors.NotImplemented, reason)
        self.image.constants = dict(zip(needed.values(), constants.prepare(list(needed))))
        self._tables = Tables(self.image, inputs, outputs)
        kernels = {self.image.kernels[routine.name]: routine for routine in written}
        functions = interface.functions(self._tables, kernels, self.target)
        self.functions = {f"{name}_{suffix}": routine for suffix, routine in functions.items()}
        routines = with_callees([*functions.values(), *written])
        self.externals = {name for routine in routines for name in routine.externals}
        attributes = module.attributes_for(self.target, platform.oldest)
        self._text = module.join(self.functions, written, attributes, support.helpers(self.target))

    def assembly(self) -> str:
        return llvm.linkable(self._text, self.platform.baseline, as_assembly=True).decode()

    def write(self, folder: Path) -> tuple[Path, Path, Path]:
        """Returns the header, the object file and the weights."""
        suffixes = ".h", ".obj" if self.target.system == "windows" else ".o", ".weights"
        header, code, weights = (folder / f"{self.name}{suffix}" for suffix in suffixes)
        content = llvm.linkable(self._text, self.platform.baseline)
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(weights) as file:
            self._tables.write_weights(file)
        for path, data in (code, content), (header, self._header().encode("ascii")):
            with replacing(path) as file:
                file.write(data)
        return header, code, weights

    def _header(self) -> str:
        sides = (
            ("input", self.inputs, self.image.inputs),
            ("output", self.outputs, self.image.outputs),
        )
        ports = (
            f"{side} {n}: {port.name}, {slot.dtype}{show_shape(port.shape) if port.shape else ''}"
            for side, ports, slots in sides
            for n, (port, slot) in enumerate(zip(ports, slots))
        )
        types = (
            f"ONNXJIT_{type_name(dtype).upper()} = {code}"
            for dtype, code in CODES.items()
            if dtype.kind != "handle"
        )
        return Template((FILES / "header.h").read_text()).substitute(
            name=self.name,
            NAME=self.name.upper(),
            target=f"{self.target.triple} ({self.target.cpu})",
            ports="\n *   ".join(ascii(line)[1:-1].replace("*", "_") for line in ports),
            inputs=len(self.inputs),
            outputs=len(self.outputs),
            axes=MOST_AXES,
            message=MESSAGE_BYTES,
            types=",\n    ".join(types),
            statuses=",\n    ".join(f"ONNXJIT_{x.name} = {x.value}" for x in interface.Result),
        )


def _obstacles(image: Image, inputs: Sequence[Port], outputs: Sequence[Port]) -> Iterator[str]:
    """Why it cannot be exported. Nodes come first, since they may be the cause of the rest."""
    of_ports = {f"input {port.name!r}" for port in inputs}
    steps = {
        origin: f"{origin} needs Python at run time, so it cannot be exported"
        + ". Convert the model without ZipMap" * ("ZipMap" in origin)
        for origin in (call.origin for call in image.host_calls)
    }
    yield from (reason for origin, reason in steps.items() if origin not in of_ports)
    for port, slot in zip([*inputs, *outputs], [*image.inputs, *image.outputs]):
        if slot.dtype.kind == "handle":
            kind = port.type or slot.dtype
            yield f"{port.name!r} is a {kind}, but the C API takes only tensors of numbers"
    yield from steps.values()
