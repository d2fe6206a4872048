"""Starts `onnxjit serve` on a free loopback port, and talks to it."""

import http.client
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import onnx
from prometheus_client.parser import text_string_to_metric_families

from onnxjit import protocol

INFER = "/v2/models/m/infer"


class Server:
    def __init__(self, process):
        self.process = process
        self.address = urlsplit(process.stdout.readline().split()[-1]).netloc

    def connect(self):
        return closing(http.client.HTTPConnection(self.address, timeout=60))

    def ask(self, path, body=None, headers=None):
        """The response, with what it holds as `body`."""
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            return read(connection)

    def infer(self, **feeds):
        return self.ask(INFER, *protocol.encode_request(protocol.Request(feeds, {}, True)))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(x.value for x in samples if (x.name, x.labels) == (name, labels))

    def wait_for_pending(self, count):
        deadline = time.monotonic() + 30
        while self.metric("onnxjit_pending_requests") != count:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def read(connection):
    response = connection.getresponse()
    response.body = response.read()
    return response


def outputs_of(response):
    assert response.status == 200, response.body
    return protocol.decode_response(response.body, response.headers[protocol.JSON_LENGTH]).outputs


@contextmanager
def serving(model, folder, *options):
    """The model's name is `m`."""
    onnx.save(model, folder / "m.onnx")
    command = [sys.executable, "-m", "onnxjit", "serve", folder / "m.onnx", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.kill()
