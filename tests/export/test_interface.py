"""The C API, called through ctypes in a shared library for this machine."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from onnxjit.core import dtypes, errors
from onnxjit.core.type_codes import CODES, TYPES
from onnxjit.export import export_model
from tests.exports import HOST, dense, on_linux
from tests.functions import assert_close, noise
from tests.models import parse

pytestmark = on_linux
INVALID_ARGUMENT, WRONG_GUESS, OUT_OF_MEMORY, BAD_WEIGHTS = 1, 2, 3, 4
ADD = "g (float[a] x, float[b] y) => (float[c] z) { z = Add(x, y) }"


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 12),
        ("data", ctypes.c_void_p),
    )


class Loaded:
    def __init__(self, model, folder, **options):
        self.files = export_model(model.SerializeToString(), HOST, folder, cpu="native", **options)
        self.c, self.model = ctypes.CDLL(self.files.shared_library), ctypes.c_void_p()
        self.c.model_input.restype = self.c.model_output.restype = ctypes.c_char_p
        assert self.create(self.files.weights) == (0, "")

    def call(self, name, *arguments):
        message = ctypes.create_string_buffer(512)
        return getattr(self.c, f"model_{name}")(*arguments, message), message.value.decode()

    def create(self, path, threads=3):
        return self.call("create", bytes(path), threads, ctypes.byref(self.model))

    def run(self, *arrays):
        """The one output, or else the status and the message."""
        inputs = (Tensor * len(arrays))(
            *((CODES[dtypes.from_numpy(x.dtype)], x.ndim, x.shape, x.ctypes.data) for x in arrays)
        )
        output = Tensor(data=1)
        if (outcome := self.call("run", self.model, inputs, ctypes.byref(output)))[0]:
            assert output.data is None
            return outcome
        result = np.empty(output.shape[: output.rank], TYPES[output.type].numpy)
        ctypes.memmove(result.ctypes.data, output.data, result.nbytes)
        self.c.model_release(ctypes.byref(output))
        return result


@pytest.fixture
def loaded(tmp_path):
    return Loaded(dense(), tmp_path)


def test_it_describes_itself(loaded):
    tensor = Tensor()
    assert loaded.c.model_input(0, ctypes.byref(tensor)) == b"x"
    assert (tensor.type, tensor.shape[: tensor.rank]) == (1, [-1, 3])
    assert loaded.c.model_output(0, None) == b"y"
    assert loaded.c.model_input(1, None) is loaded.c.model_output(-1, None) is None
    assert "input 0: x, float32[n, 3]" in loaded.files.header.read_text()


def test_several_threads_run_it_at_once_on_any_sizes(loaded):
    batches = [noise(rows, 3) for rows in (0, 1, 7, 100_000)] * 5
    with ThreadPoolExecutor(4) as threads:
        for x, y in zip(batches, threads.map(loaded.run, batches)):
            assert_close(y, np.maximum(x @ noise(3, 5), 0))
    loaded.c.model_destroy(loaded.model)
    loaded.c.model_destroy(None)


def test_bad_arguments_get_a_message(loaded):
    status, message = loaded.run(noise(2, 40))
    assert status == INVALID_ARGUMENT
    assert message == "input 'x': its shape is [2, 40], but the model expects ['n', 3]"
    assert "type 11 and rank 2, but" in loaded.run(np.zeros((2, 3)))[1]
    assert "type 1 and rank 1, but" in loaded.run(noise(3))[1]
    output = ctypes.byref(Tensor())
    for tensor, said in (Tensor(1, 2, (-1, 3), 8), "length"), (Tensor(1, 2, (1, 3)), "no data"):
        assert said in loaded.call("run", loaded.model, ctypes.byref(tensor), output)[1]
    assert loaded.call("run", None, None, output) == (INVALID_ARGUMENT, "the model is null")
    assert loaded.c.model_run(loaded.model, None, output, None) == INVALID_ARGUMENT
    assert loaded.create(loaded.files.weights, -1)[0] == INVALID_ARGUMENT


def test_it_takes_only_its_own_weights(loaded, tmp_path):
    other = export_model(dense(noise(3, 5) + 1).SerializeToString(), HOST, tmp_path / "other")
    assert loaded.create(other.weights) == (BAD_WEIGHTS, "the weights are not from this export")
    assert loaded.create(tmp_path / "absent")[0] == BAD_WEIGHTS
    assert loaded.model.value is None
    content = loaded.files.weights.read_bytes()
    for size in 0, len(content) - 1, len(content):
        arguments = content, ctypes.c_size_t(size), 1, ctypes.byref(loaded.model)
        status, _ = loaded.call("create_from_memory", *arguments)
        assert status == BAD_WEIGHTS * (size < len(content))
    assert_close(loaded.run(noise(2, 3)), np.maximum(noise(2, 3) @ noise(3, 5), 0))


def test_faults_within_a_run_name_their_cause(tmp_path):
    text = "g (int64[n] i, int64[1] s) => (float[m] y) { a = Gather(w, i) y = Tile(a, s) }"
    loaded = Loaded(parse(text, w=noise(9)), tmp_path)
    assert_close(loaded.run(np.int64([3, -1]), np.int64([2])), noise(9)[[3, -1] * 2])
    status, message = loaded.run(np.int64([3, -1234]), np.int64([2]))
    assert status == INVALID_ARGUMENT
    assert "Gather" in message
    assert message.endswith("index -1234 is out of range")
    assert loaded.run(np.int64([3]), np.int64([1 << 46]))[0] == OUT_OF_MEMORY


def test_guesses_follow_the_example(tmp_path):
    x, one = noise(5), noise(1)
    status, message = Loaded(parse(ADD), tmp_path / "blind").run(x, one)
    assert (status, "Add" in message, "example" in message) == (WRONG_GUESS, True, True)
    guided = Loaded(parse(ADD), tmp_path / "guided", example={"x": noise(3), "y": one})
    assert_close(guided.run(x, one), x + one)
    fixed = Loaded(parse(ADD), tmp_path / "fixed", lengths={"b": 1})
    assert_close(fixed.run(x, one), x + one)


def test_axes_that_are_inputs_need_an_example(tmp_path):
    model = parse("g (float[a, b] x, int64[1] axes) => (float[c, d] y) { y = ReduceSum(x, axes) }")
    with pytest.raises(errors.InvalidArgument, match="needs example inputs"):
        Loaded(model, tmp_path)
    loaded = Loaded(model, tmp_path, example={"x": noise(2, 3), "axes": np.int64([1])})
    assert_close(loaded.run(noise(4, 9), np.int64([1])), noise(4, 9).sum(1, keepdims=True))
    assert loaded.run(noise(4, 9), np.int64([0]))[0] == WRONG_GUESS


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("g (float[n] x) => (string[n] y) { [spell] y = Cast<to = 8>(x) }", "spell"),
        ("g (string[n] x) => (string[n] y) { y = Identity(x) }", "'x' is a tensor.string"),
    ],
)
def test_what_needs_python_is_refused(tmp_path, text, named):
    with pytest.raises(errors.NotImplemented, match=named):
        Loaded(parse(text), tmp_path)
    assert not any(tmp_path.iterdir())


def test_two_models_link_into_one_program(tmp_path):
    codes = []
    for name, scale in ("first", 1), ("second", 2):
        model = dense(np.full((3, 5), scale, np.float32)).SerializeToString()
        files = export_model(model, HOST, tmp_path, cpu="native", name=name, link=False)
        codes.append(files.object_file)
    (tmp_path / "both.cpp").write_text("""
        #include <cstdio>
        #include "first.h"
        #include "second.h"
        #define RUN(name) { name##_model *m; name##_create(#name ".weights", 0, &m, NULL); \\
            name##_run(m, &x, &y, NULL); std::printf("%g ", *(float *)y.data); }
        int main() {
            float row[] = {1, 2, 3};
            onnxjit_tensor x = {ONNXJIT_FLOAT, 2, {1, 3}, row}, y;
            RUN(first) RUN(second)
        }""")
    subprocess.check_call(["c++", "-Wall", "-Werror", "both.cpp", *codes, "-pthread"], cwd=tmp_path)
    assert subprocess.check_output("./a.out", cwd=tmp_path) == b"6 12 "
