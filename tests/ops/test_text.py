import io

import numpy as np
import pytest
from PIL import Image
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import onnxjit
from tests.models import agree, load, one_node, parse

TEXTS = np.array(["the cat sat on the mat", "A dog, a CAT; no mat", "", "é ab  cdé,e"], object)
MICROSOFT = {"domain": "com.microsoft", "opset": 1}
TOKENS = {"mark": 0, "mincharnum": 1, "pad_value": "#", **MICROSOFT}
GRAMS = {
    "pool_int64s": [1, 2, 0, 1, 1, 2, 2, 2, 0, 1, 2, 2, 1, 0],
    "ngram_counts": [0, 2, 8],
    "ngram_indexes": [6, 1, 0, 3, 2, 5, 4],
    "weights": [0.5, 1, 2, 3, 4, 5, 6.0],
    "max_gram_length": 3,
}
NUMBERS = np.random.default_rng(0).integers(0, 4, (3, 40))


@pytest.mark.parametrize(
    ("kind", "x", "attributes"),
    [
        ("Tokenizer", TEXTS, TOKENS | {"tokenexp": r"a|at|\pL\pL", "mincharnum": 2}),
        ("Tokenizer", TEXTS.reshape(2, 2), TOKENS | {"separators": [" ", "[,;]"], "mark": 1}),
        ("Tokenizer", TEXTS, TOKENS | {"separators": [""]}),
        ("Tokenizer", TEXTS[:0], TOKENS | {"tokenexp": "."}),
        ("MurmurHash3", TEXTS, MICROSOFT | {"seed": 7}),
        ("MurmurHash3", NUMBERS - 2, MICROSOFT | {"positive": 0}),
        ("MurmurHash3", np.float32([1.5, -0.0]), MICROSOFT | {"seed": 3}),
        ("RegexFullMatch", TEXTS, {"pattern": r"[[:alpha:] ]+|\p{Ll}\s\w.*"}),
        ("TfIdfVectorizer", NUMBERS, GRAMS | {"mode": "TFIDF", "min_gram_length": 1, "max_skip_count": 2}),
        ("TfIdfVectorizer", NUMBERS[0], GRAMS | {"mode": "IDF", "min_gram_length": 2, "max_skip_count": 0}),
        ("TfIdfVectorizer", NUMBERS[:, :1], GRAMS | {"mode": "TF", "min_gram_length": 1, "max_skip_count": 1}),
        ("Cast", np.float32([0.1, -np.inf, np.nan, 1e20, 3]), {"to": 8}),
        ("Cast", np.array(["-9007199254740993", "12"], object), {"to": 7}),
        ("Cast", np.array(["1e-3", "-INF", "NaN"], object), {"to": 1}),
    ],
)  # fmt: skip
def test_operators_agree_with_onnxruntime(kind, x, attributes):
    agree(*one_node(kind, [x], **attributes))


@pytest.mark.parametrize(
    "vectorizer", [TfidfVectorizer(ngram_range=(1, 3)), CountVectorizer(analyzer="char")]
)
def test_pipelines_of_scikit_learn(vectorizer):
    vectorizer.lowercase = False  # onnxruntime needs a system locale for that
    types = [("x", StringTensorType([None, 1]))]
    model = to_onnx(vectorizer.fit(TEXTS[:2]), initial_types=types, target_opset=18)
    agree(model, {"x": TEXTS[:, None]}, {"x": np.array([["on the mat the cat"]], object)})


def test_strings_pass_through_movement():
    model = parse(
        """f (string[n, 2] x, bool[2] keep) => (string[?, ?] y, string[?, ?] z, int64[?, ?] count) {
            turned = Transpose(x)  tiled = Tile(turned, twice)  joined = Concat<axis=1>(tiled, tiled)
            chosen = Gather(joined, twice)  spread = Expand(chosen, one)  flat = Flatten<axis=1>(spread)
            y = Compress<axis=0>(flat, keep)
            glued = StringConcat(x, x)  z = Where(keep, x, glued)
            words, count = StringSplit(z)
        }""",
        twice=np.int64([2, 1]),
        one=np.int64([1, 1]),
    )
    y, z, count = load(model).run(None, {"x": TEXTS.reshape(2, 2), "keep": np.array([False, True])})
    assert y.tolist() == [[TEXTS[1], TEXTS[3]] * 2]
    assert z.tolist() == [[TEXTS[0] * 2, TEXTS[1]], ["", TEXTS[3]]]
    assert count.tolist() == [[11, 6], [0, 3]]


def test_patterns_are_those_of_re2():
    with pytest.raises(onnxjit.InvalidGraph, match="not a regular expression"):
        load(one_node("RegexFullMatch", [TEXTS], pattern=r"(a)\1")[0])


def test_images_with_alpha_and_broken_ones():
    pixels, file = np.random.default_rng(0).integers(0, 256, (3, 5, 4), np.uint8), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    stream = np.frombuffer(file.getvalue(), np.uint8)
    session = load(one_node("ImageDecoder", [stream], pixel_format="BGR")[0])
    np.testing.assert_array_equal(session.run(None, {"x0": stream})[0], pixels[..., 2::-1])
    assert session.run(None, {"x0": stream[:50]})[0].shape == (0, 0, 3)
