"""Times one HTTP server over onnxjit and over onnxruntime.

    python -m benchmarks.serving [WORKLOAD ...]

Each client sends binary tensors over a kept connection, and sends again when it has its answer.
The clients share the machine with the server.
"""

from __future__ import annotations

import http.client
import importlib
import multiprocessing
import os
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import click
import numpy as np

from onnxjit import protocol
from onnxjit.native.system import usable_processors
from onnxjit.serving import server
from onnxjit.serving.app import create_app
from onnxjit.serving.limits import Limits
from onnxjit.serving.model import ServedModel

USUAL = ["small.perceptron_1", "trees.boosted_1000", "conv.mobilenet_v2"]


def serve(runtime: str, model: Path, listener: socket.socket) -> None:
    module = importlib.import_module(runtime)
    options = module.SessionOptions()
    options.intra_op_num_threads = usable_processors()
    session = module.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    server.run(create_app(ServedModel(session, "m"), Limits()), listener)


@contextmanager
def serving(runtime: str, model: Path) -> Iterator[int]:
    """The port of a server in a process of its own."""
    with server.listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=serve, args=(runtime, model, listener))
        process.start()
    try:
        yield port
    finally:
        process.kill()
        process.join()


def request(connection: http.client.HTTPConnection, message: protocol.Message) -> None:
    connection.request("POST", "/v2/models/m/infer", *message)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise RuntimeError(protocol.decode_error(body))


def latencies(port: int, message: protocol.Message, seconds: float) -> list[float]:
    stamps = [time.perf_counter()]
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while stamps[-1] - stamps[0] < seconds:
            request(connection, message)
            stamps.append(time.perf_counter())
    return list(np.diff(stamps))


def measure(port: int, message: protocol.Message, clients: int, seconds: float) -> str:
    with ThreadPoolExecutor(clients) as pool:
        each = list(pool.map(lambda _: latencies(port, message, seconds), range(clients)))
    rate = sum(len(times) / sum(times) for times in each)
    p50, p99 = 1000 * np.percentile(np.concatenate(each), [50, 99])
    return f"{rate:,.0f} | {p50:.2f} | {p99:.2f}"


@click.command()
@click.argument("names", nargs=-1)
@click.option("--clients", default=4)
@click.option("--seconds", default=2.5)
def main(names: tuple[str, ...], clients: int, seconds: float) -> None:
    from benchmarks.workloads import WORKLOADS  # slow to import, and the servers do without

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    print("| Workload | Runtime | Requests a second | p50, ms | p99, ms |\n|---|---|--:|--:|--:|")
    for name in names or USUAL:
        workload = WORKLOADS[name]
        message = protocol.encode_request(protocol.Request(workload.feeds(), binary_outputs=True))
        for runtime in ("onnxjit", "onnxruntime"):
            with serving(runtime, workload.model()) as port:
                measure(port, message, clients, seconds=0.2)  # waits for the start, and warms up
                print(f"| {name} | {runtime} | {measure(port, message, clients, seconds)} |")


if __name__ == "__main__":
    main()
