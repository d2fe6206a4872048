"""NVIDIA's own client against `onnxjit serve`."""

import numpy as np
import pytest

from onnxjit.core.type_codes import type_name
from onnxjit.protocol import DATATYPES
from tests.models import parse
from tests.servers import serving

pytestmark = pytest.mark.slow


def token():
    """A new dictionary each time, since the client adds its own headers to it."""
    return {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def triton():
    import tritonclient.http

    return tritonclient.http


@pytest.fixture(scope="module")
def client(triton, tmp_path_factory):
    """Its model transposes one tensor of each datatype."""
    inputs, outputs = (
        ", ".join(f"{type_name(dtype)}{shape} {role}_{name}" for name, dtype in DATATYPES.items())
        for role, shape in (("x", "[n, 3]"), ("y", "[3, n]"))
    )
    nodes = "\n".join(f"y_{name} = Transpose(x_{name})" for name in DATATYPES)
    model = parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}")
    with serving(model, tmp_path_factory.mktemp("m"), "--token", "sesame") as server:
        with triton.InferenceServerClient(server.address, concurrency=4) as connected:
            yield connected


def sample(name, rows):
    dtype = DATATYPES[name]
    row = [b"", "naïve ☃".encode(), b"a\0b"]
    if name != "BYTES":
        row = [dtype.lowest, dtype.highest, 0.1 if dtype.is_float else 1]
    return np.array([row, row[::-1]], dtype.numpy)[:rows]


def inputs_for(triton, rows, binary=True):
    """The client has no JSON form of BF16."""
    return [
        triton.InferInput(f"x_{name}", [rows, 3], name).set_data_from_numpy(
            sample(name, rows), binary or name == "BF16"
        )
        for name in DATATYPES
    ]


def check(result, rows, names=DATATYPES):
    assert [x["name"] for x in result.get_response()["outputs"]] == [f"y_{x}" for x in names]
    for name in names:
        got, want = result.as_numpy(f"y_{name}"), sample(name, rows).T
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert [x.encode() if isinstance(x, str) else x for x in got.flat] == list(want.flat)


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("m", headers=token()) and client.is_model_ready("m", "1", token())
    assert not client.is_model_ready("m", "2", token())
    assert client.get_server_metadata(token())["name"] == "onnxjit"
    inputs = client.get_model_metadata("m", "1", token())["inputs"]
    assert inputs == [{"name": f"x_{x}", "datatype": x, "shape": [-1, 3]} for x in DATATYPES]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("rows", [2, 0])
def test_every_datatype(triton, client, rows, binary, compression):
    result = client.infer(
        "m",
        inputs_for(triton, rows, binary),
        headers=token(),
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    check(result, rows)


def test_requested_outputs_in_both_forms(triton, client):
    names = [name for name in reversed(DATATYPES) if name != "INT8"]
    for parity in (0, 1):
        outputs = [
            triton.InferRequestedOutput(f"y_{name}", number % 2 == parity or name == "BF16")
            for number, name in enumerate(names)
        ]
        result = client.infer("m", inputs_for(triton, 2), "1", outputs, "7", headers=token())
        check(result, 2, names)
        assert result.get_response()["id"] == "7"


def test_concurrent_requests(triton, client):
    calls = [client.async_infer("m", inputs_for(triton, n % 3), headers=token()) for n in range(12)]
    for number, call in enumerate(calls):
        check(call.get_result(), number % 3)


def test_refusals_reach_the_caller(triton, client):
    inputs, top = inputs_for(triton, 1), [triton.InferRequestedOutput("y_FP32", class_count=2)]
    for changes, reason in [
        ({"headers": None}, r"\[401\] the bearer token"),
        ({"model_name": "other"}, r"\[404\] there is no model"),
        ({"inputs": inputs[1:]}, r"\[400\].*x_BOOL.*missing"),
        ({"outputs": top}, r"\[400\].*'classification' is not supported"),
    ]:
        with pytest.raises(triton.InferenceServerException, match=reason):
            client.infer(**{"model_name": "m", "inputs": inputs, "headers": token()} | changes)
