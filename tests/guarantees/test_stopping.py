"""Each model here would run for hours, and `isolated` fails a test that takes a minute."""

import os
import signal
import sys
import threading

import numpy as np
import pytest

import onnxjit
from tests.models import load, parse
from tests.processes import isolated

LOOP = """g (int64 n, {0} x) => ({0} y) {{
    y = Loop<body = b (int64 i, bool on, {0} old) => (bool going, {0} new) {{
        going = Identity(on)
        new = {1}
    }}>(n, "", x)
}}"""
ONE_KERNEL = """g (int64[2] n, float[1] x) => (float[?] y) {
    wide = Expand(x, n)
    y = ReduceSum<keepdims = 0>(wide, rows)
}"""
ONE = np.ones(1, np.float32)
ENDLESS = {
    "loop": (LOOP.format("float[1]", "Neg(old)"), ONE, 2**62, 2, ONE),
    "empty loop": (LOOP.format("float[1]", "Identity(old)"), ONE, 2**62, 2, ONE),
    "loop through Python": (
        LOOP.format("string[1]", 'StringNormalizer<case_change_action = "UPPER">(old)'),
        np.array(["a"], object),
        2**62,
        2,
        ["A"],
    ),
    "one kernel": (ONE_KERNEL, ONE, [1 << 22, 1 << 24], [2, 3], [3, 3]),
}
every_case = pytest.mark.parametrize(
    ("case", "threads"), [*((case, 1) for case in ENDLESS), ("one kernel", 3)]
)


def stop(case, threads, interfere, expected, options=None):
    text, x, long, short, result = ENDLESS[case]
    session = load(parse(text, rows=[1]), intra_op_num_threads=threads)
    for delay in 0.01, 0.02, 0:
        np.testing.assert_array_equal(session.run(None, {"n": np.array(short), "x": x})[0], result)
        if delay:
            with expected():
                controls = options and options()
                threading.Timer(delay, interfere).start()
                session.run(None, {"n": np.array(long), "x": x}, controls)


@every_case
@isolated
def test_ctrl_c_stops_a_run(case, threads):
    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    stop(case, threads, interrupt, lambda: pytest.raises(KeyboardInterrupt))


@every_case
@isolated
def test_terminate_stops_a_run(case, threads):
    made = []

    def options():
        made.append(onnxjit.RunOptions())
        return made[-1]

    def terminate():
        made[-1].terminate = True

    stop(case, threads, terminate, lambda: pytest.raises(onnxjit.Fail, match="terminate"), options)


@isolated
def test_a_terminated_run_does_not_start_over_when_the_flag_is_cleared():
    text, x, long, *_ = ENDLESS["loop"]
    session, options = load(parse(text)), onnxjit.RunOptions()

    def flicker():
        options.terminate = True
        sum(range(20_000_000))  # it holds the GIL, so the run cannot return before the next line
        options.terminate = False

    sys.setswitchinterval(1000)
    with pytest.raises(onnxjit.Fail, match="terminate"):
        threading.Timer(0.02, flicker).start()
        session.run(None, {"n": np.array(long), "x": x}, options)


@isolated
def test_a_handler_that_returns_leaves_the_run_whole():
    session, calls = load(parse(ONE_KERNEL, rows=[1]), intra_op_num_threads=2), []
    signal.signal(signal.SIGVTALRM, lambda *_: calls.append(None))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
    [y] = session.run(None, {"n": np.array([20011, 1 << 20]), "x": ONE})
    assert calls
    np.testing.assert_array_equal(y, np.full(20011, 1 << 20, np.float32))
