import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import onnxjit.graph as g
from tests.functions import Compiled, noise, trace

WEIGHTS = noise(256, 256) / 16


def network(x):
    for _ in range(4):
        x = g.softmax(x @ g.constant(WEIGHTS), -1) * 50
    return [x, g.reduce(x, "add", [0])]


def compiled(threads):
    return Compiled(trace(network, noise(2, 256), free=[(0, 0)]), threads=threads)


@pytest.mark.parametrize("threads", [2, 3, 48])
def test_results_are_the_same_bits_for_any_number_of_threads(threads):
    alone, together = compiled(1), compiled(threads)
    for rows in 1, 50, 1001:
        for got, want in zip(together(noise(rows, 256)), alone(noise(rows, 256))):
            np.testing.assert_array_equal(got, want)


def test_every_task_runs_exactly_once():
    """A scatter that adds would show a task that ran twice, or not at all."""

    def function(table, places):
        return g.scatter(table, [0, places], g.full([table.shape[0], 64], 1, table.dtype), "add")

    table, places = np.zeros((5000, 2), np.int32), np.arange(64) % 2
    run = Compiled(trace(function, table, places, free=[(0, 0)]), threads=16)
    for _ in range(100):
        assert (run(table, places)[0] == 32).all()


def test_many_callers_share_one_program():
    run = compiled(4)
    inputs = [noise(rows, 256) for rows in range(20, 220, 10)]
    expected = [run(x)[0] for x in inputs]
    with ThreadPoolExecutor(6) as callers:
        for got, want in zip(callers.map(lambda x: run(x)[0], inputs * 5), expected * 5):
            np.testing.assert_array_equal(got, want)


def test_other_threads_run_python_during_a_run():
    """With switching turned off, the bystander can only run if the call lets go of the GIL."""
    run, x, ticks, stop = compiled(1), noise(4000, 256), [], threading.Event()

    def bystander():
        while not stop.wait(0.0002):
            ticks.append(None)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=bystander)
    try:
        thread.start()
        before = len(ticks)
        for _ in range(10):
            run.program.call({"x0": x})
        assert len(ticks) > before
    finally:
        stop.set()
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_go_to_sleep_after_a_run():
    def running():
        others = set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}
        with_state = (
            Path(f"/proc/self/task/{task}/stat").read_text().rsplit(")")[1] for task in others
        )
        return [state for state in with_state if state.split()[0] == "R"]

    compiled(4)(noise(500, 256))
    for _ in range(500):
        if not running():
            break
        time.sleep(0.01)
    assert not running()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_starts_workers_of_its_own():
    run, x = compiled(2), noise(300, 256)
    expected = run(x)[0]
    if (child := os.fork()) == 0:
        os._exit(0 if np.array_equal(run(x)[0], expected) else 1)
    assert os.waitpid(child, 0)[1] == 0
