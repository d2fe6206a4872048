"""Turns a lowered function into the driver's instructions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce

import onnxjit.graph as g
from onnxjit.compiler import costs
from onnxjit.compiler.codegen import Form, Kernel, kind_of, write_kernel
from onnxjit.compiler.fusion import Group, fuse
from onnxjit.compiler.in_place import Overwrite
from onnxjit.compiler.memory import plan_stage
from onnxjit.compiler.waves import in_waves
from onnxjit.core.layout import flatten
from onnxjit.core.sizes import (
    Expression,
    Shape,
    Size,
    maximum,
    minimum,
    product,
    round_up,
    symbols_of,
)
from onnxjit.dsl import Routine, Target
from onnxjit.graph import Function, Tensor
from onnxjit.kernels.work import THREADS
from onnxjit.native import pool
from onnxjit.native.assembler import Assembler
from onnxjit.native.driver import Code, Frame
from onnxjit.native.heap import ALIGNMENT
from onnxjit.native.image import GuardSite, HostCall, Image, LaunchSite, Slot

_ANY_SIZE, _TWICE = 16, 1  # how much larger than asked for a reused block may be, in doublings
_STAGGER = 5 * ALIGNMENT  # between slots, so that tensors of round sizes do not share cache sets

Step = Group | Tensor


def emit(
    function: Function, target: Target, written: Callable[[Routine], None]
) -> tuple[Image, dict[Tensor, int]]:
    """The image, less its object code and constants, and the constants' registers."""
    emitter = _Emitter(target, written)
    asm, image = emitter.asm, emitter.image
    asm.symbols |= {
        THREADS.atom: Frame.crew + pool.Crew.threads,
        g.RUN_NUMBER.atom: Frame.run_number,
        g.SESSION_SEED.atom: Frame.seed,
    }
    for parameter in function.parameters:
        lengths = [
            asm.symbol(size.atom)
            for size in parameter.op.infer().shape
            if isinstance(size, Expression)
        ]
        assert len(lengths) == parameter.rank, "every length of an input is a symbol of its own"
        image.inputs.append(Slot(parameter.dtype, asm.register(), tuple(lengths)))
    blocks, results = [asm.block() for _ in function.results], function.results
    function = replace(function, results=_without_reshapes(results))
    emitter.function(function, [slot.address for slot in image.inputs], blocks, outermost=True)
    image.outputs = [emitter.slot(x, block) for x, block in zip(results, blocks)]
    asm.finish()
    image.code, image.registers, image.blocks = asm.code, asm.registers, asm.blocks
    image.symbols = {str(name): register for name, register in asm.symbols.items()}
    return image, emitter.constants


