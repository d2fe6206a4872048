import json

import numpy as np
import pytest

from onnxjit import protocol
from onnxjit.protocol import DATATYPES, JSON_LENGTH, ProtocolError, Request, Response


def extremes(dtype):
    if dtype.name == "string":
        return ["", "naïve ☃", "a\0"]
    return [dtype.lowest, dtype.highest, np.nan if dtype.is_float else 1]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("datatype", DATATYPES)
def test_tensors_survive_both_directions(datatype, binary):
    row = np.array(extremes(DATATYPES[datatype]), DATATYPES[datatype].numpy)
    tensors = {"strided": np.stack([row, row]).T, "scalar": row[1, ...], "empty": row[None, :0]}
    body, headers = protocol.encode_request(Request(tensors, {"y": True}, id="7"), binary=binary)
    request = protocol.decode_request(body, headers.get(JSON_LENGTH))
    assert (request.outputs, request.id) == ({"y": True}, "7")
    body, headers = protocol.encode_response(
        Response("m", request.inputs, "1", "7"), binary=tensors if binary else ()
    )
    response = protocol.decode_response(body, headers.get(JSON_LENGTH))
    assert (response.model_name, response.model_version, response.id) == ("m", "1", "7")
    for name, sent in tensors.items():
        got = response.outputs[name]
        assert (got.dtype, got.shape, str(got.tolist())) == (
            sent.dtype,
            sent.shape,
            str(sent.tolist()),
        )


def message(tail=b"", **changes):
    tensor = {"name": "x", "datatype": "INT8", "shape": [2, 2], "data": [1, 2, 3, 4]} | changes
    head = json.dumps({"inputs": [tensor]}).encode()
    return head + tail, str(len(head))


def sized(tail, size=None, **changes):
    return message(tail, parameters={"binary_data_size": size or len(tail)}, **changes)


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (message(data=[[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (sized(b"\1\0\0\1", datatype="INT16", shape=[2]), [1, 256]),
        (sized(b"\x80\x3f", datatype="BF16", shape=[]), 1.0),
        (sized(b"\2\0\0\0hi\0\0\0\0", datatype="BYTES", shape=[2]), ["hi", ""]),
    ],
)
def test_the_layout_is_the_specified_one(sent, expected):
    assert protocol.decode_request(*sent).inputs["x"].tolist() == expected


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        ((b"{", None), "not JSON"),
        ((b"[" * 100_000, None), "not JSON"),
        ((b"[]", None), "expected an object"),
        ((b"{}", None), "'inputs' is missing"),
        ((b"{}", "3"), "not a length"),
        ((b"{}", "-1"), "not a length"),
        (message(name=1), "'name' must be a string"),
        (message(datatype="FP8"), "not one of"),
        (message(shape=[-1, 4]), "none negative"),
        (message(shape=[2**40, 2**40]), "elements, not 4"),
        (message(shape=[2**62, 2**62, 0], data=[]), "input 'x'"),
        (message(data=[[1], [2, 3, 4]]), "not nested"),
        (message(data=[1, 2, 3, 4.5]), "4.5 is not a INT8"),
        (message(data=[1, 2, 3, 128]), "out of the range"),
        (message(datatype="FP32", data=[1, 2, 3, "4"]), "is not a FP32"),
        (message(datatype="FP32", data=[1, 2, 3, 10**400]), "too large"),
        (message(datatype="BYTES", shape=[1], data=["\ud800"]), "surrogate"),
        (message(b"x"), "belong to no tensor"),
        (sized(b"abc", 4), "3 bytes are left"),
        (sized(b"abc", datatype="FP32"), "not whole"),
        (sized(b"\5\0\0\0hi", datatype="BYTES"), "past the end"),
        (sized(b"\1\0\0\0\xff", datatype="BYTES"), "utf-8"),
    ],
)
def test_a_bad_message_is_refused_with_the_reason(sent, reason):
    with pytest.raises(ProtocolError, match=reason):
        protocol.decode_request(*sent)


def test_the_reason_of_a_refusal_is_read():
    assert protocol.decode_error(b'{"error": "busy"}') == "busy"
    assert protocol.decode_error(b"Bad Gateway") == "Bad Gateway"
