import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fences need mprotect and fork")

_STRAY = """
import onnxjit.graph as g
from tests.functions import Compiled, noise, trace
from tests.fuzz import fences, runner

def check(seed):
    at_end, buffer, stray = seed & 1, seed >> 1 & 3, seed >> 3
    fences.arrange(at_end, separate=True)
    def function(x):
        source = [x, g.stored(g.Weight.of(noise(999))), g.accumulate(x, "add", 0)][buffer]
        return g.window_of(source, [stray * (2 * at_end - 1)], x.shape)
    Compiled(trace(function, noise(999), free="all"))(fences.fenced(noise(999)))

for seed, finding in runner.run(check, [*range(6), *range(8, 14)], 600):
    print(finding and finding.split()[0])
"""


def _python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(("fuzzer", "cases"), [("graphs", 70), ("damage", 160)])
def test_nothing_is_found(fuzzer, cases):
    done = _python("-m", "tests.fuzz", fuzzer, "--cases", str(cases), "--seconds", "600")
    assert done.stdout.strip() == f"{cases} cases from seed 0, 0 findings", done.stderr


def test_fences_catch_a_read_of_one_element_beyond_a_feed_a_weight_or_a_tensor():
    done = _python("-c", _STRAY)
    assert done.stdout.replace("SIGBUS", "SIGSEGV").split() == ["None"] * 6 + ["SIGSEGV"] * 6, (
        done.stderr
    )


_PADDED = """
import onnxjit.graph as g
from tests.functions import Compiled, noise, target_with, trace
from tests.fuzz import fences, runner

def function(x, scale, bias):
    return g.pad(x * scale + bias, [2, 2, 2], [2, 2, 2])

def check(seed):
    fences.arrange(at_end=seed % 2, separate=True)
    arrays = noise(3, 1, 4), noise(1), noise(1)
    compiled = Compiled(trace(function, *arrays), target_with(runner.lanes_for(seed)))
    compiled.check(*map(fences.fenced, arrays))

print(*(finding for _, finding in runner.run(check, range(6), 600)))
"""


def test_padding_that_is_fused_with_arithmetic_keeps_the_mask_of_its_load():
    done = _python("-c", _PADDED)
    assert done.stdout.split() == ["None"] * 6, done.stderr
