"""An image, loaded and ready to be called."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from onnxjit.core.dtypes import INT64, STRING, Array, DType
from onnxjit.core.errors import ERRORS, Fail, InvalidArgument, RuntimeException, error
from onnxjit.core.sizes import describe
from onnxjit.native import loader, pool
from onnxjit.native.assembler import UNSET
from onnxjit.native.binding import Controls, Descriptor
from onnxjit.native.driver import Frame, Status
from onnxjit.native.handles import Handles
from onnxjit.native.image import HostCall, Image, Slot
from onnxjit.native.runtime import runtime

_LOWEST_ADDRESS = 8
_MEMORY = memoryview((ctypes.c_char * (1 << 62)).from_address(_LOWEST_ADDRESS)).cast("B")
_NO_CONTROLS = np.zeros(Controls.words, np.int64)


@dataclass(frozen=True)
class Mismatch:
    """The program was compiled on a guess that this run contradicts."""

    symbols: dict[str, int]
    """The sizes that the run had found by then."""
    loop: str | None = None
    """The innermost loop that it was in."""


def _native(dtype: DType) -> np.dtype[Any]:
    return (INT64 if dtype.kind == "handle" else dtype).numpy


def _view(address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    return np.ndarray(shape, dtype, _MEMORY, max(address - _LOWEST_ADDRESS, 0))


def _finished_call(
    native: Callable[..., Any], image: Image, handles: Handles, *arguments: Any
) -> Any:
    if isinstance(results := native(*arguments), list):
        for position, slot in enumerate(image.outputs):
            if slot.dtype.kind == "handle":
                results[position] = handles.decode(results[position], slot.dtype)
        for position in image.in_place:
            results[position] = None
        for position, finish in image.finishers.items():
            [results[position]] = finish(results[position])
    return results


class Program:
    def __init__(
        self,
        image: Image,
        input_names: Sequence[str],
        threads: int,
        runs: Array,
        spinning: bool = True,
    ) -> None:
        """`runs` holds the count of runs and the seed, which the variants of a model share."""
        self.image, self._names = image, tuple(input_names)
        self._library, self._handles = loader.load(image.objects), Handles()
        self._kept: list[Array] = [runs]
        shared = runtime()
        registers = np.array(image.registers, np.int64)
        for name, register in image.kernels.items():
            registers[register] = self._library.addresses[name]
        for register, array in image.constants.items():
            registers[register] = self._keep(self._constant(array))
        registers[Frame.crew + pool.Crew.process] = shared.process.ctypes.data
        registers[Frame.crew + pool.Crew.threads] = min(
            threads or shared.process[pool.Process.processors], pool.MOST_THREADS
        )
        registers[Frame.crew + pool.Crew.patience] = pool.PATIENCE * spinning
        descriptor = np.zeros(Descriptor.words, np.int64)
        for position, value in {
            Descriptor.code: self._keep(np.array(image.code, np.int64)),
            Descriptor.registers: self._keep(registers),
            Descriptor.register_count: len(registers),
            Descriptor.inputs: self._ports(image.inputs, map(id, self._names)),
            Descriptor.input_count: len(image.inputs),
            Descriptor.outputs: self._ports(image.outputs, [0] * len(image.outputs)),
            Descriptor.output_count: len(image.outputs),
            Descriptor.blocks: self._keep(np.array(image.blocks, np.int64)),
            Descriptor.block_count: len(image.blocks),
            Descriptor.runs: runs.ctypes.data,
            Descriptor.numpy: shared.numpy,
            Descriptor.main_thread: shared.main_thread.ctypes.data,
        }.items():
            descriptor[position] = value
        self._native = shared.function_for(descriptor)
        plain_outputs = not image.finishers and all(
            slot.dtype.kind != "handle" for slot in image.outputs
        )
        self.call = (
            self._native
            if plain_outputs
            else partial(_finished_call, self._native, image, self._handles)
        )
        """See `binding.call`. Hold the program while it runs, and use it only if `is_numeric`."""
        self.is_numeric = not image.host_calls and all(
            slot.dtype.kind != "handle" for slot in image.inputs
        )

    def run(self, feeds: Mapping[str, Any], *controls: Array) -> list[Any] | Mismatch:
        """Run on contiguous arrays of the right types. An OBJECT is the Python object itself."""
        handles = Handles(self._handles)
        pairs = zip(self._names, self.image.inputs)
        encoded = {name: handles.encode(feeds[name], slot.dtype) for name, slot in pairs}
        arguments = encoded, *(controls or [_NO_CONTROLS]), partial(self._serve, handles)
        results = _finished_call(self._native, self.image, handles, *arguments)
        if isinstance(results, list):
            return results
        return Mismatch({}) if results is None else self.explain(results)

    def raise_unless_guarded(self, snapshot: bytes) -> None:
        """Only a run that a guard stopped is worth another try: a cancelled one would start over."""
        if np.frombuffer(snapshot, np.int64)[Frame.status] != Status.GUARD_FAILED:
            self.explain(snapshot)

    def explain(self, snapshot: bytes) -> Mismatch:
        """Raise the error that stopped a run, unless it was a wrong guess."""
        registers = np.frombuffer(snapshot, np.int64).tolist()
        status, position = registers[Frame.status], registers[Frame.position]
        values = {
            name: registers[r] for name, r in self.image.symbols.items() if registers[r] != UNSET
        }
        match status:
            case Status.GUARD_FAILED:
                guard = self.image.guards[position]
                if guard.message is None:
                    return Mismatch(values, *map(str, filter(None, guard.subjects)))
                raise error(
                    InvalidArgument,
                    f"{guard.origin}: {describe(guard.message, guard.subjects, values)}",
                )
            case Status.BAD_INDEX:
                check, index = registers[registers[Frame.arguments] :][:2]
                origin = self.image.launches[position].checks[check - 1]
                raise error(InvalidArgument, f"{origin}: index {index} is out of range")
            case Status.CANCELLED:
                raise error(Fail, "Exiting due to terminate flag being set to true.")
        reason = (
            "a size overflows 64 bits"
            if status == Status.OVERFLOW
            else "there is not enough memory"
        )
        later = (
            site
            for start, site in self.image.launches.items()
            if start >= position and site.origins
        )
        raise error(RuntimeException, next((f"{site.origins[0]}: " for site in later), "") + reason)

    def _serve(self, handles: Handles, frame: int, number: int) -> None:
        """Run one of the program's steps in Python."""
        step: HostCall = self.image.host_calls[number]
        registers = _MEMORY[frame - _LOWEST_ADDRESS :][: 8 * len(self.image.registers)].cast("q")

        def read(slot: Slot) -> Any:
            shape = [registers[length] for length in slot.lengths]
            array = _view(registers[slot.address], shape, _native(slot.dtype))
            return handles.decode(array.copy(), slot.dtype)

        try:
            results = step.function(*map(read, step.inputs))
            for slot, result in zip(step.outputs, results, strict=True):
                array = handles.encode(result, slot.dtype)
                if array.ndim != len(slot.lengths):
                    raise ValueError(f"a result has rank {array.ndim}, not {len(slot.lengths)}")
                for register, length in zip(slot.lengths, array.shape):
                    registers[register] = length
                block = runtime().reserve(frame + 8 * slot.address, array.nbytes)
                _view(block, array.shape, array.dtype)[...] = array
        except ERRORS:
            raise
        except Exception as failure:
            kind = RuntimeException if isinstance(failure, MemoryError) else InvalidArgument
            raise error(kind, f"{step.origin}: {failure}") from failure

    def _constant(self, array: Array) -> Array:
        return self._handles.encode(array, STRING) if array.dtype == object else array

    def _keep(self, array: Array) -> int:
        self._kept.append(array)
        return int(array.ctypes.data)

    def _ports(self, slots: Iterable[Slot], names: Iterable[int]) -> int:
        words = [
            number
            for slot, name in zip(slots, names)
            for number in (
                name,
                id(_native(slot.dtype)),
                slot.address,
                len(slot.lengths),
                *slot.lengths,
            )
        ]
        return self._keep(np.array(words, np.int64))
