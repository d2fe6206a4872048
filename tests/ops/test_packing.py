import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from tests.models import compilations, load, one_node, parse

GROUPS = [(3, 5), (5, 1), (5, 3), (4, 16), (7, 12), (3, 39), (2, 62), (256, 7)]
FORMS = [{"bits": n} for n in range(1, 9)] + [{"radix": r, "group_size": n} for r, n in GROUPS]


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("number", "form"), list(enumerate(FORMS)), ids=str)
def test_both_ways_at_any_length_compile_once(number, form, word):
    random, rank = np.random.default_rng(number), 1 + number % 3
    axis = int(random.integers(-rank, rank))
    attributes, blank = {"opset": 29, "axis": axis, **form}, np.zeros([1] * rank, np.uint8)
    model, feeds = one_node("Pack", [blank], output_type=word, **attributes)
    pack, reference = load(model), ReferenceEvaluator(model)
    inputs = [*reference.run(None, feeds), np.int64(1)]
    unpack = load(one_node("Unpack", inputs, **attributes)[0])
    for length, others in (67, 3), (0, 2), (1, 1), (1283, 2), (64, 19), (5, 0):
        shape = [length if n == axis % rank else others for n in range(rank)]
        codes = random.integers(0, form.get("radix") or 1 << form["bits"], shape, np.uint8)
        [words] = reference.run(None, {"x0": codes})
        np.testing.assert_array_equal(pack.run(None, {"x0": codes})[0], words, strict=True)
        [back] = unpack.run(None, {"x0": words, "x1": np.array(length)})
        np.testing.assert_array_equal(back, codes, strict=True)
    assert compilations(pack) == compilations(unpack) == 1


@pytest.mark.parametrize(("count", "form"), [(7, {"bits": 3}), (6, {"radix": 4, "group_size": 5})])
def test_unpack_ignores_the_padding_of_a_weight(count, form):
    inputs = np.full([2, 3], 255, np.uint8), np.int64(count)
    model, _ = one_node("Unpack", inputs, opset=29, constant=[0, 1], **form)
    want = ReferenceEvaluator(model).run(None, {})
    np.testing.assert_array_equal(load(model).run(None, {}), want, strict=True)


@pytest.mark.parametrize(
    ("count", "attributes", "message"),
    [
        (8, {}, "either bits"),
        (8, {"radix": 3}, "either bits"),
        (8, {"bits": 3, "group_size": 1}, "either bits"),
        (8, {"bits": 9}, "from 1 to 8"),
        (8, {"radix": 1, "group_size": 2}, "from 2 to 256"),
        (8, {"radix": 2, "group_size": 63}, "fit in int64"),
        (8, {"radix": 3, "group_size": 2**60}, "fit in int64"),
        (8, {"bits": 3, "axis": 1}, "axis 1 is out of range"),
        (9, {"bits": 3}, "9 codes take 4 words, not 3"),
        (-1, {"bits": 3}, "length -1"),
        (2**61 + 3, {"bits": 8}, "length"),
        ([8], {"bits": 3}, "must be a scalar"),
        (None, {"bits": 3, "output_type": TensorProto.INT32}, "not int32"),
    ],
)
def test_faults(count, attributes, message):
    words = np.zeros(3, np.uint8)
    name, inputs = ("Pack", [words]) if count is None else ("Unpack", [words, count])
    model, feeds = one_node(name, inputs, opset=29, **attributes)
    with pytest.raises(Exception, match=message):
        load(model).run(None, feeds)


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "form", [{"bits": 2}, {"bits": 7}, {"radix": 3, "group_size": 39}], ids=str
)
@pytest.mark.parametrize("length", [96, 101])
def test_a_round_trip_at_a_fixed_length(length, form, word):
    attributes = ", ".join(f"{name}={value}" for name, value in form.items())
    text = f"""trip (uint8[5, {length}] x) => (uint8[5, {length}] y) {{
        words = Pack<{attributes}, output_type={word}>(x)
        y = Unpack<{attributes}>(words, count)
    }}"""
    session = load(parse(text, opset=29, count=np.int64(length)))
    radix = form.get("radix") or 1 << form["bits"]
    codes = np.random.default_rng(0).integers(0, radix, [5, length], np.uint8)
    np.testing.assert_array_equal(session.run(None, {"x": codes})[0], codes, strict=True)
