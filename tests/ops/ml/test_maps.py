import onnxruntime
import pytest

from onnxjit.core.errors import InvalidArgument
from tests.functions import noise
from tests.models import agree, load, one_node, parse


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [1, 4, 9]}, {"classlabels_strings": [*"abc"]}]
)
def test_zip_map(labels):
    model, _ = one_node("ZipMap", [noise(1, 3)], opset=1, domain="ai.onnx.ml", **labels)
    ours, theirs = load(model), load(model, onnxruntime)
    for rows in 1, 50:
        feeds = {"x0": noise(rows, 3)}
        assert ours.run(None, feeds) == theirs.run(None, feeds)
    assert ours.run(None, {"x0": noise(0, 3)}) == [[]]
    with pytest.raises(InvalidArgument, match="3 labels"):
        ours.run(None, {"x0": noise(1, 4)})


def on_map(kind, node):
    text = f"g (map({kind}) x) => (y) {{ y = ai.onnx.ml.{node}(x) }}"
    return parse(text, domains={"ai.onnx.ml": 1})


@pytest.mark.parametrize(
    ("kind", "node", "feed"),
    [
        ("string, float", 'DictVectorizer<string_vocabulary=["a","c","b"]>', {"b": 1.5, "z": 2.0}),
        ("int64, float", 'CastMap<cast_to="TO_INT64">', {7: 1.5, -2: -3.0}),
        ("int64, float", 'CastMap<map_form="SPARSE",max_map=4>', {2: 0.5, 9: 1.0}),
    ],
)
def test_maps_to_tensors(kind, node, feed):
    agree(on_map(kind, node), {"x": feed})


@pytest.mark.parametrize(
    ("kind", "node", "feed", "expected"),
    [
        ("string, double", 'DictVectorizer<string_vocabulary=["a"]>', {"a": 0.1}, [0.1]),
        ("int64, string", "DictVectorizer<int64_vocabulary=[3,1]>", {1: "one"}, ["", "one"]),
        ("int64, string", "CastMap", {2: "0.5", 1: "3"}, [3, 0.5]),
        ("int64, string", 'CastMap<cast_to="TO_STRING">', {1: "x"}, ["x"]),
    ],
)
def test_maps_that_onnxruntime_cannot_be_fed_from_python(kind, node, feed, expected):
    assert load(on_map(kind, node)).run(None, {"x": feed})[0].tolist() == [expected]
