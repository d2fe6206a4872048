"""Writes the driver's instructions, and turns symbolic sizes into arithmetic on its registers."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from onnxjit.core.sizes import Atom, Size, terms_of
from onnxjit.native.driver import Code, Frame

UNSET = -(2**63)
"""What a symbol's register holds until a run defines it."""
_ARITHMETIC = {"//": Code.DIVIDE, "min": Code.MINIMUM, "max": Code.MAXIMUM}


class Assembler:
    def __init__(self) -> None:
        self.code: list[int] = []
        self.registers = [0] * Frame.words
        """What each holds when a run starts."""
        self.blocks: list[int] = []
        self.symbols: dict[str, int] = {}
        self._constants: dict[int, int] = {}
        self._computed: ChainMap[object, int] = ChainMap()
        self._gathered = self._most_gathered = 0

    @property
    def position(self) -> int:
        return len(self.code)

    def emit(self, code: Code, *operands: int) -> int:
        """Returns the instruction's position."""
        self.code += [code, *operands]
        return self.position - 1 - len(operands)

    def register(self, value: int = 0) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def block(self) -> int:
        self.blocks.append(self.register())
        return self.blocks[-1]

    def symbol(self, name: str) -> int:
        if name not in self.symbols:
            self.symbols[name] = self.register(UNSET)
        return self.symbols[name]

    def size(self, size: Size) -> int:
        """A register that holds the size, computed here unless an earlier one still holds it."""
        if isinstance(size, int):
            if not UNSET <= size < -UNSET:  # a run that gets here stops with an overflow
                return self._fold(Code.ADD, [self.size(UNSET)] * 2)
            if size not in self._constants:
                self._constants[size] = self.register(size)
            return self._constants[size]
        if size not in self._computed:
            terms = (
                self._fold(
                    Code.MULTIPLY,
                    [*map(self._atom, atoms), *[self.size(n)] * (n != 1 or not atoms)],
                )
                for atoms, n in sorted(terms_of(size).items(), reverse=True)
            )
            self._computed[size] = self._fold(Code.ADD, list(terms))
        return self._computed[size]

    def compute(self, code: Code, *operands: int) -> int:
        """A new register, for the result of an instruction."""
        result = self.register()
        self.emit(code, result, *operands)
        return result

    def launch(
        self,
        number: int,
        kernel: int,
        sizes: Sequence[Size],
        arguments: Sequence[int],
        *,
        waits: bool,
    ) -> int:
        """`sizes` are the tasks, the cycles and the bytes of scratch."""
        self._gathered += 2 + len(arguments)
        self._most_gathered = max(self._most_gathered, self._gathered)
        self._gathered *= waits
        return self.emit(
            Code.LAUNCH, number, waits, kernel, *map(self.size, sizes), len(arguments), *arguments
        )

    @contextmanager
    def only_if(self, positive: int) -> Iterator[None]:
        """Instructions that are skipped unless the register is positive."""
        jump = self.emit(Code.JUMP_UNLESS, positive, 0)
        self._computed = self._computed.new_child()
        yield
        self._computed = self._computed.parents
        self.code[jump + 2] = self.position

    def jump(self, position: int) -> None:
        self.emit(Code.JUMP_UNLESS, self.size(0), position)

    def finish(self) -> None:
        self.emit(Code.FINISH)
        self.registers[Frame.arguments] = len(self.registers)
        self.registers += [0] * self._most_gathered

    def _atom(self, atom: Atom) -> int:
        if atom.operation == "symbol":
            return self.symbol(atom)
        return self._fold(_ARITHMETIC[atom.operation], [*map(self.size, atom.operands)])

    def _fold(self, code: Code, registers: list[int]) -> int:
        def combine(left: int, right: int) -> int:
            if (key := (code, left, right)) not in self._computed:
                self._computed[key] = self.compute(code, left, right)
            return self._computed[key]

        return reduce(combine, registers)
