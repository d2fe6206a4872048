"""Writes the kernel of a group. Groups of the same form, such as a model's layers, share one."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import onnxjit.graph as g
from onnxjit import dsl
from onnxjit.compiler.catalog import CATALOG, IN_PLACE
from onnxjit.compiler.elements import Code, Survey, immediate
from onnxjit.compiler.fusion import Group
from onnxjit.core.dtypes import UINT8, DType
from onnxjit.core.layout import flatten
from onnxjit.core.sizes import Atom, Index, Shape, Size, product
from onnxjit.dsl import Pointer, Routine, Target, Value
from onnxjit.graph import Tensor
from onnxjit.graph.views import ViewChain
from onnxjit.kernels.access import SINGLE, Lanes
from onnxjit.kernels.fill import copy_past_caches, fill
from onnxjit.kernels.work import PARAMETERS, Work

_FIRST_ARGUMENT = 2


@dataclass(frozen=True)
class Kernel:
    """Its arguments are the address to write at, those of the form's `loaded`, then `symbols`."""

    routine: Routine
    symbols: tuple[str, ...]
    sizes: tuple[Size, Size, Size]
    """Tasks, cycles and bytes of scratch."""
    checks: tuple[int, ...]
    """For each range check, a position in the form's `computed`."""


class Form:
    """A group with its tensors numbered. `key` is all that its code depends on."""

    def __init__(self, group: Group) -> None:
        self.loaded: list[Tensor] = []
        self.computed: list[Tensor] = []
        self._group, self._numbers = group, dict[tuple[Tensor, bool], int]()
        self._lines: list[Hashable] = [
            group.target.shape,
            _is_cache_copy(group) and group.target.op,
        ]
        self._visit(group.value)
        self.key = tuple(self._lines)

    def _visit(self, tensor: Tensor, in_memory: bool = False) -> int:
        if (tensor, in_memory) in self._numbers:
            return self._numbers[tensor, in_memory]
        line: Hashable
        if tensor in self._group.members and not in_memory:
            line = (
                tensor.op,
                *(self._operand(tensor, position) for position in range(len(tensor.inputs))),
            )
            self.computed.append(tensor)
        elif not in_memory and (number := immediate(tensor)) is not None:
            line = tensor.type, repr(number)
        else:
            if tensor not in self.loaded:
                self.loaded.append(tensor)
            line = tensor.type, self.loaded.index(tensor)
        self._lines.append(line)
        return self._numbers.setdefault((tensor, in_memory), len(self._lines))

    def _operand(self, tensor: Tensor, position: int) -> Hashable:
        if tensor is self._group.anchor:
            if chain := self._group.memory.get(position):
                return self._visit(chain.base, in_memory=True), *(view.op for view in chain.views)
            if CATALOG[type(tensor.op)].reading(position) is IN_PLACE:
                return None
        return self._visit(tensor.inputs[position])


@dataclass(frozen=True)
class _Context:
    group: Group
    work: Work
    pointers: dict[Tensor, Pointer]
    target: Pointer


@dataclass(frozen=True)
class _Operand:
    context: _Context
    tensor: Tensor

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    def survey(self, index: Index) -> Survey:
        survey = Survey(self.context.group)
        survey.read(self.tensor, index)
        return survey

    def code(self, lanes: Lanes, anchor_value: Value | None = None) -> Code:
        return Code(
            self.context.group, self.context.work, self.context.pointers, lanes, anchor_value
        )


class _Source(_Operand):
    def load(self, index: Index, lanes: Lanes = SINGLE) -> Value:
        return self.code(lanes).read(self.tensor, index)

    def addresses(self, index: Index) -> list[Size]:
        return self.survey(index).sizes

    def place(self, index: Index) -> tuple[Pointer, Size] | None:
        x = self.tensor
        while x in self.context.group.members:
            if isinstance(x.op, g.View):
                index = x.op.source(index, x.inputs[0].shape)
            elif x.op != g.Map("copy"):
                return None
            [x] = x.inputs
        base = self.context.pointers.get(x)
        return None if base is None else (base, flatten(index, x.shape))


