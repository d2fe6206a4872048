"""Checks on attributes that the schemas describe only in words."""

from __future__ import annotations


def choice(name: str, value: str, *allowed: str) -> str:
    if value not in allowed:
        raise ValueError(f"its {name} is {value!r}, but must be one of {list(allowed)}")
    return value
