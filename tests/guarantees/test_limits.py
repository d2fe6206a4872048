"""Each model asks for far too much, and is answered within a cap on memory and time."""

import cProfile

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxjit
from onnxjit.core.sizes import terms_of
from tests import large_graphs
from tests.fuzz import fences
from tests.models import agree, image_of, load, one_node, parse
from tests.processes import MEGABYTE, cap_memory, isolated

HUGE, IMAGE, ONE = 1 << 40, np.ones((1, 1, 8, 8), np.float32), np.ones(1, np.float32)


def functions(count, body):
    """f0 negates, and each later one is `body` with the one before it as F."""
    head = '<domain: "own", opset_import: ["": 21, "own": 1]>'
    texts = [f"{head} f0 (x) => (y) {{ y = Neg(x) }}"]
    texts += [
        f"{head} f{n + 1} (x) => (y) {{ {body.replace('F', f'own.f{n}')} }}" for n in range(count)
    ]
    graph = f"g (float[1] x) => (float[1] y) {{ y = own.f{count}(x) }}"
    return parse("\n".join([graph, *texts]), domains={"own": 1}), {"x": ONE}


def chain(count, step, end, **weights):
    steps = "\n".join(step.format(old=f"v{n}", new=f"v{n + 1}") for n in range(count))
    return parse(f"g (float[?] x) => (y) {{ {steps}\n {end} }}", **weights), {"x": ONE}


def sparse(shape, indices):
    model, feeds = one_node("Add", [ONE, ONE], constant=[1])
    parts = onnx.numpy_helper.from_array(ONE, "x1"), onnx.numpy_helper.from_array(np.array(indices))
    model.graph.initializer.pop()
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return model, feeds


def misdeclared(shape):
    model, feeds = one_node("Add", [ONE, np.ones(300, np.float32)], constant=[1])
    model.graph.initializer[0].dims[:] = shape
    return model, feeds


IN_A_BRANCH = """s = ReduceSum<keepdims = 0>(x)
    c = Cast<to = 9>(s)
    y = If<then_branch = a () => (p) { p = F(x) }, else_branch = b () => (q) { q = Neg(x) }>(c)"""
IN_A_GROWING_LOOP = """n = Constant<value_int = 1>()
    y = Loop<body = b (i, on, old) => (on, new) {
        t = F(x)
        new = Concat<axis = 0>(old, t)
    }>(n, "", x)"""
FILLED = "g (float[?, ?] x) => (y) {{ w = ConstantOfShape<value = {} {{1}}>(s)\n y = {}(x, w) }}"
LATE_INDEX = """g (float[?] x, float[4] z) => (y) {
    length = Size(x)
    positions = Range(zero, length, one)
    picked = Gather(table, positions)
    y = Sum(x, z, picked)
}"""
REFUSED = {
    "nesting of functions": lambda: functions(60, "y = F(x)"),
    "nesting of functions and subgraphs": lambda: functions(30, IN_A_BRANCH),
    "nesting": lambda: functions(1, "y = own.f1(x)"),
    "calls of functions add": lambda: functions(40, "t = F(x)\n y = F(t)"),
    "nested loops": lambda: functions(20, IN_A_GROWING_LOOP),
    "rank of input 'x0'": lambda: one_node("Neg", [np.ones([1] * 33)]),
    "rank of a tensor is 59": lambda: one_node("Gather", [np.zeros([1] * 30, np.int64)] * 2),
    "size of a window": lambda: one_node("MaxPool", [IMAGE], kernel_shape=[HUGE, 2]),
    "elements in a tensor": lambda: one_node("RandomNormal", [], shape=[HUGE, HUGE]),
    "values that decide sizes is 2,000": lambda: one_node("Expand", [ONE, np.ones(2000, np.int64)]),
    "values that decide sizes": lambda: (
        parse(FILLED.format("int64[1]", "Reshape"), s=[HUGE]),
        {"x": ONE[None]},
    ),
    "computed constant|not enough memory to load": lambda: (
        parse(FILLED.format("float[1]", "MatMul"), s=[1 << 16] * 2),
        {"x": ONE[None]},
    ),
    "cannot sort": lambda: (
        parse("g (float[?] x) => (y) { t = Expand(x, s)\n y, i = TopK(t, k) }", s=[1 << 32], k=[2]),
        {"x": ONE},
    ),
    "sparse tensor": lambda: sparse([HUGE], [0]),
    "symbolic size": lambda: chain(40, "{new} = Mul({old}, {old})", "v0 = Shape(x)\n y = Neg(v40)"),
    "not enough memory": lambda: chain(
        36, "{new} = Concat<axis = 0>({old}, {old})", "y = Add(x, v36)", v0=ONE.repeat(300)
    ),
    "overflows 64 bits": lambda: one_node("Tile", [IMAGE[0, 0], [HUGE, HUGE]]),
    "a size overflows": lambda: (  # the tensor is never stored
        parse("g (float[3] x, int64[3] s, int64 i) => (y) { t = Expand(x, s)\n y = Gather(t, i) }"),
        {"x": ONE.repeat(3), "s": np.array([HUGE << 7, 1 << 16, 3]), "i": np.array(0)},
    ),
    "overflows": lambda: one_node(
        "Reshape", [np.ones([0, 3]), np.array([3, 2**63 - 1, 0])], allowzero=1
    ),
    "bytes in a computed constant": lambda: one_node(
        "MaxPool",
        [IMAGE],
        constant=[0],
        kernel_shape=[2, 2],
        pads=[1 << 15] * 4,
        strides=[HUGE] * 2,
    ),
    "far smaller than the window": lambda: one_node(
        "MaxPool", [IMAGE[..., :0]], kernel_shape=[1, 2], strides=[1, 3], ceil_mode=1
    ),
    "does not have the inputs": lambda: functions(1, "y = F()"),
    "index 3 is out of range": lambda: (
        parse(LATE_INDEX, table=ONE.repeat(3), zero=np.array(0), one=np.array(1)),
        {"x": ONE.repeat(4), "z": ONE.repeat(4)},
    ),
    "no version of the domain": lambda: one_node("Neg", [ONE], opset=-HUGE),
    "'axis' must be of type INT": lambda: one_node("Softmax", [ONE], axis="{0.real}"),
    "'strides' must be of type INTS": lambda: one_node("Conv", [IMAGE] * 2, strides=[1.0, 1.0]),
    "at least 1": lambda: one_node("Conv", [IMAGE] * 2, strides=[1, 0]),
    "tensor 'x1'.*301": lambda: misdeclared([301]),
    "tensor 'x1'.*negative length": lambda: misdeclared([-1]),
    "tensor 'x1'.*not negative": lambda: sparse([4], [-1]),
    "tensor 'x1'.*do not suit": lambda: sparse([4], [0, 1]),
}


