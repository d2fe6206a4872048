"""Strings and containers, which generated code holds by their addresses."""

import sys

import numpy as np
import pytest

import onnxjit
from tests.models import agree, load, one_node, parse

WORDS = np.array([["a", "é"], ["", "a"]], object)
JOINED = "g (string[?, ?] x, int64[?] i) => (y) { t = StringConcat(x, x) y = Gather(t, i) }"


@pytest.mark.parametrize(
    "feed",
    [
        WORDS.tolist(),
        WORDS.astype(str),
        np.char.encode(WORDS.astype(str)),
        WORDS.T.copy().T,
        np.array([[np.str_("a"), "é".encode()], ["", "a"]], object),
    ],
)
def test_text_in_any_form(feed):
    [y] = load(parse(JOINED)).run(None, {"x": feed, "i": [1, 0]})
    assert y.tolist() == [["", "aa"], ["aa", "éé"]]
    assert {*map(type, y.flat)} == {str}


def test_equal_compares_what_strings_say():
    fresh = np.array(["".join(["wo", "rd"]), "other"], object)
    agree(*one_node("Equal", [fresh, np.array(["word"], object)], constant=[1]))


def test_no_reference_is_lost_or_gained():
    text = "".join(["only", " here"])
    moved = load(parse("g (string[?] x, int64[?] i) => (y) { y = Gather(x, i) }"))
    joined, x = load(parse(JOINED)), np.array([text], object)
    before = sys.getrefcount(text), sys.getrefcount(x)
    for session, feed in (moved, x), (joined, x[None]):
        session.run(None, {"x": feed, "i": [0, 0]})
        for wrong in [5], np.float32([0]):
            with pytest.raises(onnxjit.InvalidArgument):
                session.run(None, {"x": feed, "i": wrong})
    del feed
    assert (sys.getrefcount(text), sys.getrefcount(x)) == before


def test_strings_outlive_a_feed_and_a_result_that_change_during_the_run():
    x, reused = np.array([f"{n:600}" for n in range(50)], object), np.empty(50, object)
    wanted = [f"{n:600}" for n in range(50)]

    def meddle(texts):
        reused[:] = [text + "!" for text in texts]
        x[:] = [f"{n:599}?" for n in range(50)]
        return reused

    options = onnxjit.SessionOptions()
    options.register_callback("Meddle", meddle, domain="own")
    text = "g (string[?] x) => (y) { a = own.Meddle(x) b = own.Meddle(a) y = Concat<axis = 0>(x, a, b) }"
    model = parse(text, domains={"own": 1}).SerializeToString()
    [y] = onnxjit.InferenceSession(model, options).run(None, {"x": x})
    assert y.tolist() == [text + end for end in ("", "!", "!!") for text in wanted]


def test_a_fed_sequence_comes_back_as_copies():
    session = load(parse("g (seq(float[2]) s, float[2] x) => (y) { y = SequenceInsert(s, x) }"))
    items = [np.zeros(2, np.float32), np.arange(4, dtype=np.float32)[::2]]
    [y] = session.run(None, {"s": items, "x": items[0]})
    assert [x.tolist() for x in y] == [[0, 0], [0, 2], [0, 0]]
    assert not any(np.shares_memory(a, b) for a in y for b in items)
