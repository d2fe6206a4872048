import onnx
import pytest

from tests.models import parse

pytest.importorskip("ray")
from onnxjit.ray import PortableModel, serve


def test_a_large_model_must_be_read_by_the_replicas(tmp_path, monkeypatch):
    onnx.save(parse("m (float[n] x) => (float[n] y) { y = Neg(x) }"), path := tmp_path / "m.onnx")
    monkeypatch.setattr(serve, "_MOST_BYTES", path.stat().st_size - 1)
    with pytest.raises(ValueError, match="where replicas can read it"):
        serve.application(PortableModel(path), "m")
    with pytest.raises(TypeError, match="PortableModel"):
        serve.application(path, "m")
