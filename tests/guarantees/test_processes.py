import itertools
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import onnxjit
from tests.functions import assert_close, noise
from tests.models import load, parse
from tests.processes import in_child, isolated, needs_linux, run_script

W, X = noise(128, 128), noise(300, 128)
LAYER = parse("g (float[n, 128] x) => (float[n, 128] y) { y = MatMul(x, w) }", w=W)


def check_layer(session):
    assert_close(session.run(None, {"x": X})[0], X @ W)


def new_kernels(number):
    """A model that no cache has seen."""
    slices = "\n".join(f"y{n} = Slice(x, zero, end{n})" for n in range(4))
    text = f"g (float[999] x) => ({', '.join(f'float[?] y{n}' for n in range(4))}) {{ {slices} }}"
    return parse(text, zero=[0], **{f"end{n}": [4 * number % 990 + n + 1] for n in range(4)})


@pytest.mark.parametrize("activity", ["running", "compiling"])
@isolated
def test_forking_while_another_thread_is_busy(activity):
    session, done, expected = load(LAYER, intra_op_num_threads=2), threading.Event(), X @ W

    def busy():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            session.run(None, {"x": X}) if activity == "running" else load(new_kernels(number))

    def child():
        for each in session, load(LAYER):
            assert_close(each.run(None, {"x": X})[0], expected)

    with ThreadPoolExecutor(1) as other:
        work = other.submit(busy)
        for _ in range(8):
            done.wait(0.003)
            in_child(child)
        done.set()
        work.result()


def test_threads_that_each_need_another_variant():
    session = load(parse("g (float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = Sub(a, b) }"))
    shapes = [(3, 4), (1, 4), (3, 1), (1, 1)]
    feeds = [{"a": noise(*a), "b": noise(*b, seed=1)} for a in shapes for b in shapes] * 20
    with ThreadPoolExecutor(8) as callers:
        for feed, [y] in zip(feeds, callers.map(lambda feed: session.run(None, feed), feeds)):
            np.testing.assert_array_equal(y, feed["a"] - feed["b"])


def test_a_session_goes_to_a_spawned_process():
    session = load(LAYER)
    with multiprocessing.get_context("spawn").Pool(1) as others:
        [y] = others.apply(session.run, (None, {"x": X}))
    np.testing.assert_array_equal(y, session.run(None, {"x": X})[0])


EXITING = """
import atexit, sys, threading, time
import numpy as np, onnxjit

def work(label):
    session = onnxjit.InferenceSession(open(sys.argv[1], "rb").read())
    print(label, session.run(None, {"x": x})[0].shape, flush=True)
    return session

def forever():
    while True:
        session.run(None, {"x": x})

x = np.ones((3000, 128), np.float32)
session = work("main")
for _ in range(3):
    threading.Thread(target=forever, daemon=True).start()
threading.Thread(target=lambda: (threading.main_thread().join(), work("after main"))).start()
atexit.register(work, "at exit")
kept = session.run(None, {"x": x})
"""


def test_exit_with_threads_in_a_run_and_sessions_made_late(tmp_path):
    onnx.save(LAYER, tmp_path / "m.onnx")
    process = run_script(EXITING, tmp_path / "m.onnx")
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout == "main (3000, 128)\nafter main (3000, 128)\nat exit (3000, 128)\n"


@needs_linux
@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("written", [100, 30_000])
def test_a_process_killed_as_it_writes_the_cache(tmp_path, monkeypatch, written):
    """The system kills a process whose file outgrows the limit, so it dies in mid-write."""
    import resource

    def victim():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (written, written))
        onnxjit.InferenceSession(path)

    monkeypatch.setenv("ONNXJIT_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(LAYER, path := tmp_path / "m.onnx")
    with pytest.raises(AssertionError, match=signal.strsignal(signal.SIGXFSZ)):
        in_child(victim)
    assert [file.stat().st_size for file in tmp_path.glob("cache/.*.partial")] == [written]
    for _ in range(2):
        check_layer(onnxjit.InferenceSession(path))


def test_results_share_memory_with_nothing():
    text = """g (float[300] x, bool c) => (float[300] x, float[300] w, float[300] same,
        float[300] twice, float[300] twice, float[1, 300] viewed, float[300] chosen) {
        same = Identity(x)
        twice = Neg(x)
        viewed = Unsqueeze(w, zero)
        chosen = If<then_branch = a () => (float[300] p) { p = Identity(x) },
                    else_branch = b () => (float[300] q) { q = Identity(w) }>(c)
    }"""
    w, x = noise(300), noise(300, seed=1)
    session, earlier = load(parse(text, w=w, zero=[0])), []
    for condition in True, False, True:
        feed = x.copy()
        results = session.run(None, {"x": feed, "c": np.array(condition)})
        feed[:] = 0
        for got, want in zip(results, [x, w, x, -x, -x, w[None], x if condition else w]):
            np.testing.assert_array_equal(got, want)
            got[...] = len(earlier)
            earlier.append(got)
    assert [set(result.flat) for result in earlier] == [{n} for n in range(len(earlier))]
