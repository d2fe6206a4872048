"""Array operators on symbolic sizes, against onnxruntime where it has them and otherwise NumPy."""

import numpy as np
import pytest

import onnxjit
from tests.functions import assert_close, noise
from tests.models import agree, compilations, load, one_node
from tests.ops.test_elementwise import run

i64 = np.int64
WORDS = np.array([["b", "a", ""], ["c", "b", "a"], ["b", "a", ""]], object)


def whole(*shape, dtype=np.int64):
    return (2 * noise(*shape)).astype(dtype)


def case(op_type, *inputs, outputs=1, constant=(), opset=21, **attributes):
    node = one_node(op_type, inputs, outputs, opset, constant=constant, **attributes)
    return pytest.param(*node, id=op_type)


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        *(
            case("Pad", noise(3, 20, 5), i64([0, 3, 1, 0, -2, 4]), constant=fixed, mode=mode)
            for mode, fixed in (("edge", ()), ("reflect", [1]), ("constant", ()))
        ),
        case("Pad", noise(3, 5), i64([7, 2]), None, i64([-1]), mode="wrap"),
        case("CenterCropPad", noise(5, 8, 3), i64([8, 3]), axes=[0, -2]),
        case("Tile", WORDS, i64([2, 3])),
        case("Tile", noise(2, 3), i64([0, 2])),
        case("Trilu", whole(2, 5, 21), i64(-1), upper=0),
        case("OneHot", whole(3, 4), i64(3), np.float32([-1, 5]), axis=1),
        case("DepthToSpace", noise(2, 18, 3, 5), blocksize=3, mode="CRD"),
        case("SpaceToDepth", noise(2, 3, 6, 4), blocksize=2),
        case("ReverseSequence", noise(3, 5, 2), i64([5, 1, 3]), batch_axis=0, time_axis=1),
        case("ArgMax", whole(5, 37, dtype=np.int32), axis=1, select_last_index=1),
        case("TopK", whole(40, 3), i64([4]), outputs=2, axis=0, largest=0),
        case("NonZero", whole(3, 4, 9)),
        case("NonZero", noise(3, 0)),
        case("Compress", WORDS, [False, True], axis=1),
        case("Compress", noise(4, 5), [False] * 3),
        case("Unique", whole(60), outputs=4, sorted=0),
        case("Unique", whole(2, 40) % 3, outputs=4, axis=1),
        case("Unique", WORDS, outputs=4),
        case("Unique", WORDS, outputs=4, axis=0, sorted=0),
        case("CumSum", whole(4, 19) + 2**55, i64(1), exclusive=1, reverse=1),
        case("CumSum", noise(0, 3), i64(0), exclusive=1),
        case("ReduceL2", whole(4, 9, dtype=np.int32), i64([1])),
        case("ReduceLogSumExp", 100 * noise(4, 9, 3), i64([0, 2])),
        case("ReduceMax", noise(4, 40) > 2, i64([1])),
        case("LogSoftmax", noise(3, 37)),
        case("LogSoftmax", noise(2, 3, 4), opset=11),
        case("LogSoftmax", noise(2, 0)),
        case("Hardmax", whole(3, 4, 5, dtype=np.float32), axis=1),
        case("Shrink", whole(30, dtype=np.int8), bias=0.5, lambd=1.5),
        case("Det", noise(2, 3, 9, 9)),
        case("Det", np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 7]])),
        case("Einsum", noise(2, 3, 4), noise(4, 5), noise(5, 2), equation="bij, jk, kb -> ib"),
        case("Einsum", noise(2, 1, 3, 4), noise(1, 5, 4, 6), equation="...ij,...jk"),
        case("Einsum", whole(3, 3, 4), whole(4, 2), equation="iij,jk->ki"),
        case("Einsum", noise(6, 4), noise(3, 4), constant=[0], equation="zj,aj"),
        case("Einsum", noise(3, 1), noise(3, 4), equation="ij,ij->i"),
        case(
            "SoftmaxCrossEntropyLoss",
            noise(9, 4, 2),
            whole(9, 2) % 4,
            abs(noise(4)),
            ignore_index=1,
        ),
        case("STFT", noise(2, 300, 1), i64(7), noise(60)),
        case("MelWeightMatrix", i64(20), i64(400), i64(16000), np.float32(20), np.float32(7600)),
    ],
)
def test_against_onnxruntime(model, feeds):
    agree(model, feeds)


