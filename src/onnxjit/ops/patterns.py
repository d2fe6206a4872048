"""ONNX's regular expressions, which are RE2's.

A call of RE2 from Python costs ten of Python's own `re`, but `re` reads some patterns otherwise and
takes exponential time on others. So it gets only the plainest, which are also the commonest:
characters and classes, of which the last may repeat.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_ESCAPE = r"\\[dDwWtnr!-/:-@\[-`{-~]"
_IN_CLASS = rf"(?:\w-\w|{_ESCAPE}|[\w !-%'-,./:-@`{{}}])"
_ONE = rf"(?:{_ESCAPE}|\[\^?{_IN_CLASS}+-?\]|[\w !-#%-',\-./:->@`~])"
_PLAIN = re.compile(rf"(?>{_ONE})+(?:[+*?]|\{{[1-9],\}})?")
_WORDS = re.compile(rf"(?!\[\^|\.|.*\\[DW])(?>{_ONE})\+")


def _blanking(plain: re.Pattern[str]) -> bytes | None:
    """For words of some ASCII characters, a table that makes a space of every other byte."""
    kept = [code for code in range(128) if plain.fullmatch(chr(code))]
    is_words = plain.pattern.isascii() and _WORDS.fullmatch(plain.pattern)
    if not is_words or any(chr(code).isspace() for code in kept):
        return None
    return bytes(code if code in kept else ord(" ") for code in range(256))


class Pattern:
    def __init__(self, pattern: str, *, longest: bool = False) -> None:
        try:
            import re2
        except ImportError:
            raise NotImplementedError("regular expressions need the package google-re2") from None
        options = re2.Options()
        options.longest_match, options.log_errors, options.never_capture = longest, False, True
        try:
            self._general = re2.compile(pattern.encode(), options)
        except re2.error as failure:
            reason = failure.args[0].decode(errors="replace")
            raise ValueError(f"{pattern!r} is not a regular expression: {reason}") from None
        is_plain = _PLAIN.fullmatch(pattern) and not self._general.fullmatch(b"")
        self._plain = re.compile(pattern, re.ASCII) if is_plain else None
        self._blanking = _blanking(self._plain) if self._plain else None

    def full_matches(self, texts: list[str]) -> Iterable[bool]:
        if self._plain:
            return map(bool, map(self._plain.fullmatch, texts))
        return (self._general.fullmatch(text.encode()) is not None for text in texts)

    def split(self, text: str) -> list[str]:
        if self._plain:
            return self._plain.split(text)
        return [piece.decode() for piece in self._general.split(text.encode())]

    def searches(self, shortest: int, texts: list[str]) -> Iterable[list[str]]:
        """The matches in each text that have at least so many characters."""
        if (table := self._blanking) and shortest == 1:
            return (text.encode().translate(table).decode().split() for text in texts)
        if self._plain and shortest == 1:
            return map(self._plain.findall, texts)
        return (self._search(shortest, text) for text in texts)

    def _search(self, shortest: int, text: str) -> list[str]:
        """A match that is too short is no match, and the search goes on from its second character."""
        data, position, tokens = text.encode(), 0, []
        while position < len(data) and (match := self._general.search(data, position)):
            start, position = match.span()
            if len(token := data[start:position].decode()) >= shortest:
                tokens.append(token)
            else:
                first = data[start : start + 4].decode(errors="ignore")[:1]
                position = start + max(len(first.encode()), 1)
        return tokens
