"""Overload, stalled clients and shutdown."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from onnxjit import protocol
from tests.models import parse
from tests.processes import MEGABYTE, needs_linux
from tests.servers import INFER, outputs_of, read, serving

MODEL = parse("g (int32[n] x) => (int32[n] y) { y = Add(x, x) }")
ONE = np.int32([1])


@contextmanager
def in_flight(server):
    """A request that has its place but lacks its last byte, and a function that sends that."""
    body, _ = protocol.encode_request(protocol.Request({"x": ONE}), binary=False)
    with server.connect() as connection:
        connection.request("POST", INFER, body[:-1], {"Content-Length": len(body)})
        server.wait_for_pending(1)
        yield connection, lambda: connection.send(body[-1:])


@needs_linux
def test_overload_gives_right_answers_or_refusals_in_flat_memory(tmp_path):
    def call(number):
        x = np.arange(number, number + MEGABYTE // 4 + number % 7, dtype=np.int32)
        response = server.infer(x=x)
        if response.status == 503:
            assert protocol.decode_error(response.body) == "the queue is full"
            assert response.headers["Retry-After"]
        else:
            assert np.array_equal(outputs_of(response)["y"], 2 * x)
        return response.status

    with serving(MODEL, tmp_path, "--queue", "2") as server, ThreadPoolExecutor(24) as clients:
        statuses, resident = Counter(), []
        for start in range(0, 1000, 200):
            statuses.update(clients.map(call, range(start, start + 200)))
            resident.append(server.metric("process_resident_memory_bytes"))
        assert statuses[200] > 50 and statuses[503] > 50
        assert 0 < max(resident) < resident[0] + 32 * MEGABYTE  # of 800 more that were sent
        for status, count in statuses.items():
            assert server.metric("onnxjit_requests_total", status=str(status)) == count
        server.wait_for_pending(0)


def test_a_client_that_leaves_or_stalls_gives_up_its_place(tmp_path):
    options = "--workers", "1", "--queue", "0", "--upload-seconds", "2"
    with serving(MODEL, tmp_path, *options) as server:
        with in_flight(server):
            assert server.infer(x=ONE).status == 503
            assert server.ask("/v2/health/live").status == 200
        server.wait_for_pending(0)
        assert server.metric("onnxjit_requests_total", status="400") == 1
        with in_flight(server) as (connection, _):
            assert read(connection).status == 408
        assert outputs_of(server.infer(x=ONE))["y"] == 2


@needs_linux
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_request_in_flight_finishes_on_shutdown(tmp_path, stop):
    with serving(MODEL, tmp_path) as server, in_flight(server) as (connection, finish):
        server.process.send_signal(stop)
        with pytest.raises(ConnectionError):
            server.wait_for_pending(0)
        finish()
        assert outputs_of(read(connection))["y"] == 2
        assert server.process.wait(30) == 0


def test_a_run_that_finds_no_memory_does_not_stop_the_server(tmp_path):
    model = parse("g (int64[1] x) => (float[n] y) { y = ConstantOfShape(x) }")
    with serving(model, tmp_path) as server:
        response = server.infer(x=np.int64([1 << 46]))
        assert (response.status, b"its log says why" in response.body) == (500, True)
        assert outputs_of(server.infer(x=np.int64([3])))["y"].shape == (3,)
