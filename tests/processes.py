"""Runs what might hang, crash or exhaust memory in a process of its own."""

import functools
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")
MEGABYTE = 1 << 20
_BALLAST = []


def memory():
    """The sizes of the address space and of its resident part."""
    pages = Path("/proc/self/statm").read_text().split()[:2]
    return [int(count) * os.sysconf("SC_PAGE_SIZE") for count in pages]


def cap_memory(spare):
    import resource

    size = memory()[0]
    while spare and memory()[0] == size:  # use up what earlier tests have left free in the heap
        _BALLAST.append(np.empty(MEGABYTE, np.uint8))
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (memory()[0] + spare if spare else hard, hard))


def in_child(action, seconds=60):
    """Fails if the action does, or if it outlasts the time, or if its process dies."""
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(seconds)
            action()
            os._exit(0)
        except BaseException:
            os.write(2, traceback.format_exc(-12).encode())
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code == 0, signal.strsignal(-code) if code < 0 else "see the captured errors"


def isolated(test):
    @needs_linux
    @pytest.mark.filterwarnings("ignore:.*fork.*")
    @functools.wraps(test)
    def forked(*arguments, **keywords):
        in_child(lambda: test(*arguments, **keywords))

    return forked


def run_script(text, *arguments):
    """In a new interpreter, which can import the tests' helpers."""
    return subprocess.run(
        [sys.executable, "-c", text, *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=120,
    )
