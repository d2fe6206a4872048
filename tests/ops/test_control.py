"""Control flow and containers, as models spell them."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxjit
from tests.functions import assert_close, noise
from tests.models import agree, compilations, image_of, load, parse

CONSTANTS = {"zero": np.int64(0), "two": np.int64(2), "first": np.int64([0]), "yes": np.array(True)}


def looping(body, state="float[?] s", result="float[?] new"):
    """A model that takes `x` through `n` steps, each of which makes `new` from `s`."""
    return parse(
        f"""f (int64 n, float[?] x, float[?] other) => (float[?] y) {{
            y = Loop(n, yes, x) <body = b (int64 i, bool c, {state}) => (bool go, {result}) {{
                go = Identity(c)  {body}
            }}>
        }}""",
        **CONSTANTS,
    )


def runs(x, other=3):
    return [{"n": np.array(n), "x": noise(x), "other": noise(other, seed=1)} for n in (4, 0, 1, 3)]


def same(got, want):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            same(*pair)
    elif want is None:
        assert got is None
    else:
        assert_close(got, want)


def agree_in_containers(model, *feeds):
    ours, theirs = load(model), load(model, onnxruntime)
    for feed in feeds:
        same(ours.run(None, feed), theirs.run(None, feed))
    return ours


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("new = Add(s, other)", 1),  # it broadcasts in the first step only
        ("at = Sub(i, two)  start = Unsqueeze(at, first)  end = Shape(other)"
         " part = Slice(other, start, end)  new = Concat<axis=0>(s, part)", 2),
        ("odd = Mod(i, two)  axis = Unsqueeze(odd, first)  row = Unsqueeze(s, axis)"
         " sums = CumSum(row, zero)  new = Squeeze(sums, axis)", 3),
        ("size = Size(s)  long = Greater(size, two)  new = If(long) <"
         " then_branch = t () => (float[?] a) { a = ReduceSum(s, first) },"
         " else_branch = e () => (float[?] b) { b = Concat<axis=0>(s, s) }>", 1),
        ("new = Loop(i, yes, s) <body = inner (int64 j, bool d, float[?] t) => (bool on, float[?] u)"
         " { on = Identity(d)  u = Mul(t, other) }>", 1),
    ],
)  # fmt: skip
def test_steps_may_need_different_guesses(body, length):
    session = agree(looping(body), *runs(length))
    before = compilations(session)
    for feeds in runs(length):
        session.run(None, feeds)
    assert compilations(session) == before


def test_what_follows_a_loop_says_nothing_about_its_steps():
    model = looping("new = Concat<axis=0>(s, x)")
    model.graph.node.append(onnx.helper.make_node("Add", ["y", "other"], ["z"]))
    model.graph.output[0].name = "z"
    agree(model, runs(2, other=10)[0])


def test_a_state_may_change_its_rank():
    [y] = load(looping("new = Unsqueeze(s, first)", "float[] s", "float[] new")).run(
        None, runs(2)[0]
    )
    assert_close(y, noise(2).reshape(1, 1, 1, 1, 2), 0)


def test_a_branch_that_cannot_run_fails_only_when_taken():
    model = parse(
        """f (bool c, float[3] x) => (float[] y) { y = If(c) <
            then_branch = t () => (float[] a) { a = Squeeze(x, first) },
            else_branch = e () => (float[] b) { b = Neg(x) }> }""",
        **CONSTANTS,
    )
    session = load(model)
    assert_close(session.run(None, {"c": np.array(False), "x": noise(3)})[0], -noise(3))
    with pytest.raises(onnxjit.InvalidArgument, match=r"Squeeze node .* cannot squeeze"):
        session.run(None, {"c": np.array(True), "x": noise(3)})


def test_branches_of_different_ranks_require_nothing_of_each_other():
    model = parse(
        """f (bool c, float[n] x) => (float[] y) { y = If(c) <
            then_branch = t () => (float[] a) { a = Squeeze(x, first) },
            else_branch = e () => (float[] b) { b = Neg(x) }> }""",
        **CONSTANTS,
    )
    session = load(model)
    assert session.run(None, {"c": np.array(False), "x": noise(3)})[0].shape == (3,)
    assert session.run(None, {"c": np.array(True), "x": noise(1)})[0].shape == ()


def test_scans():
    body = "body = b (float[2] s, float[2] v) => (float[2] t, float[2] u) { t = Add(s, v)  u = Neg(t) }"
    model = parse(
        f"""f (float[2] h, float[2, n] x) => (float[2] y, float[2, n] z) {{
            y, z = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                scan_output_axes=[-1], scan_output_directions=[1], {body}> }}"""
    )
    assert compilations(agree(model, *({"h": noise(2), "x": noise(2, n)} for n in (5, 1)))) == 1
    old = parse(
        f"""f (int64[b] n, float[b, 2] h, float[b, t, 2] x) => (float[b, 2] y, float[b, t, 2] z) {{
            y, z = Scan(n, h, x) <num_scan_inputs=1, directions=[1], {body}> }}""",
        opset=8,
    )
    agree(old, {"n": np.int64([4, 1, 3]), "h": noise(3, 2), "x": noise(3, 4, 2)})


def test_a_sequence_of_known_length_needs_no_python():
    model = parse(
        """f (float[3, n] x, int64 at) => (float[?, ?] y, float[?] z) {
            rows = SplitToSequence<keepdims=0>(x)  fewer = SequenceErase(rows, zero)
            z = SequenceAt(rows, at)  more = SequenceInsert(fewer, z, zero)
            y = ConcatFromSequence<axis=1, new_axis=1>(more) }""",
        **CONSTANTS,
    )
    session = agree(model, {"x": noise(3, 4), "at": np.array(-1)})
    assert not image_of(session).host_calls


def test_sequences_as_feeds_state_and_branch_results():
    model = parse(
        """f (seq(float[]) given, int64 n, bool c, float[m] x) => (seq(float[]) y, float[] z) {
            pieces = SplitToSequence(x, two)
            grown = Loop(n, yes, given) <body = b (int64 i, bool on, seq(float[]) s)
                => (bool go, seq(float[]) new) {
                go = Identity(on)  piece = SequenceAt(pieces, i)  new = SequenceInsert(s, piece) }>
            y = If(c) <
                then_branch = t () => (seq(float[]) a) { a = SequenceErase(grown, zero) },
                else_branch = e () => (seq(float[]) b) { b = SequenceConstruct(x, x) }>
            z = SequenceAt(y, zero) }""",
        **CONSTANTS,
    )
    cases = [([noise(2), noise(2, 3)], 3, True), ([], 2, True), ([noise(1)], 0, False)]
    feeds = [{"given": s, "n": np.array(n), "c": np.array(c), "x": noise(5)} for s, n, c in cases]
    session = agree_in_containers(model, *feeds)
    with pytest.raises(onnxjit.InvalidArgument, match="position 3 is out of range"):
        session.run(None, feeds[0] | {"n": np.array(4)})
    with pytest.raises(onnxjit.InvalidArgument, match="float64"):
        session.run(None, feeds[0] | {"given": [np.zeros(2)]})


def test_optionals_as_feeds_and_branch_results():
    model = parse(
        """f (optional(float[?]) x, bool c) => (optional(float[?]) y, bool has) {
            y = If(c) <
                then_branch = t () => (optional(float[?]) a) { a = Identity(x) },
                else_branch = e () => (optional(float[?]) b) { b = Optional<type=float[?]>() }>
            has = OptionalHasElement(y) }"""
    )
    feeds = [{"x": x, "c": np.array(c)} for x in (noise(2), None) for c in (True, False)]
    agree_in_containers(model, *feeds, {"c": np.array(True)})


def test_local_functions_pass_attributes_into_bodies():
    model = parse(
        """f (float[n] x, bool c) => (float[n] y) { t = my.Leak<slope=0.5>(x, c)  y = my.Twice(t, c) }
        <domain: "my", opset_import: ["": 21]>
        Leak <slope: float = 0.25> (x, c) => (y) { y = If(c) <
            then_branch = t () => (float[n] a) { a = LeakyRelu<alpha: float = @slope>(x) },
            else_branch = e () => (float[n] b) { b = Neg(x) }> }
        <domain: "my", opset_import: ["": 21, "my": 1]>
        Twice (x, c) => (y) { once = my.Leak(x, c)  y = my.Leak(once, c) }""",
        domains={"my": 1},
    )
    agree(model, *({"x": noise(9), "c": np.array(c)} for c in (True, False)))


@pytest.mark.parametrize("positions", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(positions):
    model = parse("f (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    values, indices = map(
        onnx.numpy_helper.from_array, [np.float32([7, 9]), np.int64(positions)], "wi"
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 3]))
    agree(model, {"x": noise(2, 3)})


def test_a_guess_in_a_body_tells_nothing_of_the_length_that_the_loop_will_give():
    text = """g (float[4, 6] x, int64[1] end) => (y) {
        rows = Scan<num_scan_inputs = 1, body = b (row) => (part) { part = Slice(row, start, end) }>(x)
        y = Expand(rows, shape)
    }"""
    model = parse(text, start=np.array([1]), shape=np.array([1, 17]))
    agree(model, {"x": noise(4, 6), "end": np.array([-4])})


@pytest.mark.parametrize("other", ["q = Concat<axis = 0>(x, one)", "q = Slice(x, first, end)"])
def test_a_check_on_a_branch_s_result_waits_for_the_branch_s_guesses(other):
    """The first branch needs a value. The second guesses that there is something to cut off."""
    text = f"""g (float[n] x, int64[1] step, bool c) => (y, z) {{
        t = If<then_branch = a () => (p) {{ p = Slice(x, first, end, zero, step) }},
               else_branch = b () => (q) {{ {other} }}>(c)
        y, z = Split(t)
    }}"""
    numbers = {"zero": [0], "first": [2], "end": [2**62]}
    model = parse(text, opset=13, one=np.float32([1]), **numbers)
    agree(model, {"x": noise(6), "step": np.array([2]), "c": np.array(True)})
    agree(model, {"x": noise(9), "step": np.array([2]), "c": np.array(True)})
    agree(model, {"x": noise(1), "step": np.array([2]), "c": np.array(False)})
