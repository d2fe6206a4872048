from tests.functions import noise
from tests.models import agree, compilations, load, parse


def test_a_negated_length_is_not_taken_for_zero():
    model = parse(
        """g (float[m] x, float[n] like) => (float[k] y) {
            length = Shape(like) start = Neg(length) end = Constant<value_ints = [9223372036854775807]>()
            tail = Slice(x, start, end) y = Add(tail, like) }"""
    )
    session, feeds = load(model), {"x": noise(9), "like": noise(4)}
    session.run(None, feeds)
    assert (session.get_outputs()[0].shape, compilations(session)) == (["k"], 1)
    agree(model, feeds, {"x": noise(1), "like": noise(0)}, {"x": noise(1), "like": noise(3)})
