import gzip
import json
import zlib

import numpy as np
import pytest

from tests.models import parse
from tests.servers import INFER, outputs_of, serving

MODEL = """g (float[n, 2] x, float[k, 2] w, int64[m] i) => (float[n, 2] sum, float[m, 2] rows, seq(float[n, 2]) list) {
    inner = Add(x, w)
    sum = Identity(inner)
    rows = Gather(x, i)
    list = SequenceConstruct(x)
}"""


def tensor(name, data, datatype="FP32"):
    return {"name": name, "datatype": datatype, "shape": np.shape(data), "data": data}


def request(*changed, **fields):
    usual = [tensor("x", [[1, 2], [3, 4]]), tensor("w", [[10, 20]]), tensor("i", [1], "INT64")]
    inputs = {x["name"]: x for x in (*usual, *changed)}
    return json.dumps({"inputs": list(inputs.values())} | fields).encode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(parse(MODEL), tmp_path_factory.mktemp("m"), "--max-request-mb", "1") as started:
        yield started


def test_health_and_metadata_are_served_on_loopback(server):
    def get(path):
        return json.loads(server.ask(path).body)

    assert server.address.startswith("127.0.0.1:")
    assert get("/v2/health/live")["live"] and get("/v2/health/ready")["ready"]
    assert get("/v2")["extensions"] == ["binary_tensor_data"]
    for path in ("/v2/models/m", "/v2/models/m/versions/1"):
        assert get(f"{path}/ready") == {"name": "m", "ready": True}
        assert get(path)["inputs"][2] == {"name": "i", "datatype": "INT64", "shape": [-1]}
        assert [x["name"] for x in get(path)["outputs"]] == ["sum", "rows"]


@pytest.mark.parametrize(
    ("encoding", "pack", "unpack"),
    [
        ("identity", bytes, bytes),
        ("gzip", gzip.compress, gzip.decompress),
        ("deflate", zlib.compress, zlib.decompress),
    ],
)
def test_json_is_answered_with_json(server, encoding, pack, unpack):
    headers = {"Content-Encoding": encoding, "Accept-Encoding": encoding}
    response = server.ask("/v2/models/m/versions/1/infer", pack(request(id="7")), headers)
    assert json.loads(unpack(response.body)) == {
        "model_name": "m",
        "model_version": "1",
        "id": "7",
        "outputs": [
            {"name": "sum", "datatype": "FP32", "shape": [2, 2], "data": [11, 22, 13, 24]},
            {"name": "rows", "datatype": "FP32", "shape": [1, 2], "data": [3, 4]},
        ],
    }


def test_only_the_requested_outputs_come_each_in_its_form(server):
    wanted = [{"name": "rows", "parameters": {"binary_data": True}}, {"name": "sum"}]
    response = server.ask(INFER, request(outputs=wanted))
    assert list(outputs_of(response)) == ["rows", "sum"]
    assert response.body.endswith(b"]}]}" + np.float32([3, 4]).tobytes())
    assert list(outputs_of(server.ask(INFER, request(outputs=wanted[:1])))) == ["rows"]


REFUSALS = [
    ("/v2/models/other/infer", request(), "", 404, "no model 'other'"),
    ("/v2/models/m/versions/2", None, "", 404, "no version '2'"),
    ("/nothing", None, "", 404, "Not Found"),
    (INFER, None, "", 405, "Method Not Allowed"),
    (INFER, b"{", "", 400, "not JSON"),
    (INFER, request(inputs=[]), "", 400, "are missing"),
    (INFER, request(tensor("z", [1])), "", 400, "no input 'z'"),
    (INFER, request(tensor("\ud800", [1])), "", 400, "no input"),
    (INFER, request(outputs=[{"name": "inner"}]), "", 400, "no output 'inner'"),
    (INFER, request(tensor("x", [1, 2])), "", 400, "the model expects [n, 2]"),
    (INFER, request(tensor("i", [1], "INT32")), "", 400, "the model expects int64"),
    (INFER, request(tensor("i", [5], "INT64")), "", 400, "Gather"),
    (INFER, request(tensor("w", [[0, 0]] * 3)), "", 400, "Add"),
    (INFER, b" " * (2 << 20), "", 413, "over the limit"),
    (INFER, [b" " * (1 << 19)] * 3, "", 413, "over the limit"),
    (INFER, gzip.compress(b" " * (2 << 20)), "gzip", 413, "over the limit"),
    (INFER, gzip.compress(request())[:-4], "gzip", 400, "not one whole"),
    (INFER, request(), "gzip", 400, "not gzip"),
    (INFER, request(), "br", 415, "gzip or deflate"),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: case[-1])
def test_a_bad_request_is_refused_with_the_reason(server, case):
    path, body, encoding, status, reason = case
    response = server.ask(path, body, {"Content-Encoding": encoding})
    assert response.status == status
    assert reason in json.loads(response.body)["error"]
    assert server.ask(INFER, request()).status == 200


@pytest.mark.parametrize(("size", "status"), [(32 << 20, 413), (1, 400)])
def test_a_refusal_reaches_a_client_that_does_not_keep_its_connection(server, size, status):
    assert server.ask(INFER, bytes(size), {"Connection": "close"}).status == status


def test_metrics_count_requests(server):
    def counts():
        by_status = (server.metric("onnxjit_requests_total", status=x) for x in ("200", "400"))
        return np.array([*by_status, server.metric("onnxjit_request_seconds_count")])

    before = counts()
    for body in (request(), request(), b"{"):
        server.ask(INFER, body)
    assert list(counts() - before) == [2, 1, 2]


def test_a_token_guards_all_but_health(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXJIT_TOKEN", "sesame")
    with serving(parse(MODEL), tmp_path) as server:
        assert server.ask("/v2/health/ready").status == 200
        for path in (INFER, "/v2", "/v2/models/m", "/v2/models/m/ready", "/metrics"):
            body = request() if path == INFER else None
            assert server.ask(path, body).status == 401
            for given, status in [("Bearer sesame", 200), ("Bearer é", 401), ("Basic sesame", 401)]:
                assert server.ask(path, body, {"Authorization": given}).status == status
