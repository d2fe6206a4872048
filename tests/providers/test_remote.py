"""The remote provider, on loopback: against `onnxjit serve`, and servers that follow a script."""

import contextlib
import logging
import pickle
import socket
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest

import onnxjit
from onnxjit import protocol
from tests.models import compilations, parse
from tests.servers import serving

NAME, TOKEN = "AzureExecutionProvider", "open-sesame"
DOMAINS = {"com.microsoft.extensions": 1}
FEED = {"auth_token": [""], "x": [1, -2]}


def mixed(attributes='model_name = "twice"'):
    text = f"""g (string[1] auth_token, float[n] x) => (float[n] y) <float[n] b> {{
        a = Relu(x)
        b = com.microsoft.extensions.AzureTritonInvoker<{attributes}>(auth_token, a)
        y = Add(b, x)
    }}"""
    return parse(text, domains=DOMAINS)


class Handler(BaseHTTPRequestHandler):
    """It doubles its input, once the script has run out."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = protocol.decode_request(body, self.headers[protocol.JSON_LENGTH])
        self.server.seen.append((self.path, self.headers["Authorization"], request))
        if self.server.script:
            with contextlib.suppress(OSError):
                self.server.script.pop(0)(self)
        else:
            [x] = request.inputs.values()
            self.give(dict.fromkeys(request.outputs, 2 * x))

    def give(self, outputs):
        self.answer(200, *protocol.encode_response(protocol.Response("", outputs), binary=outputs))

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for item in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(*item)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def drip(self):
        self.answer(200, headers={"Content-Length": 1000})
        for _ in range(1000):
            self.wfile.write(b" ")
            time.sleep(0.02)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.script, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bystander():
    """The address of a socket that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def start(endpoint, model=None, **options):
    providers = [(NAME, {"endpoint": endpoint, **options})]
    return onnxjit.InferenceSession((model or mixed()).SerializeToString(), providers=providers)


def test_a_graph_mixes_local_and_remote_nodes(server):
    names = 'input_names = ["auth_token", "IN"], output_names = ["OUT"]'
    session = start(f"{server.url}/a/", mixed(f'model_name = "m n", model_version = "3", {names}'))
    assert not server.seen
    for x in [1, -2], [3, 4, -5], []:
        [y] = session.run(None, {"auth_token": [TOKEN], "x": x})
        assert y.tolist() == [2 * max(n, 0) + n for n in x]
    path, token, request = server.seen[0]
    assert (path, token) == ("/a/v2/models/m%20n/versions/3/infer", f"Bearer {TOKEN}")
    assert (list(request.inputs), list(request.outputs)) == (["IN"], ["OUT"])
    assert (len(server.seen), compilations(session)) == (3, 1)


def test_it_works_with_our_own_server(tmp_path):
    ports = "(float[n] x, string[k] words) => (int64[n] whole, string[k] echo)"
    far = parse(f"g {ports} {{ whole = Cast<to = 7>(x)  echo = Identity(words) }}")
    near = parse(
        f"""g {ports} {{
            a = Neg(x)
            whole, echo = com.microsoft.extensions.AzureTritonInvoker<
                model_name = "m", model_version = "1", input_names = ["", "x", "words"]
            >("", a, words)
        }}""",
        domains=DOMAINS,
    )
    feed = {"x": [1.5, -(2.0**40)], "words": ["", "größe"]}
    with serving(far, tmp_path, "--token", TOKEN) as server:
        url = f"http://{server.address}"
        session = start(url, near, token=TOKEN)
        for _ in range(3):
            assert [x.tolist() for x in session.run(None, feed)] == [[-1, 2**40], feed["words"]]
        with pytest.raises(onnxjit.EPFail, match="answered 401"):
            start(url, near, token="wrong").run(None, feed | {"x": np.ones(2_000_000, "f")})
        with pytest.raises(onnxjit.EPFail, match=r"answered 404.*twice"):
            start(url, token=TOKEN).run(None, FEED)


def test_a_node_in_a_branch_connects_only_when_it_is_taken(server):
    text = """g (bool unsure, float[n] x) => (float[n] y) { y = If(unsure) <
        then_branch = t () => (float[n] far) {
            far = com.microsoft.extensions.AzureTritonInvoker<model_name = "twice">("", x)
        },
        else_branch = e () => (float[n] near) { near = Neg(x) }>
    }"""
    session = start(server.url, parse(text, domains=DOMAINS))
    for unsure, y in (False, -1), (True, 2):
        assert session.run(None, {"unsure": np.array(unsure), "x": [1]})[0].tolist() == [y]
        assert len(server.seen) == unsure


