"""Random valid models, compiled between fences, against onnxruntime and the evaluator."""

import contextlib
import copy

import numpy as np
import onnx
from onnx import helper

from onnxjit.core.errors import ERRORS
from tests.fuzz.fences import fenced
from tests.fuzz.layers import Layers
from tests.fuzz.oracles import Invalid, difference, distance, is_float, model_of, port
from tests.fuzz.runner import Finding, lanes_for, session_for
from tests.fuzz.steps import TYPES, need

_OPSETS = [7, 9, 10, 11, 12, 13, 14, 16, 17, 18, 18, 19, 20, 21, 21, 22, 23, 23, 24, 25, 26]
_RUNS = 3
# The bound on a loop's error comes from its first step, so its body must be smooth.
_SMOOTH = (
    "step_transpose step_slice step_concat rows_dense rows_softmax rows_normalize image_convolve"
)


class RandomModel(Layers):
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        super().__init__(rng, int(rng.choice(_OPSETS)), _RUNS, lanes_for(seed))
        self.family = self.pick("step step image rows")
        self.pool.append(self.first_input())
        self.grow(self.pick([1, 2, 4, 6, 10]))
        self.outputs = list(
            dict.fromkeys([self.pool[-1], *self.some(self.pool, self.pick([0, 0, 1, 2]))])
        )
        ports = [port(x.name, x.dtype, self.declared_shape(x)) for x in self.inputs]
        self.model = model_of(
            self.nodes, ports, [x.name for x in self.outputs], self.weights, self.opset
        )

    def first_input(self):
        """Each axis is a list of the lengths that it may have, and whether it may vary."""
        dtype, batch = self.pick("f4 f4 f4 f4 f4 f4 f2 f8"), ([1, 1, 2, 3], True)
        if self.family == "image":
            count = self.pick([1, 2, 2, 2, 2, 3])
            sides = [*self.lengths, 7, 14, 28, 45] if count < 3 else [1, 3, 4, 7]
            axes = [batch, ([self.pick([3, self.width()])], False), *[(sides, True)] * count]
        elif self.family == "rows":
            axes = [batch, ([*self.lengths, 70], True), ([self.width()], False)][
                self.pick([0, 0, 1]) :
            ]
        else:
            dtype, rank = self.pick(TYPES), self.pick([0, 1, 2, 2, 3, 3, 4, 5])
            axes = [
                (self.lengths if axis < 3 else [1, 2, 3], True)
                for axis in self.rng.permutation(rank)
            ]
        chance, columns = self.pick([0, 0.5, 0.5, 1]), []
        for lengths, may_vary in axes:
            first = self.pick(lengths) * (self.rng.random() > 0.02)
            varies = may_vary and self.maybe(True, chance)
            columns.append(
                [first, self.pick(lengths), self.pick([0, 1, *lengths])]
                if varies
                else [first] * _RUNS
            )
        arrays = [self.array([column[run] for column in columns], dtype) for run in range(_RUNS)]
        if is_float(arrays[1]) and arrays[1].size and self.maybe(True, 0.4):
            places = self.rng.integers(arrays[1].size, size=self.pick([1, 1, 3]))
            arrays[1].flat[places] = self.some([np.nan, np.inf, -np.inf], len(places))
        return self.feed(arrays)

    def declared_shape(self, x):
        lengths = zip(*(array.shape for array in x.arrays.values()))
        return [
            n[0] if len(set(n)) == 1 else self.pick([None, "n", f"n{a}"])
            for a, n in enumerate(lengths)
        ]

    def grow(self, count, steps=None):
        for _ in range(4 * count):
            family = self.pick([self.family, self.family, "step", self.pick("step image rows")])
            step = self.pick(steps or [name for name in dir(self) if name.startswith(family + "_")])
            step = step if steps or self.maybe(True, 0.8) else self.pick("step_unary step_binary")
            x = self.pool[-1] if self.maybe(True, 0.8) else self.pick(self.pool)
            marks = len(self.nodes), len(self.inputs), len(self.pool), dict(self.weights)
            try:
                if not step.startswith("step_") and not is_float(x.arrays[0]):
                    x = self.as_type(x, "f4")
                self.pool.append(getattr(self, step)(x))
                if not (count := count - 1):
                    return
            except Invalid:
                del self.nodes[marks[0] :], self.inputs[marks[1] :], self.pool[marks[2] :]
                for name in self.weights.keys() - marks[3]:
                    del self.weights[name]

    def inner(self, x, steps=None):
        """A body that starts from `x`. Its weights and feeds are the outer graph's."""
        need(self.depth < 2)
        inner = copy.copy(self)
        inner.nodes, inner.pool, inner.depth = [], [x], self.depth + 1
        inner.grow(self.pick([1, 2, 3]), steps)
        return inner

    def body(self, inner, inputs, outputs):
        """The graph, what it reads from outside, and its error."""
        outputs = [inner.add("Identity", x) for x in outputs]
        ports = [[port(x.name, x.dtype) for x in side] for side in (inputs, outputs)]
        made = {*(x.name for x in inputs), *(name for node in inner.nodes for name in node.output)}
        captures = [
            x for node in inner.nodes for x in self.reads[node.output[0]] if x.name not in made
        ]
        error = max(x.errors[run] for x in outputs for run in self.runs)
        return helper.make_graph(inner.nodes, next(self.names), *ports), captures, error

    def step_if(self, x):
        branches = [self.inner(x) for _ in range(2)]
        need(len({(b.pool[-1].dtype, b.pool[-1].ndim) for b in branches}) == 1)
        (then, *first), (otherwise, *second) = (self.body(b, [], b.pool[-1:]) for b in branches)
        if self.maybe(True):
            test = self.feed([np.array(run % 2 == 0) for run in range(_RUNS)])
        else:
            test = self.add("Greater", self.add("Size", x), np.int64(x.size - self.pick([0, 1])))
        return self.add(
            "If",
            test,
            then_branch=then,
            else_branch=otherwise,
            captures=first[0] + second[0],
            inner_error=max(first[1], second[1]),
        )

    def step_loop(self, x):
        state = self.value(x.arrays)
        state.errors = x.errors
        step, going = (self.value(dict.fromkeys(range(_RUNS), np.array(v))) for v in (0, True))
        inner = self.inner(state, _SMOOTH)
        y, item = inner.pool[-1], self.pick(inner.pool)
        need((y.dtype, y.ndim) == (x.dtype, x.ndim) and x.size < 1 << 12)
        if self.maybe(True):
            y = inner.add("Add", y, inner.as_type(step, y.dtype))
        body, captures, error = self.body(
            inner, [step, going, state], [going, y, item][: self.pick([2, 3])]
        )
        trips = (
            self.feed([np.array(self.pick([1, 2, 3])) for _ in range(_RUNS)])
            if self.maybe(True)
            else np.int64(2)
        )
        results = self.add(
            "Loop",
            trips,
            np.True_,
            x,
            body=body,
            captures=captures,
            inner_error=4 * error,
            outputs=len(body.output) - 1,
        )
        return self.pick(results) if isinstance(results, list) else results

    def step_scan(self, x):
        need(self.opset >= 11 and x.size and all(x.arrays[run].size for run in self.runs))
        axis = self.axis(x)
        start = self.add("Gather", x, np.int64(0), axis=axis)
        state, item = (self.value(start.arrays) for _ in range(2))
        inner = self.inner(item, _SMOOTH)
        total = inner.add(self.pick("Add Max"), state, item)
        body, captures, error = self.body(inner, [state, item], [total, inner.pool[-1]])
        ways = {f"scan_{side}_directions": [self.pick([0, 1])] for side in ("input", "output")}
        return self.pick(
            self.add(
                "Scan",
                start,
                x,
                body=body,
                num_scan_inputs=1,
                scan_input_axes=[axis],
                captures=captures,
                inner_error=4 * error,
                outputs=2,
                **ways,
            )
        )

    def feeds(self, run):
        return {x.name: x.arrays.get(run, x.arrays[0]) for x in self.inputs}


def text_of(model):
    brief = copy.deepcopy(model)
    for weight in brief.graph.initializer:
        if len(weight.raw_data) > 96:
            weight.ClearField("raw_data")
    return onnx.printer.to_text(brief)


def check(seed, show=False):
    case = RandomModel(seed)
    if show:
        shapes = [{name: x.shape for name, x in case.feeds(run).items()} for run in range(_RUNS)]
        print(text_of(case.model), *shapes, f"valid runs: {case.runs}", sep="\n", flush=True)
    session = session_for(case.model, seed)
    for run in range(_RUNS):
        feeds = {name: fenced(x) for name, x in case.feeds(run).items()}
        if run not in case.runs:  # it may be refused, but must stay within the fences
            with contextlib.suppress(*ERRORS):
                session.run(None, feeds)
            continue
        for got, x in zip(session.run(None, feeds), case.outputs, strict=True):
            if distance(got, x.arrays[run]) > x.errors[run]:
                operators = " ".join(node.op_type for node in case.nodes)
                raise Finding(
                    f"{x.name} in run {run} of {operators}\n{difference(got, x.arrays[run], x.errors[run])}"
                )