def _without_reshapes(results: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """What must be stored anyway is stored in the result's block, whatever shape it is given."""
    stored: dict[Tensor, None] = {}
    for x in results:
        if isinstance(x.op, g.Reshape) and isinstance(x.inputs[0].op, g.Scatter | g.Concat):
            [base] = x.inputs
            is_free = base not in stored and base not in results
            x = base if is_free and not isinstance(base.op, Overwrite) else x
        stored[x] = None
    return tuple(stored)


def _defined(step: Step) -> Iterable[str]:
    match step:
        case Tensor(g.ReadSizes(symbols) | g.Compound(defines=symbols)):
            return symbols
    return ()


def _stages(steps: Sequence[Step], facts: g.Facts | None) -> list[tuple[list[Tensor], list[Step]]]:
    """Guards and steps. A guard that the `facts` have learnt from is checked as soon as its symbols
    have values, because the steps before it in the trace may already rely on what it says."""
    stages: list[tuple[list[Tensor], list[Step]]] = [([], [])]
    first_known: dict[str, int] = {}
    for step in steps:
        if isinstance(step, Tensor) and isinstance(step.op, g.Guard):
            condition = step.op.condition
            early = facts and condition not in facts.fenced
            numbers = (first_known.get(atom, 0) for atom in symbols_of(condition.margin) if early)
            stages[max(numbers, default=-1)][0].append(step)
            continue
        stages[-1][1].append(step)
        if symbols := _defined(step):
            first_known |= dict.fromkeys(symbols, len(stages))
            stages.append(([], []))
    return stages


def _bytes(kind: g.Type) -> Size:
    return product(kind.shape) * kind.dtype.itemsize


def _shapes(values: Iterable[Tensor | g.Type]) -> list[Shape]:
    return [x.shape for x in values]


def _state_shapes(op: g.Loop) -> list[Shape]:
    return _shapes(op.bodies[0].parameters[1 : 1 + op.carried])


class _Emitter:
    def __init__(self, target: Target, written: Callable[[Routine], None]) -> None:
        self._written = written
        self.target, self.asm, self.image = target, Assembler(), Image()
        self.kernels: dict[Hashable, Kernel] = {}
        self._costs: dict[Hashable, tuple[Size, Size]] = {}
        self.constants: dict[Tensor, int] = {}
        self._loop_name: str | None = None
        """The innermost loop. Arenas in one are kept from step to step."""
        self._retries: list[int] | None = None
        """The jumps to the next version of that loop's body, if it has one."""
        self._addresses: dict[Tensor, int] = {}
        self._compound_blocks: dict[Tensor, list[int]] = {}

    def function(
        self,
        function: Function,
        arguments: Sequence[int],
        blocks: Sequence[int],
        outermost: bool = False,
    ) -> None:
        """`arguments` hold the parameters' addresses, and `blocks` receive the results."""
        asm, steps = self.asm, fuse(function)
        results = dict(zip(function.results, blocks))
        self._addresses |= dict(zip(function.parameters, arguments)) | results
        forms = {step: Form(step) for step in steps if isinstance(step, Group)}
        facts = function.facts if outermost else None
        stages = [(guards, in_waves(stage, forms)) for guards, stage in _stages(steps, facts)]
        last_use = {
            x: number
            for number, wave in enumerate(wave for _, waves in stages for wave in waves)
            for x in (
                wave.inputs
                if isinstance(wave, Tensor)
                else (x for group in wave for x in (group.target, *forms[group].loaded))
            )
        }
        number, arenas = 0, dict[int, list[int]]()
        for guards, waves in stages:
            for guard in guards:
                self._guard(guard)
            lives: dict[Tensor, tuple[int, int]] = {}
            for first, wave in enumerate(waves, number):
                for group in wave if isinstance(wave, list) else ():
                    if isinstance(group.target.op, Overwrite):
                        self._addresses[group.target] = self.address(group.target.inputs[0])
                    else:
                        lives.setdefault(group.target, (first, last_use[group.target]))
            for tensor in [x for x in lives if x in results]:
                asm.emit(Code.RESERVE, results[tensor], asm.size(_bytes(tensor.type)), _TWICE)
                del lives[tensor]
            if lives:
                arenas.setdefault(max(last for _, last in lives.values()), []).append(
                    self._arena(lives)
                )
            for wave in waves:
                if isinstance(wave, Tensor):
                    self._direct(wave)
                else:
                    launched = [group for group in wave if not group.is_empty]
                    for group in launched:
                        self._launch(group, forms[group], waits=group is not launched[-1])
                for arena in arenas.pop(number, []) if self._loop_name is None else ():
                    asm.emit(Code.RELEASE, arena)
                number += 1

    def address(self, tensor: Tensor) -> int:
        if isinstance(tensor.op, g.Pick):
            return self._compound_blocks[tensor.inputs[0]][tensor.op.position]
        if tensor not in self._addresses:
            assert tensor.is_constant
            self._addresses[tensor] = self.constants[tensor] = self.asm.register()
        return self._addresses[tensor]

    def slot(self, tensor: Tensor, address: int) -> Slot:
        # NumPy refuses even an empty array whose other lengths overflow.
        self.asm.size(product(maximum(n, 1) for n in tensor.shape) * tensor.dtype.itemsize)
        return Slot(tensor.dtype, address, tuple(map(self.asm.size, tensor.shape)))

    def _guard(self, tensor: Tensor) -> None:
        guard = tensor.op
        assert isinstance(guard, g.Guard)
        asm, margin, exact = self.asm, guard.condition.margin, guard.condition.exact
        if guard.message is None and self._retries is not None:
            for test in [1 + minimum(margin, 0), 1 - maximum(margin, 0)][: 1 + exact]:
                self._retries.append(asm.emit(Code.JUMP_UNLESS, asm.size(test), 0))
            return
        position = asm.emit(Code.GUARD, asm.size(margin), exact)
        subjects = (self._loop_name,) if guard.message is None else guard.subjects
        self.image.guards[position] = GuardSite(tensor.origin, guard.message, subjects)

    def _arena(self, lives: dict[Tensor, tuple[int, int]]) -> int:
        asm, arena = self.asm, self.asm.block()
        slots, offsets = plan_stage(lives), [asm.size(0)]
        spaced = cache(lambda size: round_up(size, ALIGNMENT) + _STAGGER)
        for slot in slots:
            sizes = [asm.size(spaced(size)) for size in slot.sizes]
            largest = reduce(lambda a, b: asm.compute(Code.MAXIMUM, a, b), sizes)
            offsets.append(asm.compute(Code.ADD, offsets[-1], largest))
        asm.emit(Code.RESERVE, arena, offsets[-1], _ANY_SIZE)
        for slot, offset in zip(slots, offsets):
            self._addresses |= dict.fromkeys(slot.tensors, asm.compute(Code.ADD, arena, offset))
        return arena

    def _launch(self, group: Group, form: Form, *, waits: bool) -> None:
        asm, image = self.asm, self.image
        if form.key not in self.kernels:
            self.kernels[form.key] = write_kernel(group, form, self.target)
            self._written(self.kernels[form.key].routine)
            self._costs[form.key] = costs.operations(form), costs.traffic(group, form)
        kernel, target = self.kernels[form.key], self.address(group.target)
        if (offset := flatten(group.start, group.target.shape) * group.target.dtype.itemsize) != 0:
            target = asm.compute(Code.ADD, target, asm.size(offset))
        if (name := kernel.routine.name) not in image.kernels:
            image.kernels[name] = asm.register()
        arguments = [target, *map(self.address, form.loaded), *map(asm.symbol, kernel.symbols)]
        for x in form.computed:  # the kernel's own arithmetic on their indices is unchecked
            asm.size(x.size)
        tasks, *others = kernel.sizes
        tasks *= minimum(
            group.value.size, 1
        )  # so a kernel may assume that it has something to write
        position = asm.launch(
            len(image.launches), image.kernels[name], [tasks, *others], arguments, waits=waits
        )
        main = group.target if group.anchor is None else group.anchor
        origins = tuple(dict.fromkeys(x.origin for x in [main, *form.computed]))
        checks = tuple(form.computed[check].origin for check in kernel.checks)
        is_piece = main is group.target and group.value is not main
        shapes = tuple(x.shape for x in (*([group.value] if is_piece else main.inputs), main))
        image.launches[position] = LaunchSite(
            kind_of(group), name, origins, shapes, checks, *self._costs[form.key]
        )

    def _direct(self, tensor: Tensor) -> None:
        """A step that the driver runs without a kernel."""
        asm, op, inputs = self.asm, tensor.op, list(map(self.address, tensor.inputs))
        if isinstance(op, g.ReadSizes):
            for number, name in enumerate(op.symbols):
                asm.emit(
                    Code.LOAD,
                    asm.symbol(name),
                    asm.compute(Code.ADD, inputs[0], asm.size(8 * number)),
                )
            return
        assert isinstance(op, g.Compound)
        blocks = self._compound_blocks[tensor] = [asm.block() for _ in op.types]
        if isinstance(op, g.If):
            self._branch(op, inputs, blocks)
        elif isinstance(op, g.Loop):
            self._loop(op, tensor.inputs, inputs, blocks)
        else:
            assert isinstance(op, g.Host)
            self._call_host(op, tensor, inputs, blocks)

    def _define(self, symbols: frozenset[str], shapes: Iterable[tuple[Shape, Shape]]) -> None:
        """Give those of the symbols that are in each first shape the second's lengths, all at once."""
        asm = self.asm
        values = [
            (size.atom, asm.compute(Code.COPY, asm.size(length)))
            for shape, lengths in shapes
            for size, length in zip(shape, lengths)
            if isinstance(size, Expression) and size.is_symbol and size.atom in symbols
        ]
        for name, value in values:
            asm.emit(Code.COPY, asm.symbol(name), value)

    def _branch(self, op: g.If, inputs: list[int], blocks: list[int]) -> None:
        asm = self.asm
        holds = asm.compute(Code.LOAD_BOOL, inputs[0])
        fails = asm.compute(Code.ADD, asm.compute(Code.MULTIPLY, holds, asm.size(-1)), asm.size(1))
        for body, taken, arguments in zip(op.bodies, (holds, fails), op.captures(inputs[1:])):
            with asm.only_if(taken):
                self.function(body, arguments, blocks)
                self._define(op.defines, zip(_shapes(op.types), _shapes(body.results)))

    def _loop(
        self, op: g.Loop, tensors: Sequence[Tensor], inputs: list[int], blocks: list[int]
    ) -> None:
        """The body writes each new state beside the old one, and then the two change places."""
        asm, count, shapes = self.asm, op.carried, _shapes(op.types)
        zero, state, stacks = asm.size(0), blocks[:count], blocks[count:]
        for block, x, address in zip(state, tensors[2:], inputs[2:]):
            asm.emit(Code.WRITE, block, zero, address, asm.size(_bytes(x.type)))
        for block in stacks:
            asm.emit(Code.WRITE, block, zero, zero, zero)
        self._define(op.defines, ((shape, (0,) * len(shape)) for shape in shapes[count:]))
        self._define(op.varying, zip(_state_shapes(op), _shapes(tensors[2:])))
        left, going = asm.compute(Code.LOAD, inputs[0]), asm.compute(Code.LOAD_BOOL, inputs[1])
        step, *filled = (asm.compute(Code.COPY, zero) for _ in range(1 + len(stacks)))
        own, results = (
            [asm.compute(Code.ADDRESS, step), *state],
            [asm.block() for _ in range(1 + len(blocks))],
        )
        top, outer = asm.position, (self._loop_name, self._retries)
        with asm.only_if(asm.compute(Code.MINIMUM, left, going)):
            pending = asm.compute(Code.COPY, asm.size(1))
            for body, captures in zip(op.bodies, op.captures(inputs[2 + count :], len(own))):
                last = body is op.bodies[-1]
                self._loop_name, self._retries = op.name, None if last else []
                with asm.only_if(pending):
                    self.function(body, [*own, *captures], results)
                    self._end_step(op, body, step, zip(stacks, filled, results[1 + count :]))
                    # A symbol named as the loop tells the next trace that its last body is of use.
                    asm.emit(Code.COPY, asm.symbol(op.name) if last else pending, zero)
                for jump in self._retries or ():
                    asm.code[jump + 2] = asm.position
            for old, new in zip(state, results[1:]):
                spare = asm.compute(Code.COPY, old)
                asm.emit(Code.COPY, old, new)
                asm.emit(Code.COPY, new, spare)
            asm.emit(Code.LOAD_BOOL, going, results[0])
            asm.emit(Code.ADD, step, step, asm.size(1))
            asm.emit(Code.ADD, left, left, asm.size(-1))
            asm.jump(top)
        self._loop_name, self._retries = outer
        self._define(op.defines, zip(shapes, _state_shapes(op)))
        for steps, *_ in shapes[count:][:1]:
            if isinstance(steps, Expression) and steps.is_symbol and steps.atom in op.defines:
                asm.emit(Code.COPY, asm.symbol(steps.atom), step)

    def _end_step(
        self, op: g.Loop, body: Function, step: int, stacks: Iterable[tuple[int, int, int]]
    ) -> None:
        """`stacks` has, for each item, the stack's block, its bytes so far and the item's block."""
        asm, kinds, items = self.asm, op.types[op.carried :], body.results[1 + op.carried :]
        for (stack, used, block), kind, item in zip(stacks, kinds, items):
            self._require_same_lengths(op, kind, item, step)
            size = asm.size(_bytes(item.type))
            asm.emit(Code.WRITE, stack, used, block, size)
            asm.emit(Code.ADD, used, used, size)
        self._define(op.defines, ((kind.shape[1:], x.shape) for kind, x in zip(kinds, items)))
        self._define(op.varying, zip(_state_shapes(op), _shapes(body.results[1:])))

    def _require_same_lengths(self, op: g.Loop, stack: g.Type, item: Tensor, step: int) -> None:
        for size, length in zip(stack.shape[1:], item.shape):
            if symbols_of(size) & op.defines:
                with self.asm.only_if(step):
                    position = self.asm.emit(Code.GUARD, self.asm.size(size - length), 1)
                message = "a loop's output changes its shape from one step to the next"
                self.image.guards[position] = GuardSite(item.origin, message, ())

    def _call_host(self, op: g.Host, tensor: Tensor, inputs: list[int], blocks: list[int]) -> None:
        asm = self.asm
        operands = tuple(map(self.slot, tensor.inputs, inputs))
        results = tuple(
            Slot(kind.dtype, block, tuple(asm.register() for _ in kind.shape))
            for kind, block in zip(op.types, blocks)
        )
        asm.emit(Code.CALL_HOST, len(self.image.host_calls))
        self.image.host_calls.append(HostCall(tensor.origin, op.function, operands, results))
        for kind, slot in zip(op.types, results):
            for size, length in zip(kind.shape, slot.lengths):
                if isinstance(size, Expression) and size.is_symbol and size.atom in op.defines:
                    asm.emit(Code.COPY, asm.symbol(size.atom), length)
                else:
                    position = asm.emit(
                        Code.GUARD, asm.compute(Code.ADD, length, asm.size(-size)), 1
                    )
                    self.image.guards[position] = GuardSite(
                        tensor.origin, "a result does not have the shape {}", (kind.shape,)
                    )
