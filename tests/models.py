"""Builds ONNX models from their text form, and compares us with onnxruntime on them."""

import numpy as np
import onnx
import onnxruntime

import onnxjit
from tests.functions import assert_close


def parse(text, opset=21, domains=None, **weights):
    """`text` is a graph in ONNX's text syntax, and `domains` has the versions of other domains."""
    imports = ", ".join(f'"{d}": {v}' for d, v in {"": opset, **(domains or {})}.items())
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def one_node(op_type, inputs, outputs=1, opset=21, domain="", constant=(), **attributes):
    """A model and its feeds. An input may be None; those at the `constant` positions are weights."""
    names = ["" if x is None else f"x{number}" for number, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs) if name}
    weights = {names[number]: arrays.pop(names[number]) for number in constant if names[number]}
    results = [f"y{number}" for number in range(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op_type, names, results, domain=domain, **attributes)],
        op_type,
        [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for name, x in arrays.items()
        ],
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(x, name) for name, x in weights.items()],
    )
    versions = {"": 21} | {domain: opset}
    opsets = [onnx.helper.make_opsetid(*entry) for entry in versions.items()]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), arrays


def load(model, runtime=onnxjit, **options):
    settings = runtime.SessionOptions()
    settings.log_severity_level = 4
    for name, value in options.items():
        setattr(settings, name, value)
    return runtime.InferenceSession(
        model.SerializeToString(), settings, providers=["CPUExecutionProvider"]
    )


def agree(model, *feeds, tolerance=2e-5):
    """Check each set of feeds against onnxruntime, and return our session."""
    plain = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    ours, theirs = load(model), load(model, onnxruntime, graph_optimization_level=plain)
    for feed in feeds:
        for got, want in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert_close(got, want, tolerance)
    return ours


def compilations(session):
    return session._engine.compilations


def image_of(session):
    """Of the variant that ran last."""
    return next(iter(session._engine.programs)).image


def kernel_kinds(session):
    return [site.kind for site in image_of(session).launches.values()]