class _Sink(_Operand):
    """Takes elements of the group's anchor, or of its value if it has none."""

    def store(self, index: Index, value: Value, lanes: Lanes = SINGLE) -> None:
        group, index = self.context.group, self._value_index(index)
        if group.anchor is not None:
            value = self.code(lanes, value).read(group.value, index)
        lanes.store(self.context.target, flatten(index, group.target.shape), value)

    def addresses(self, index: Index) -> list[Size]:
        group, index = self.context.group, self._value_index(index)
        fused = [] if group.anchor is None else _Source(self.context, group.value).addresses(index)
        return [*fused, flatten(index, group.target.shape)]

    def place(self, index: Index) -> tuple[Pointer, Size] | None:
        group = self.context.group
        offset = flatten(index, group.target.shape)
        return (self.context.target, offset) if group.anchor in (None, group.value) else None

    def _value_index(self, index: Index) -> Index:
        for view in reversed(self.context.group.path):
            assert isinstance(view.op, g.Rearrangement)
            index = view.op.undone(view.inputs[0].shape).source(index, view.shape)
        return index


@dataclass(frozen=True)
class _Memory:
    shape: Shape
    base: Pointer
    chain: ViewChain

    def offset(self, index: Index) -> Size:
        return self.chain.offset(index)


def kind_of(group: Group) -> str:
    return "fill" if group.anchor is None else CATALOG[type(group.anchor.op)].write.__name__


def write_kernel(group: Group, form: Form, target: Target) -> Kernel:
    symbols: list[str] = []
    works: list[Work] = []

    def body(arguments: Pointer, begin: Size, end: Size, scratch: Pointer) -> None:
        addresses = [group.target, *form.loaded]

        def symbol_argument(atom: Atom) -> Value:
            assert not atom.startswith("_"), f"the loop variable {atom} is not bound"
            if atom not in symbols:
                symbols.append(atom)
            return (
                arguments + (_FIRST_ARGUMENT + len(addresses) + symbols.index(atom))
            ).load_invariant()

        dsl.builder().free_symbol = symbol_argument
        destination, *pointers = (
            Pointer.at((arguments + position).load_invariant(), tensor.dtype)
            for position, tensor in enumerate(addresses, _FIRST_ARGUMENT)
        )
        works.append(Work(arguments, begin, end, scratch))
        _write_body(_Context(group, works[0], dict(zip(form.loaded, pointers)), destination))

    routine = dsl.define(kind_of(group), PARAMETERS, None, body, target)
    [work] = works
    checks = (
        form.computed.index(x)
        for subject in work.checks
        for x in form.computed
        if x is (group.anchor if subject is None else subject)
    )
    return Kernel(
        routine, tuple(symbols), (work.tasks, work.cycles, work.scratch_bytes), tuple(checks)
    )


def _is_cache_copy(group: Group) -> bool:
    """Whether it copies whole cache lines of a feed into a result that no kernel reads."""
    op, piece = group.target.op, group.value
    if not (group.unread and isinstance(op, g.Concat) and isinstance(piece.op, g.Parameter)):
        return False
    return product(piece.shape[op.axis + 1 :]) * piece.dtype.itemsize % 64 == 0


def _write_body(context: _Context) -> None:
    group, work, anchor = context.group, context.work, context.group.anchor
    if _is_cache_copy(group):
        join = group.target.op
        assert isinstance(join, g.Concat)
        rows, size = product(group.value.shape[: join.axis]), group.value.dtype.itemsize
        length, pitch = (product(x.shape[join.axis :]) * size for x in (group.value, group.target))
        copy_past_caches(
            work,
            context.target.to(UINT8),
            context.pointers[group.value].to(UINT8),
            rows,
            length,
            pitch,
        )
        return
    if anchor is None:
        fill(work, _Sink(context, group.value), _Source(context, group.value))
        return
    entry = CATALOG[type(anchor.op)]
    operands: list[object] = [
        _Memory(x.shape, context.pointers[chain.base], chain)
        if (chain := group.memory.get(n))
        else _Source(context, x)
        for n, x in enumerate(anchor.inputs)
    ]
    if entry.reading(0) is IN_PLACE:
        operands[0] = _Memory(anchor.shape, context.target, ViewChain((), anchor))
    else:
        operands.insert(0, _Sink(context, anchor))
    entry.write(work, anchor.op, *operands)
