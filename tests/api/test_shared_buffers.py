"""One buffer bound as both an input and an output."""

import numpy as np
import onnxruntime
import pytest

import onnxjit
from tests.functions import assert_close, noise
from tests.models import compilations, image_of, load, parse

ATTENTION = """
g (float[1, n, 32] q, float[1, n, 16] k, float[1, n, 16] v, float[1, 1, m, 16] keys,
   float[1, 1, m, 16] values, int32[1] last, int32 total)
  => (float[1, n, 32] y, float[1, 1, m, 16] new_keys, float[1, 1, m, 16] new_values) {
    y, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        q, k, v, keys, values, last, total)
}
"""


def run_sharing(runtime, session, feeds, pairs):
    """The first output. The others are bound to feeds."""
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y")
    for output, name in pairs.items():
        binding.bind_ortvalue_output(output, runtime.OrtValue.ortvalue_from_numpy(feeds[name]))
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()[0]


def test_a_cache_is_appended_to_in_place():
    model, outcomes = parse(ATTENTION, domains={"com.microsoft": 1}), []
    for runtime in onnxruntime, onnxjit:
        session, total, steps = load(model, runtime), 0, []
        cache = {name: np.zeros((1, 1, 40, 16), np.float32) for name in ("keys", "values")}
        for new in 5, *[1] * 20:
            total += new
            feeds = {
                name: noise(1, new, 32 if name == "q" else 16, seed=total + ord(name))
                for name in "qkv"
            }
            feeds |= cache | {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}
            steps.append(
                run_sharing(runtime, session, feeds, {"new_keys": "keys", "new_values": "values"})
            )
        outcomes.append([*steps, *cache.values()])
    for want, got in zip(*outcomes):
        assert_close(got, want)
    assert image_of(session).in_place == [1, 2]
    assert compilations(session) <= 3


@pytest.mark.parametrize(("reader", "in_place"), [("updated", [1]), ("table", [])])
def test_a_table_that_is_still_read_is_not_overwritten_early(reader, in_place):
    nodes = f"updated = ScatterElements(table, at, new)\n y = Neg({reader})"
    session = load(
        parse(
            f"g (float[3] table, int64[1] at, float[1] new) => (float[3] y, float[3] updated) {{ {nodes} }}"
        )
    )
    feeds = {"table": np.float32([1, 2, 3]), "at": np.int64([1]), "new": np.float32([9])}
    assert session.run(None, feeds)[1].tolist() == [1, 9, 3] and feeds["table"][1] == 2
    y = run_sharing(onnxjit, session, feeds, {"updated": "table"})
    assert (y[1], feeds["table"].tolist()) == (-9 if in_place else -2, [1, 9, 3])
    assert image_of(session).in_place == in_place
    assert session.run(None, feeds | {"new": np.float32([4])})[1][1] == 4 and feeds["table"][1] == 9
