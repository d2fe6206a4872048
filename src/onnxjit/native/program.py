"""An image, loaded and ready to be called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, NoReturn

import numpy as np

from onnxjit.core.dtypes import OBJECT, STRING, Array
from onnxjit.core.errors import ERRORS, Fail, InvalidArgument, RuntimeException, error
from onnxjit.core.sizes import describe
from onnxjit.native import loader, pool
from onnxjit.native.arrays import Holding
from onnxjit.native.assembler import UNSET
from onnxjit.native.binding import Descriptor
from onnxjit.native.driver import Frame, Status
from onnxjit.native.image import HostCall, Image, Slot
from onnxjit.native.runtime import runtime

_HOLDINGS = {STRING: Holding.TEXT, OBJECT: Holding.OBJECT}


@dataclass(frozen=True)
class Mismatch:
    """The program was compiled on a guess that this run contradicts."""

    symbols: dict[str, int]
    """The sizes that the run had found by then."""
    loop: str | None = None
    """The innermost loop that it was in."""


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
        self._library = loader.load(image.objects)
        self._kept: list[object] = [runs]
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
        steps = [number for step in image.host_calls for number in self._step(step)]
        descriptor = np.zeros(Descriptor.words, np.int64)
        for position, words in {
            Descriptor.code: [self._table(image.code)],
            Descriptor.registers: [self._keep(registers), len(registers)],
            Descriptor.inputs: self._ports(image.inputs, map(id, self._names)),
            Descriptor.outputs: self._ports(image.outputs),
            Descriptor.blocks: [self._table(image.blocks), len(image.blocks)],
            Descriptor.steps: [self._table(steps)],
            Descriptor.runs: [runs.ctypes.data],
            Descriptor.interpreter: [shared.interpreter.ctypes.data],
        }.items():
            descriptor[position:][: len(words)] = words
        self.call = shared.function_for(descriptor)
        """See `binding.call`. Hold the program while it runs."""
        self.checks_its_feeds = all(slot.dtype is not OBJECT for slot in image.inputs)
        """If not, it takes a sequence or a map on trust."""

    def run(self, feeds: Mapping[str, Any], *controls: Array) -> list[Any] | Mismatch:
        """An OBJECT is the Python object itself."""
        results = self.call({name: feeds[name] for name in self._names}, *controls)
        if not isinstance(results, list):
            return Mismatch({}) if results is None else self.explain(results)
        for position in self.image.in_place:
            results[position] = None
        return results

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

    def _constant(self, array: Array) -> Array:
        """The image keeps the strings alive."""
        if array.dtype != object:
            return array
        return np.fromiter(map(id, array.flat), np.int64, array.size)

    def _keep(self, array: Array) -> int:
        self._kept.append(array)
        return int(array.ctypes.data)

    def _table(self, words: Sequence[int]) -> int:
        return self._keep(np.array(words, np.int64))

    def _ports(self, slots: Sequence[Slot], names: Iterable[int] = repeat(0)) -> list[int]:
        """The words of `arrays.Ports`."""
        words: list[int] = []
        for slot, name in zip(slots, names):
            dtype, holding = slot.dtype, _HOLDINGS.get(slot.dtype, Holding.NUMBERS)
            words += name, holding, id(dtype.numpy), dtype.itemsize, slot.address
            words += len(slot.lengths), *slot.lengths
        return [self._table(words), len(slots)]

    def _step(self, step: HostCall) -> list[int]:
        """The words of `binding.Step`."""
        functions = partial(_serve, step), partial(_refuse, step)
        self._kept.append(functions)
        return [*map(id, functions), *self._ports(step.inputs), *self._ports(step.outputs)]


def _serve(step: HostCall, *inputs: Any) -> list[Any]:
    try:
        return [*step.function(*inputs)]
    except ERRORS:
        raise
    except Exception as failure:
        raise _blamed(step, failure) from failure


def _refuse(step: HostCall, results: list[Any]) -> NoReturn:
    try:
        for slot, result in zip(step.outputs, results, strict=True):
            if slot.dtype is not OBJECT:
                rank = np.asarray(result, slot.dtype.numpy).ndim
                if rank != len(slot.lengths):
                    raise ValueError(f"a result has rank {rank}, not {len(slot.lengths)}")
        raise TypeError("a result that should be text is not")
    except Exception as failure:
        raise _blamed(step, failure) from failure


def _blamed(step: HostCall, failure: Exception) -> Exception:
    kind = RuntimeException if isinstance(failure, MemoryError) else InvalidArgument
    return error(kind, f"{step.origin}: {failure}")
