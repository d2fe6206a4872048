"""Models of sequences, maps and text, each for a number of items."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx

Built = tuple[onnx.ModelProto, dict[str, Any]]
_WORDS = [f"word{n}" for n in range(200)]
_LISTED = str(_WORDS).replace("'", '"')
_HEAD = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>'


def _rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, 10), np.float32)


def _words(count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(_WORDS, count).astype(object)


def _sentences(count: int) -> np.ndarray:
    return np.array([" ".join(row) for row in _words(12 * count).reshape(-1, 12)], object)


def _built(kind: str, feed: Callable[[int], Any], body: str, count: int) -> Built:
    text = f"{_HEAD} g ({kind} x) => (y) {{ {body} }}"
    return onnx.parser.parse_model(text), {"x": feed(count)}


_of_sequence = partial(partial, _built, "seq(float[10])", lambda count: list(_rows(count)))
_of_rows = partial(partial, _built, "float[?, 10]", _rows)
_of_words = partial(partial, _built, "string[?]", _words)
_of_sentences = partial(partial, _built, "string[?]", _sentences)
_STEP = "b (int64 i, bool on, float[10] s) => (bool go, float[10] t)"
_COUNTS = f"""ngram_counts = [0], ngram_indexes = {list(range(200))}, pool_strings = {_LISTED},
    min_gram_length = 1, max_gram_length = 1, max_skip_count = 0, mode = "TF" """

MODELS: dict[str, Callable[[int], Built]] = {
    "A sequence in": _of_sequence("y = ConcatFromSequence<axis = 0, new_axis = 1>(x)"),
    "A sequence out": _of_rows("y = SplitToSequence(x)"),
    "SequenceAt": _of_sequence("n = Constant<value_int = 2>() y = SequenceAt(x, n)"),
    "SequenceMap": _of_sequence(
        "y = SequenceMap<body = b (float[10] v) => (float[10] w) { w = Exp(v) }>(x)"
    ),
    "Loop": _of_rows(
        f"""shape = Shape<end = 1>(x) n = Squeeze(shape) z = Constant<value_int = 0>()
        first = Gather(x, z)
        y = Loop<body = {_STEP} {{ go = Identity(on) r = Gather(x, i) t = Add(s, r) }}>(n, "", first)"""
    ),
    "Scan": _of_rows(
        "y = Scan<num_scan_inputs = 1, body = b (float[10] v) => (float[10] w) { w = Exp(v) }>(x)"
    ),
    "ZipMap": _of_rows(f"y = ai.onnx.ml.ZipMap<classlabels_int64s = {list(range(10))}>(x)"),
    "DictVectorizer": partial(
        _built,
        "map(string, float)",
        lambda count: dict.fromkeys(_words(count), 1.0),
        f"y = ai.onnx.ml.DictVectorizer<string_vocabulary = {_LISTED}>(x)",
    ),
    "Text to numbers": _of_words(
        f"y = ai.onnx.ml.LabelEncoder<keys_strings = {_LISTED}, values_int64s = {list(range(200))}>(x)"
    ),
    "Numbers to text": _of_rows(
        f"""n = ArgMax<axis = 1>(x)
        y = ai.onnx.ml.CategoryMapper<cats_strings = {_LISTED}, cats_int64s = {list(range(200))}>(n)"""
    ),
    "OneHotEncoder of text": _of_words(
        f"y = ai.onnx.ml.OneHotEncoder<cats_strings = {_LISTED}>(x)"
    ),
    "StringConcat": _of_words("y = StringConcat(x, x)"),
    "StringNormalizer": _of_words(
        'y = StringNormalizer<case_change_action = "UPPER", locale = "C">(x)'
    ),
    "StringSplit": _of_sentences("y, counts = StringSplit(x)"),
    "RegexFullMatch": _of_words('y = RegexFullMatch<pattern = "word1.*">(x)'),
    "Tokenizer and TfIdfVectorizer": _of_sentences(
        f"""t = com.microsoft.Tokenizer<mark = 0, mincharnum = 1, pad_value = "#", tokenexp = "[a-z0-9]+">(x)
        y = TfIdfVectorizer<{_COUNTS}>(t)"""
    ),
}