@pytest.mark.parametrize("length", [1, 2, 3])
def test_padding_longer_than_its_axis_keeps_reflecting(length):
    x = noise(2, length)
    want = np.pad(x, [(0, 0), (7, 5)], "reflect")
    assert_close(run("Pad", x, i64([0, 7, 0, 5]), mode="reflect"), want, 0)


def test_sizes_that_depend_on_values_compile_once():
    model, _ = one_node("Unique", [whole(1)], 4, sorted=0)
    assert compilations(agree(model, *({"x0": whole(n)} for n in (9, 200, 1, 0)))) == 1


def test_scattered_means_do_not_overflow():
    x, updates = i64([2**63 - 1, -4]), i64([2**63 - 2, -1, 2**63 - 1])
    y = run("ScatterElements", x, i64([0, 1, 0]), updates, opset=29, reduction="mean")
    assert y.tolist() == [2**63 - 2, -3]


@pytest.mark.parametrize("constant", [(), [1]])
def test_grouped_products(constant):
    x, weights, groups = noise(23, 8), noise(5, 8, 19), whole(23, 2) % 4
    model, feeds = one_node("GroupedMatMul", [x, weights, groups], opset=29, constant=constant)
    assert_close(load(model).run(None, feeds)[0], np.einsum("mk,mskn->msn", x, weights[groups]))


def test_running_sums_of_exponentials():
    x = 200 * noise(3, 50, 2)
    assert_close(run("LogCumSumExp", x, opset=29, axis=1), np.logaddexp.accumulate(x, 1), 1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_transforms_of_every_length_share_their_code(dtype, tolerance):
    session = load(one_node("DFT", [noise(1, 1, 2, dtype=dtype)], opset=17)[0])
    for rows, length in [(19, n) for n in (*range(1, 42), 400, 1009)] + [(1, 2**15), (0, 8)]:
        x = noise(rows, length, 2, dtype=dtype)
        bins = np.fft.fft(x.astype(np.float64) @ [1, 1j])
        want = np.stack([bins.real, bins.imag], -1).astype(dtype)
        assert_close(session.run(None, {"x0": x})[0], want, tolerance)
    assert compilations(session) == 1


@pytest.mark.parametrize("length", [7, 12, 74])
def test_real_inverse_transforms(length):
    x = noise(2, 9, 2)
    y = run("DFT", x, i64(length), inverse=1, onesided=1, constant=[1])
    assert_close(y[..., 0], np.fft.irfft(x @ [1, 1j], length).astype(np.float32))


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        case("Pad", noise(0, 2), i64([1, 0, 0, 0]), mode="edge"),
        case("Pad", noise(2), i64([-3, 5]), mode="wrap"),
        case("Pad", noise(2), i64([1, 1]), mode="mirror"),
        case("Tile", noise(2), i64([-1])),
        case("TopK", noise(3), i64([4]), outputs=2),
        case("ReverseSequence", noise(3, 2), i64([4, 1])),
        case("TensorScatter", noise(1, 4, 2), noise(1, 2, 2), i64([3]), opset=24),
        case("GroupedMatMul", noise(1, 2), noise(2, 2, 2), [[2]], constant=[1], opset=29),
        case("Einsum", noise(2, 3), noise(4, 2), equation="ij,jk"),
        case("Einsum", noise(2, 3), equation="ij->k"),
        case("Det", noise(2, 3)),
        case("NegativeLogLikelihoodLoss", noise(2, 3), i64([0, 3])),
        case("STFT", noise(1, 8, 1), i64(0), noise(4)),
        case("DFT", noise(1, 8, 1), i64(0)),
        case("Dropout", noise(3), np.float32(1), True),
    ],
)
def test_bad_input_names_the_node(model, feeds):
    errors = onnxjit.InvalidArgument, onnxjit.InvalidGraph
    with pytest.raises(errors, match=model.graph.node[0].op_type):
        load(model).run(None, feeds)
