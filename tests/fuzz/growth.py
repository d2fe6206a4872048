"""A random graph as it grows, with the value of each tensor for each of a few sets of feeds.

Each value carries a bound on its rounding error, found by disturbing the node's inputs by theirs.
A node that would make too much of them, such as a Floor just below a whole number, is left out.
"""

import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

from tests.fuzz.oracles import Invalid, Oracle, distance, is_float, magnitude

_MOST_ELEMENTS = 1 << 21
_EXACT = """Abs ArgMax ArgMin Ceil CenterCropPad Clip Compress Concat ConstantOfShape DepthToSpace
Dropout Expand EyeLike Flatten Floor Gather GatherElements GatherND GlobalMaxPool Hardmax Identity
Max MaxPool Min Neg OneHot Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Round Sign Slice
SpaceToDepth Split Squeeze ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze Where Cast
CastLike"""
_ROUNDED = "QuantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul QLinearAdd QLinearMul"


@dataclass(eq=False)
class Value:
    name: str
    arrays: dict
    """By the number of the set of feeds, as are the errors."""
    errors: dict
    is_weight: bool = False

    def __getattr__(self, name):
        return getattr(self.arrays[0], name)


class Growth:
    def __init__(self, rng, opset, runs):
        self.rng, self.opset, self.runs = rng, opset, list(range(runs))
        """`runs` are the sets of feeds that are still valid."""
        self.nodes, self.inputs, self.weights = [], [], {}
        self.depth = 0
        """How many bodies it is within."""
        self.reads = {}
        """The values that a node reads, by its first output."""
        self.names = (f"v{number}" for number in itertools.count())

    def feed(self, arrays):
        self.inputs.append(self.value(dict(enumerate(arrays))))
        return self.inputs[-1]

    def value(self, arrays):
        return Value(next(self.names), arrays, dict.fromkeys(arrays, 0))

    def constant(self, array):
        """Now and then it is fed instead."""
        arrays = [np.array(array, order="C")] * (max(self.runs) + 1)
        if self.rng.random() < 0.08:
            return self.feed(arrays)
        x = self.value(dict(enumerate(arrays)))
        self.weights[x.name], x.is_weight = arrays[0], True
        return x

    def add(self, op, *inputs, outputs=1, domain="", captures=(), inner_error=0, **named):
        """Each named value is an input or an attribute, or is left out, as the opset has it."""
        inputs, named = list(inputs), {k: v for k, v in named.items() if v is not None}
        if not domain:
            if not onnx.defs.has(op, self.opset):
                raise Invalid
            schema = onnx.defs.get_schema(op, self.opset)
            inputs += [named.pop(formal.name, None) for formal in schema.inputs[len(inputs) :]]
            named = {k: np.asarray(v).tolist() for k, v in named.items() if k in schema.attributes}
        while inputs and inputs[-1] is None:
            inputs.pop()
        if any(isinstance(value, list) and not value for value in named.values()):
            raise Invalid
        inputs = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        results = [self.value({}) for _ in range(outputs)]
        names = [[x.name if x else "" for x in side] for side in (inputs, results)]
        node = helper.make_node(op, *names, domain=domain, **named)
        reads = self.reads[results[0].name] = [*filter(None, inputs), *captures]
        self._evaluate(node, reads, results, inner_error)
        self.nodes.append(node)
        return results[0] if outputs == 1 else results

    def _evaluate(self, node, inputs, results, inner_error):
        fed = {x.name: x for x in inputs if not x.is_weight}
        weights = {x.name: x.arrays[0] for x in inputs if x.is_weight}
        oracle = Oracle(node, {name: x.arrays[0] for name, x in fed.items()}, weights, self.opset)
        valid = []
        for run in self.runs:
            feeds = {name: x.arrays[run] for name, x in fed.items()}
            try:
                arrays = oracle.onnxruntime(feeds)
                if any(x.size > _MOST_ELEMENTS or x.ndim > 6 for x in arrays):
                    raise Invalid
                errors = self._errors(oracle, fed, run, arrays, inner_error)
                settled = oracle.settle(feeds, arrays, errors)
                if settled is not arrays and self.depth:  # onnxruntime must run the whole body
                    raise Invalid
                for x, array, error in zip(results, settled, errors):
                    x.arrays[run], x.errors[run] = array, error
                valid.append(run)
            except Invalid:
                if run == 0 or self.rng.random() < 0.8:
                    raise
        self.runs[:] = valid

    def _errors(self, oracle, fed, run, arrays, inner_error):
        op, errors = oracle.node.op_type, np.zeros(len(arrays))
        # The minimum or maximum of two zeros may have either sign, which a division makes much of.
        divisor = fed.get(oracle.node.input[-1]) if op in ("Reciprocal", "Div") else None
        if divisor is not None and divisor.name in self.reads and not divisor.arrays[run].all():
            raise Invalid
        # A near tie shows only when the two move towards each other.
        draws = 3 if all(map(is_float, arrays)) and op != "Hardmax" else 40
        for sign in (1, -1, None, *[0] * draws) if any(x.errors[run] for x in fed.values()) else ():
            moved = {n: self._disturbed(x.arrays[run], x.errors[run], sign) for n, x in fed.items()}
            errors = np.maximum(errors, list(map(distance, oracle.onnxruntime(moved), arrays)))
            if np.isinf(errors).any():
                raise Invalid
        largest = max(
            (magnitude(x.arrays[run]) for x in fed.values() if is_float(x.arrays[0])), default=0
        )
        for number, array in enumerate(arrays):
            size = magnitude(array)
            # Between operators float16 is kept wider, where it need not have overflowed.
            overflows = array.dtype == np.float16 and op != "Cast" and np.isinf(array).any()
            if overflows and not any(np.isinf(x.arrays[run]).any() for x in fed.values()):
                raise Invalid
            if is_float(array) and op not in _EXACT.split():
                # onnxruntime's float64 kernels often work in float32.
                epsilon = max(2 * float(ml_dtypes.finfo(array.dtype).eps), 1e-5)
                errors[number] += epsilon * max(size, largest, 0.1) + inner_error
            elif op in _ROUNDED.split():
                errors[number] = max(errors[number], 1)
            elif not is_float(array) and errors[number] and array.itemsize > 1:
                raise Invalid
            if errors[number] > 0.03 * max(size, 1):
                raise Invalid
        return errors

    def _disturbed(self, array, error, sign):
        if not error:
            return array
        if sign is None:  # what is zero but for rounding may come out as exactly zero
            return np.asarray(np.where(abs(array) <= error, 0, array), array.dtype)
        moved = array + error * (sign or self.rng.choice([-1.0, 1.0], array.shape))
        if not is_float(array):
            moved = np.clip(moved, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
        return np.asarray(moved, array.dtype)
