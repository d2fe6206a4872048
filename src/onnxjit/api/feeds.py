"""Checks what a caller feeds a model, and makes it the arrays that programs take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from onnxjit.api.values import OrtValue
from onnxjit.core.dtypes import STRING, Array, as_text
from onnxjit.core.errors import InvalidArgument, error
from onnxjit.core.ports import Port, fits, show_shape

_RELATIVES: dict[type, type] = {str: str, int: Integral, float: Real}


def require_inputs(feeds: Mapping[str, Any], required: Sequence[Port]) -> None:
    if missing := [p.name for p in required if p.name not in feeds and not p.is_optional]:
        raise ValueError(
            f"Required inputs ({missing}) are missing from input feed ({list(feeds)})."
        )


def prepare_feeds(
    feeds: Mapping[str, Any], required: Sequence[Port], optional: Sequence[Port]
) -> dict[str, Any]:
    """The result is in the order of the ports, and leaves out optionals that have no value."""
    ports = [port for port in (*required, *optional) if port.name in feeds]
    if len(ports) != len(feeds) or ports[: len(required)] != required:
        require_inputs(feeds, required)
        names = [port.name for port in (*required, *optional)]
        for name in feeds:
            if name not in names:
                raise error(InvalidArgument, f"Invalid input name: {name}. The model takes {names}")
    prepared = {}
    for port in ports:
        if (value := feeds[port.name]) is not None or not port.is_optional:
            prepared[port.name] = _prepare(value, port.present)
    return prepared


def _prepare(value: Any, port: Port) -> Any:
    if isinstance(value, OrtValue):
        value = value.value
    if port.is_tensor:
        return prepare_tensor(value, port)
    if isinstance(value, list) and port.type.startswith("seq("):
        return _prepare_list(value, port)
    if isinstance(value, dict) and port.type.startswith("map("):
        return _prepare_map(dict(value), port)
    found = type(value).__name__
    raise error(InvalidArgument, f"input {port.name!r} is a {port.type}, not a {found}")


def _prepare_list(items: list[Any], port: Port) -> list[Any]:
    if port.is_sequence and port.dtype is not None and port.dtype is not STRING:
        dtype, array = port.dtype.numpy, np.ndarray
        if len(ready := [x for x in items if type(x) is array and x.dtype is dtype]) == len(items):
            return ready
    # A sequence's declared shape binds nobody.
    item = replace(port, type=port.type[len("seq(") : -1], shape=None)
    return [_prepare(x, item) for x in items]


def _prepare_map(items: dict[Any, Any], port: Port) -> dict[Any, Any]:
    keys = str if port.type.startswith("map(string,") else int
    values = str if port.dtype is STRING else float
    if {*map(type, items)} <= {keys} and {*map(type, items.values())} <= {values}:
        return items
    for key, item in items.items():
        if not isinstance(key, _RELATIVES[keys]) or not isinstance(item, _RELATIVES[values]):
            raise error(
                InvalidArgument,
                f"input {port.name!r} is a {port.type}, but holds {key!r}: {item!r}",
            )
    return {key: str(item) for key, item in items.items()} if values is str else items


def prepare_tensor(value: Any, port: Port) -> Array:
    assert port.dtype is not None
    subject, dtype = f"input {port.name!r}", port.dtype.numpy
    if isinstance(value, list):
        try:
            value = np.array(value, dtype)
        except (ValueError, TypeError, OverflowError) as failure:
            raise error(InvalidArgument, f"{subject} is not a {port.type}: {failure}") from None
    if not isinstance(value, np.ndarray):
        raise RuntimeError(f"{subject} must be an array or a list, not {type(value).__name__}")
    if port.dtype is STRING and value.dtype.kind in "OUST":
        value = as_text(value)
    elif value.dtype is not dtype and value.dtype.name != dtype.name:
        raise error(
            InvalidArgument,
            f"{subject} has type {value.dtype.name}, but the model expects {port.dtype}",
        )
    if port.shape is not None and not fits(value.shape, port.shape):
        expected = show_shape(port.shape)
        raise error(
            InvalidArgument,
            f"{subject} has shape {list(value.shape)}, but the model expects {expected}",
        )
    array: Array = np.asarray(value, dtype, order="C")
    return array if array.dtype is dtype else array.view(dtype)
