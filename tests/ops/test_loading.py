import numpy as np
import onnx
import pytest

import onnxjit
from onnxjit.core.errors import ERRORS, InvalidProtobuf
from tests.functions import assert_close, noise
from tests.models import load, parse

WEIGHTS, X = noise(40, 30), noise(2, 40)


def layer(text="y = MatMul(x, w)"):
    return parse(f"layer (float[n, 40] x) => (float[n, 30] y) {{ {text} }}", w=WEIGHTS)


def save_apart(folder, location="weights.bin"):
    model = layer()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_works(source):
    assert_close(onnxjit.InferenceSession(source).run(None, {"x": X})[0], X @ WEIGHTS)


def test_paths_and_bytes(tmp_path):
    path = tmp_path / "modèle 模型.onnx"
    onnx.save(layer(), path)
    for source in path, str(path), path.read_bytes():
        assert_works(source)


def test_external_data_through_a_hub_cache(tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    save_apart(tmp_path / "blobs", "data")
    (tmp_path / "snapshot/net.onnx").symlink_to("../blobs/model.onnx")
    (tmp_path / "snapshot/data").symlink_to("../blobs/weights.bin")
    assert_works(tmp_path / "snapshot/net.onnx")


def test_data_more_than_4_gib_into_its_file(tmp_path):
    model = onnx.load(path := save_apart(tmp_path), load_external_data=False)
    [offset] = (
        entry for entry in model.graph.initializer[0].external_data if entry.key == "offset"
    )
    offset.value = str(5 << 30)
    path.write_bytes(model.SerializeToString())
    with open(tmp_path / "weights.bin", "wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(WEIGHTS.tobytes())
    assert_works(path)


def test_a_later_variant_needs_neither_the_files_nor_a_second_copy(tmp_path):
    text = "g (float[a, 40] x, float[b, 30] z) => (float[a, 30] y) { p = MatMul(x, w)\n y = Add(p, z) }"
    onnx.save(parse(text, w=WEIGHTS), tmp_path / "m.onnx", save_as_external_data=True, location="w")
    session = onnxjit.InferenceSession(tmp_path / "m.onnx")
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    assert_close(session.run(None, {"x": X, "z": noise(1, 30)})[0], X @ WEIGHTS + noise(1, 30))
    first, second = (list(v.image.constants.values()) for v in session._engine.programs)
    assert np.shares_memory(*first, *second)
    np.testing.assert_array_equal(session._engine.builder.model.weights[0].read(), WEIGHTS)


@pytest.mark.parametrize("location", ["../secret", "/etc/hostname", "link"])
def test_external_data_stays_in_the_folder(tmp_path, location):
    (tmp_path / "home").mkdir()
    (tmp_path / "secret").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "home/link").symlink_to(tmp_path / "secret")
    with pytest.raises(onnxjit.InvalidGraph, match="outside the model's folder"):
        onnxjit.InferenceSession(save_apart(tmp_path / "home", location))


def test_missing_and_short_data(tmp_path):
    path = save_apart(tmp_path)
    with pytest.raises(onnxjit.InvalidGraph, match="by its path"):
        onnxjit.InferenceSession(path.read_bytes())
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(onnxjit.InvalidGraph, match=r"tensor 'w'.*beyond the end"):
        onnxjit.InferenceSession(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(onnxjit.NoSuchFile, match=r"weights\.bin"):
        onnxjit.InferenceSession(path)


def test_broken_files(tmp_path):
    with pytest.raises(onnxjit.NoSuchFile, match=r"absent\.onnx"):
        onnxjit.InferenceSession(tmp_path / "absent.onnx")
    for content in b"", b"<html>Not found</html>", layer().SerializeToString()[:900]:
        with pytest.raises(onnxjit.InvalidProtobuf, match="not an ONNX model"):
            onnxjit.InferenceSession(content)
    with pytest.raises(TypeError):
        onnxjit.InferenceSession(layer())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = Frobnicate(x)", "Frobnicate node with output 'y'"),
        ("y = MatMul(x, nothing)", "'nothing', which nothing defines"),
        ("y = MatMul(w, w)", r"MatMul node .* cannot multiply \[40, 30\] by \[40, 30\]"),
        ("y = MatMul(x)", "does not have the inputs"),
        ("y = Relu<slope = 2>(x)", "unknown attribute 'slope'"),
        ("y = Not(x)", "cannot be of type float32"),
        ("y = Relu(z)\n z = Relu(y)", "depends on its own output"),
        ("y = Relu(x)\n y = Neg(x)", "a second time"),
    ],
)
def test_broken_graphs_are_refused_on_loading(text, message):
    with pytest.raises(onnxjit.InvalidGraph, match=message):
        load(layer(text))


def test_nodes_may_come_in_any_order():
    assert_works(layer("y = MatMul(z, w)\n z = Identity(x)").SerializeToString())


@pytest.mark.parametrize("name", [b"LeakyRelu", b"alpha", b"batch", b"result"])
def test_a_name_that_is_not_utf8_is_refused(name):
    model = parse(
        "g (float[batch] x) => (float[batch] result) { result = LeakyRelu <alpha = 0.5> (x) }"
    )
    with pytest.raises(InvalidProtobuf, match="not valid text"):
        onnxjit.InferenceSession(model.SerializeToString().replace(name, b"\xff" + name[1:]))


@pytest.mark.parametrize("count", [3, 3000])
def test_a_constant_index_out_of_range_is_blamed_on_its_node(count):
    text = "g (float[n] x) => (float[n] y) { z = Gather(w, i) y = Add(x, z) }"
    with pytest.raises(ERRORS, match="Gather node with output 'z': index 5000 is out of range"):
        load(parse(text, w=noise(count), i=np.full(count, 5000)))


@pytest.mark.parametrize("place", ["elsewhere", "elsewhere/blobs"])
def test_a_link_to_a_model_does_not_open_the_folder_that_it_points_into(tmp_path, place):
    (tmp_path / place).mkdir(parents=True)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/net.onnx").symlink_to(save_apart(tmp_path / place, "data"))
    (tmp_path / "home/data").symlink_to(tmp_path / place / "weights.bin")
    with pytest.raises(onnxjit.InvalidGraph, match="outside the model's folder"):
        onnxjit.InferenceSession(tmp_path / "home/net.onnx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[4611686018427387904] x) => (float[n] y) { y = Abs(x) }", "a length of input 'x'"),
        ("(float[n] x) => (float[n] y) { y = SequenceConstruct(x) }", "declared as a tensor"),
        (
            "(float[n, 3] x) => (float[n] y) { y = DeformConv(x, x, x) }",
            r"its inputs are float32\[\?, 3\], float32",
        ),
        (
            '(float[n] x) => (float[n] y) { y = ai.onnx.preview.training.Gradient <xs = ["x"], y = ""> (x) }',
            "what to differentiate",
        ),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(text, message):
    with pytest.raises(ERRORS, match=message):
        load(parse(f"g {text}", 22, {"ai.onnx.preview.training": 1}))


def test_an_attribute_of_a_later_opset_must_have_its_type():
    text = 'g (float[n] x) => (int64[1] y) { y = Shape <start = "first"> (x) }'
    with pytest.raises(ERRORS, match="'start' must be of type INT"):
        load(parse(text, 13))


def test_so_must_that_of_an_operator_of_a_later_opset():
    text = 'g (seq(float[n]) x) => (seq(float[n]) y) { y = SequenceMap <body = "text"> (x) }'
    with pytest.raises(ERRORS, match="'body' must be of type GRAPH"):
        load(parse(text, 11))
