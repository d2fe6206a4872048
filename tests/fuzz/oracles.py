"""What one node should give: by onnxruntime, with ONNX's reference to settle a dispute."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import onnxjit.graph as g
from onnxjit.core import dtypes
from onnxjit.core.errors import ERRORS
from onnxjit.ops import load_model, trace_model
from tests.fuzz.disputes import FAULTS, UNSPECIFIED, is_listed
from tests.fuzz.runner import Finding, in_oracle
from tests.models import load


class Invalid(Exception):
    """The node has no value that the oracles agree on."""


def is_float(array):
    return dtypes.from_numpy(array.dtype).is_float


def magnitude(array):
    array = array.astype(np.float64)
    return np.abs(array[np.isfinite(array)]).max(initial=0)


def distance(got, want):
    """The largest difference, which is infinite unless shapes, NaNs and infinities agree."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return np.inf
    if not is_float(want):
        wide = np.uint64 if want.dtype == np.uint64 else np.int64
        low, high = np.sort(np.stack([got, want]).astype(wide).reshape(2, -1), 0).view(np.uint64)
        return int((high - low).max(initial=0))
    got, want = got.astype(np.float64), want.astype(np.float64)
    apart = (got != want) & ~(np.isnan(got) & np.isnan(want))
    return np.nan_to_num(np.abs(got[apart] - want[apart]), nan=np.inf, posinf=np.inf).max(initial=0)


def show(array):
    text = np.array2string(array.reshape(-1), threshold=24, edgeitems=4, max_line_width=999)
    return f"{array.dtype}{list(array.shape)} {text}"


def difference(got, want, error):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {show(got)}\nnot {show(want)}"
    close = np.isclose(got.astype(float), want.astype(float), 0, error, equal_nan=True)
    wrong = np.flatnonzero(~close if is_float(want) or error else got != want)
    return (
        f"{len(wrong)} of {list(got.shape)} differ by over {error:.3g}, at {wrong[:8]}\n"
        f"got {show(got.flat[wrong])}\nnot {show(want.flat[wrong])}"
    )


def port(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def model_of(nodes, inputs, outputs, weights, opset):
    weights = [numpy_helper.from_array(x, name) for name, x in weights.items()]
    outputs = map(helper.make_empty_tensor_value_info, outputs)
    graph = helper.make_graph(nodes, "random", inputs, list(outputs), weights)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class Oracle:
    def __init__(self, node, example, weights, opset):
        self.node, self.weights, self.opset = node, weights, opset
        inputs = [port(name, x.dtype, [None] * x.ndim) for name, x in example.items()]
        self.model = model_of([node], inputs, node.output, weights, opset)
        plain = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            with in_oracle():
                onnx.shape_inference.infer_shapes(self.model, check_type=True, strict_mode=True)
                self.session = load(
                    self.model, onnxruntime, graph_optimization_level=plain, intra_op_num_threads=1
                )
        except Exception as failure:
            raise Invalid from failure

    def onnxruntime(self, feeds):
        try:
            with in_oracle():
                return self.session.run(None, feeds)
        except Exception as failure:
            raise Invalid from failure

    def reference(self, feeds):
        try:
            with in_oracle():
                return list(map(np.asarray, ReferenceEvaluator(self.model).run(None, feeds)))
        except Exception:
            return None

    def evaluator(self, feeds):
        model = model_of([self.node], [], self.node.output, self.weights | feeds, self.opset)
        loaded = load_model(model.SerializeToString())
        return g.evaluate(trace_model(loaded, [], self.node.output, g.Facts()), [])

    def settle(self, feeds, theirs, errors):
        """The right results, once our evaluator has been held to onnxruntime's."""

        def first_difference(ours, others):
            cases = zip(ours, others, errors)
            return next((difference(*c) for c in cases if distance(*c[:2]) > c[2]), None)

        arrays = self.weights | feeds
        subject = self.node, [arrays.get(name) for name in self.node.input], self.opset
        if is_listed(UNSPECIFIED, *subject):
            raise Invalid
        try:
            ours = self.evaluator(feeds)
            if not (problem := first_difference(ours, theirs)):
                return theirs
            if (third := self.reference(feeds)) and not first_difference(ours, third):
                return third
        except (*ERRORS, ValueError) as failure:
            problem = repr(failure)
        if is_listed(FAULTS, *subject):
            raise Invalid
        inputs = "".join(f"{name}: {show(x)}\n" for name, x in arrays.items())
        node = onnx.printer.to_text(self.node).strip()
        raise Finding(
            f"the evaluator on {self.node.op_type}-{self.opset}\n{node}\n{inputs}{problem}"
        )
