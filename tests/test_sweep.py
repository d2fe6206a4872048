import onnxruntime.capi.onnxruntime_pybind11_state as peer

from benchmarks.sweep import containers
from benchmarks.sweep.__main__ import cases
from onnxjit.ops.registry import DEFINITIONS


def test_every_numeric_operator_that_the_peer_runs_has_a_row():
    swept = {case.operator for case in cases()}
    swept |= {
        node.op_type for build in containers.MODELS.values() for node in build(1)[0].graph.node
    }
    shared = {(kernel.domain, kernel.op_name) for kernel in peer.get_all_opkernel_def()}
    missing = {name for _, name in DEFINITIONS.keys() & shared} - swept
    assert {name for name in missing if not name.startswith(("Optional", "Sequence"))} == {
        "CastMap",
        "If",
    }
