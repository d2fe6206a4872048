"""Graphs of any number of nodes, in the shapes that make a compiler quadratic.

Each function gives the model, its feeds and its results by NumPy.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

X = np.arange(8, dtype=np.float32)
node = helper.make_node


def _model(nodes, feeds, results, weights=None):
    graph = helper.make_graph(
        nodes,
        "large",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None]) for name in feeds],
        list(map(helper.make_empty_tensor_value_info, results)),
        [numpy_helper.from_array(x, name) for name, x in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model, feeds, list(results.values())


def _steps(count):
    """x + 1 to x + count, as v1 and so on. Each is stored, because two kernels read it."""
    return [node("Add", [f"v{n}", "one"], [f"v{n + 1}"]) for n in range(count)]


ONE = {"one": np.float32(1)}


def chain(count):
    return _model(_steps(count), {"v0": X}, {f"v{count}": X + count}, ONE)


def constant_chain(count):
    start = np.zeros(300, np.float32)
    nodes = [*_steps(count), node("Add", [f"v{count}", "x"], ["y"])]
    return _model(nodes, {"x": start}, {"y": start + count}, ONE | {"v0": start})


def outputs(count):
    return _model(_steps(count), {"v0": X}, {f"v{n + 1}": X + n + 1 for n in range(count)}, ONE)


def fan(count):
    """Every value lives until the end."""
    nodes = [*_steps(count), node("Max", [f"v{n}" for n in range(count, 0, -1)], ["y"])]
    return _model(nodes, {"v0": X}, {"y": X + count}, ONE)


def join(count):
    nodes = [*_steps(count), node("Concat", [f"v{n + 1}" for n in range(count)], ["y"], axis=0)]
    return _model(nodes, {"v0": X}, {"y": np.concatenate([X + n + 1 for n in range(count)])}, ONE)


def weights(count):
    nodes = [node("Add", [f"v{n}", f"w{n}"], [f"v{n + 1}"]) for n in range(count)]
    x = np.zeros(300, np.float32)
    return _model(
        nodes, {"v0": x}, {f"v{count}": x + count}, {f"w{n}": x + 1 for n in range(count)}
    )


def inputs(count):
    """Each length is a symbol of its own, until a guard equates it with the others."""
    nodes = [node("Add", [f"v{n}", f"x{n}"], [f"v{n + 1}"]) for n in range(count)]
    feeds = {"v0": X} | {f"x{n}": np.ones_like(X) for n in range(count)}
    return _model(nodes, feeds, {f"v{count}": X + count})


def symbols(count):
    """Lengths that stay apart."""
    nodes = [node("Neg", [f"x{n}"], [f"y{n}"]) for n in range(count)]
    feeds = {f"x{n}": X[: n % 8] for n in range(count)}
    return _model(nodes, feeds, {f"y{n}": -X[: n % 8] for n in range(count)})


def stages(count):
    """Each length depends on data, so each pair of nodes is a stage."""
    nodes = [
        step
        for n in range(count // 20)
        for step in (
            node("Greater", [f"v{n}", "one"], [f"keep{n}"]),
            node("Compress", [f"v{n}", f"keep{n}"], [f"v{n + 1}"], axis=0),
        )
    ]
    return _model(nodes, {"v0": X}, {f"v{count // 20}": X[2:]}, ONE)


def views(count):
    nodes = [
        node("Slice", [f"v{n}", "last", "end", "axis", "last"], [f"v{n + 1}"]) for n in range(count)
    ]
    bounds = {"last": np.array([-1]), "end": np.array([-(2**62)]), "axis": np.array([0])}
    return _model(nodes, {"v0": X}, {f"v{count}": X[:: (-1) ** count]}, bounds)


def pieces(count):
    """One tensor, split at constant places."""
    x, names = np.arange(count, dtype=np.float32), [f"y{n}" for n in range(count)]
    nodes = [node("Split", ["x", "ones"], names)]
    return _model(nodes, {"x": x}, dict(zip(names, x[:, None])), {"ones": np.ones(count, np.int64)})


def loops(count):
    ports = [
        [*map(helper.make_empty_tensor_value_info, names.split())]
        for names in ("i on old", "on new item")
    ]
    steps = [node("Add", ["old", "one"], ["new"]), node("Neg", ["old"], ["item"])]
    body = helper.make_graph(steps, "body", *ports)
    nodes = [
        node("Loop", ["trips", "", f"v{n}"], [f"v{n + 1}", f"items{n}"], body=body)
        for n in range(count // 10)
    ]
    given = ONE | {"trips": np.array(2)}
    return _model(nodes, {"v0": X}, {f"v{count // 10}": X + count // 10 * 2}, given)


SHAPES = [
    loops,
    chain,
    constant_chain,
    outputs,
    fan,
    join,
    weights,
    inputs,
    symbols,
    stages,
    views,
    pieces,
]