@pytest.mark.parametrize("message", REFUSED)
@isolated
def test_refusals(message):
    model, feeds = REFUSED[message]()
    cap_memory(512 * MEGABYTE)
    with pytest.raises(onnxjit.core.errors.ERRORS, match=message):
        load(model).run(None, feeds)


@pytest.mark.parametrize(("count", "body"), [(46, "y = F(x)"), (23, IN_A_BRANCH)])
def test_nesting_up_to_the_limit(count, body):
    model, feeds = functions(count, body)
    assert load(model).run(None, feeds) == [-1]


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Transpose", [np.arange(6.0).reshape([2, *[1] * 30, 3])], {}),
        ("AveragePool", [IMAGE[0]], {"kernel_shape": [1 << 22], "pads": [1 << 21] * 2}),
        ("Conv", [IMAGE, IMAGE[..., :3, :3]], {"dilations": [999] * 2, "pads": [999] * 4}),
    ],
)
@isolated
def test_large_attributes_within_the_limits(op_type, inputs, attributes):
    agree(*one_node(op_type, inputs, **attributes))


def test_a_length_that_changes_in_every_layer():
    model, _ = chain(
        130,
        "{new} = MaxPool<kernel_shape = [2]>({old})",
        "v0 = Unsqueeze(x, a)\n y = Neg(v130)",
        a=[0, 1],
    )
    agree(model, {"x": np.sin(np.arange(200, dtype=np.float32))})


def test_names_are_only_text():
    name = '{0.real} {} %s %n "\n@llvm.trap() ;'
    model, _ = one_node("Gather", [ONE, [0]])
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    session = load(model)
    assert session.run(None, {name: ONE, "x1": np.array([0])}) == [1]
    with pytest.raises(onnxjit.InvalidArgument) as raised:
        session.run(None, {name: ONE, "x1": np.array([7])})
    assert f"{name!r}: index 7 is out of range" in str(raised.value)


def check_large_graph(shape, count):
    model, feeds, expected = shape(count)
    for got, want in zip(load(model).run(None, feeds), expected, strict=True):
        assert np.array_equal(got, want)


@pytest.mark.parametrize("shape", large_graphs.SHAPES)
def test_work_grows_linearly(shape):
    """It counts Python's calls, which unlike seconds are the same on a busy machine."""

    def calls(count):
        with cProfile.Profile() as profile:
            check_large_graph(shape, count)
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(600) < 4.5 * calls(150)


def test_sizes_that_share_their_parts_are_walked_once():
    """Each slice's length names the last one's twice."""
    model, _ = chain(100, "{new} = Slice({old}, a, b)", "y = Neg(v100)", a=[-3000], b=[-1])
    model.graph.node[0].input[0] = "x"
    x = np.arange(1000, dtype=np.float32)
    np.testing.assert_array_equal(load(model).run(None, {"x": x})[0], -x[:900])


@pytest.mark.slow
def test_a_hundred_thousand_nodes():
    check_large_graph(large_graphs.chain, 100_000)


@isolated
def test_an_empty_table_is_not_read_ahead_of_the_check():
    text = """g (float[3, 0, 0] x, int64[3] i) => (y) {
        t = Reshape<allowzero = 1>(x, flat)
        y = NegativeLogLikelihoodLoss(t, i)
    }"""
    model, x = parse(text, flat=np.array([3, 0])), fences.fenced(np.zeros((3, 0, 0), np.float32))
    with pytest.raises(onnxjit.InvalidArgument, match="out of range"):
        load(model).run(None, {"x": x, "i": np.arange(3)})


@pytest.mark.parametrize("kind", ["Neg", "Softmax", "ReduceSum", "Flatten"])
def test_the_highest_rank_works_with_every_length_open(kind):
    agree(*one_node(kind, [np.arange(6, dtype=np.float32).reshape(2, *[1] * 30, 3)]))


def test_lengths_that_are_long_sums_do_not_swell_the_code_after_them():
    text = """g (float[2, 3, 2, 2] x, int64[8] pads) => (y) {
        t = Pad<mode = "edge">(x, pads)  u = Transpose(t)  y = Softmax<axis = 1>(u)
    }"""
    feeds = {"x": np.float32(np.arange(24).reshape(2, 3, 2, 2)), "pads": np.ones(8, np.int64)}
    *_, last = image_of(agree(parse(text), feeds)).launches.values()
    assert all(len(terms_of(length)) == 1 for length in last.shapes[-1])
