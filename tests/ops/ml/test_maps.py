import onnxruntime
import pytest

from onnxjit.core.errors import InvalidArgument
from tests.functions import noise
from tests.models import load, one_node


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
