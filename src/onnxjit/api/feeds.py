"""Checks what a caller feeds a model, and makes it the arrays that programs take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from onnxjit.api.values import OrtValue
from onnxjit.core.dtypes import STRING, Array
from onnxjit.core.errors import InvalidArgument, error
from onnxjit.core.ports import Port, fits, show_shape


def require_inputs(feeds: Mapping[str, Any], required: Sequence[Port]) -> None:
    if missing := [p.name for p in required if p.name not in feeds and not p.is_optional]:
        raise ValueError(
            f"Required inputs ({missing}) are missing from input feed ({list(feeds)})."
        )


def prepare_feeds(
    feeds: Mapping[str, Any], required: Sequence[Port], optional: Sequence[Port]
) -> dict[str, Any]:
    """The result is in the order of the ports, and leaves out optionals that have no value."""
    require_inputs(feeds, required)
    ports = {port.name: port for port in (*required, *optional)}
    for name in feeds:
        if name not in ports:
            raise error(
                InvalidArgument, f"Invalid input name: {name}. The model takes {list(ports)}"
            )
    return {
        name: _prepare(feeds[name], port.present)
        for name, port in ports.items()
        if name in feeds and not (feeds[name] is None and port.is_optional)
    }


def _prepare(value: Any, port: Port) -> Any:
    if isinstance(value, OrtValue):
        value = value.value
    if port.is_tensor:
        return prepare_tensor(value, port)
    kind, _, inner = port.type[:-1].partition("(")
    if not isinstance(value, list if kind == "seq" else dict):
        found = type(value).__name__
        raise error(InvalidArgument, f"input {port.name!r} is a {port.type}, not a {found}")
    if kind == "seq":  # a sequence's declared shape binds nobody
        return [copy(_prepare(x, replace(port, type=inner, shape=None))) for x in value]
    keys = str if inner.startswith("string,") else Integral
    values = str if port.dtype is STRING else Real
    for key, item in dict(value).items():
        if not isinstance(key, keys) or not isinstance(item, values):
            raise error(
                InvalidArgument,
                f"input {port.name!r} is a {port.type}, but holds {key!r}: {item!r}",
            )
    return dict(value)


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
        texts = (x.decode() if isinstance(x, bytes) else str(x) for x in value.flat)
        value = np.fromiter(texts, object, value.size).reshape(value.shape)
    elif value.dtype.name != dtype.name:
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