def test_a_model_file_alone_causes_no_connection(server, bystander, tmp_path):
    model = mixed(f'model_name = "twice", model_uri = "{bystander}"')
    onnx.save(model, path := tmp_path / "model.onnx")
    onnxjit.InferenceSession(path, providers=[(NAME, {"endpoint": server.url})]).run(None, FEED)
    for providers in None, [NAME], onnxjit.get_available_providers():
        with pytest.raises(onnxjit.NotImplemented, match="with the option 'endpoint'"):
            onnxjit.InferenceSession(path, providers=providers)
    assert len(server.seen) == 1


@pytest.mark.parametrize("name", ["", "..", "../repository/models/m/unload?"])
def test_a_model_cannot_choose_another_path(bystander, name):
    with pytest.raises(onnxjit.EPFail, match="model_name must be a plain name"):
        start(bystander, mixed(f'model_name = "{name}"'))


def test_passing_faults_are_retried(server):
    server.script += [lambda x: x.answer(503), Handler.hang_up]
    assert start(server.url).run(None, FEED)[0].tolist() == [3, -2]
    assert len(server.seen) == 3


def test_a_kept_connection_that_has_closed_costs_no_retry(server):
    session = start(server.url, retries=0)
    server.script.append(lambda x: (x.give({"b": np.zeros(2, "f")}), x.hang_up()))
    assert [session.run(None, FEED)[0].tolist() for _ in "ab"] == [[1, -2], [3, -2]]


@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [
        (lambda x: x.answer(503, b'{"error": "busy"}'), 2, r"503: busy \(tried 2 times\)"),
        (lambda x: x.answer(401, f"bad {TOKEN}".encode()), 1, r"401: bad \*\*\*"),
        (lambda x: x.answer(429, TOKEN.encode()), 2, r"429: \*\*\*"),
        (lambda x: x.answer(307, b"", {"Location": x.server.other}), 1, "redirects are not"),
        (lambda x: x.rfile.read(1), 2, "did not answer within 0.5 s"),
        (Handler.drip, 2, "did not answer within 0.5 s"),
        (lambda x: x.wfile.write(f"{TOKEN}\r\n".encode()), 2, "a broken answer"),
        (lambda x: x.answer(200, b"<html>"), 1, "not JSON"),
        (lambda x: x.answer(200, bytes(5000)), 1, "longer than max_response_bytes"),
        (lambda x: x.give({}), 1, "no output 'b'"),
        (lambda x: x.give({"b": np.zeros(2)}), 1, r"'b' came back as float64\[2\]"),
    ],
)
def test_faults_are_bounded_clear_and_hide_the_token(
    server, bystander, caplog, monkeypatch, fault, tries, message
):
    monkeypatch.setenv("http_proxy", bystander)
    server.script, server.other = [fault] * 5, bystander
    with caplog.at_level(logging.DEBUG), pytest.raises(onnxjit.EPFail, match=message) as failure:
        session = start(server.url, token=TOKEN, retries=1, timeout=0.5, max_response_bytes=2000)
        session.run(None, FEED)
    assert [token for _, token, _ in server.seen] == [f"Bearer {TOKEN}"] * tries
    shown = traceback.format_exception(failure.value), caplog.text, session.get_provider_options()
    assert TOKEN not in str(shown)


def test_a_server_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(onnxjit.EPFail, match=f"{url} cannot be reached.*tried 3 times"):
            start(url).run(None, FEED)


def test_a_pickle_holds_no_token(server, monkeypatch):
    with pytest.raises(TypeError, match="give token_variable"):
        pickle.dumps(start(server.url, token=TOKEN))
    monkeypatch.setenv("REMOTE_TOKEN", TOKEN)
    data = pickle.dumps(start(server.url, token_variable="REMOTE_TOKEN"))
    pickle.loads(data).run(None, FEED)
    assert TOKEN.encode() not in data and server.seen[0][1] == f"Bearer {TOKEN}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "127.0.0.1"}, "must be http"),
        ({"endpoint": f"http://me:{TOKEN}@127.0.0.1"}, "must be http"),
        ({"token": f"{TOKEN}\n"}, "printable ASCII"),
        ({"retries": 1000}, "retries is a number from 0 to 10"),
        ({"timeout": "never"}, "timeout is a number"),
        ({"tokn": TOKEN}, "no option 'tokn'"),
    ],
)
def test_wrong_options_are_refused(bystander, options, message):
    with pytest.raises(ValueError, match=message) as failure:
        start(**{"endpoint": bystander} | options)
    assert TOKEN not in str(failure.value)
