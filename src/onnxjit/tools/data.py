"""Feeds and expected results: read from files, or made up."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from onnxjit.core.files import data_path
from onnxjit.core.ports import Port
from onnxjit.ops.model import Body


def required_inputs(body: Body) -> list[Port]:
    return [port for port in body.inputs if port.name not in body.weights]


def in_natural_order(paths: Sequence[Path]) -> list[Path]:
    """So that input_2 comes before input_10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_values(
    folder: Path, stem: str, ports: Sequence[Port], others: Sequence[Port] = ()
) -> dict[str, Any]:
    """The files `stem`_N.pb. Each is for the port that it names, or else for the Nth of `ports`."""
    by_name, values = {port.name: port for port in (*others, *ports)}, {}
    for file in in_natural_order(list(folder.glob(f"{stem}_*.pb"))):
        if not (number := file.stem.removeprefix(f"{stem}_")).isdecimal():
            raise ValueError(f"{file.name} is not named {stem}_N.pb, with a number for N")
        content, port = file.read_bytes(), next(iter(ports[int(number) :]), None)
        port = next((p for p in by_name.values() if _names(content, p)), port)
        if port is None:
            raise ValueError(f"{file.name} matches none of the model's {len(ports)} {stem}s")
        if port.name in values:
            raise ValueError(f"{file.name} is a second file for {port.name!r}")
        try:
            values[port.name] = _value(_message(port).FromString(content), file)
        except (DecodeError, TypeError, ValueError, KeyError) as failure:
            raise ValueError(f"{file.name} does not hold a {port.type}: {failure}") from None
    return values


def _message(port: Port) -> Any:
    kinds = {"seq": onnx.SequenceProto, "optional": onnx.OptionalProto, "map": onnx.MapProto}
    return kinds.get(port.type.partition("(")[0], onnx.TensorProto)


def _names(content: bytes, port: Port) -> bool:
    try:
        return (
            port.name.encode() in content and _message(port).FromString(content).name == port.name
        )
    except DecodeError:
        return False


def _value(proto: Any, file: Path) -> Any:
    match proto:
        case onnx.SequenceProto():
            return numpy_helper.to_list(proto)
        case onnx.OptionalProto():
            present = [x for _, x in proto.ListFields() if not isinstance(x, str | int)]
            return _value(present[0], file) if present else None
        case onnx.MapProto():
            items = numpy_helper.to_dict(proto).items()
            return {k.decode() if isinstance(k, bytes) else k: x.item() for k, x in items}
    for entry in proto.external_data:
        if entry.key == "location":
            data_path(entry.value, file)
    return numpy_helper.to_array(proto, str(file.parent))


def read_feeds(path: Path, body: Body) -> dict[str, Any]:
    """From a folder of input_N.pb files, or from a .npz file."""
    if path.is_dir():
        ports = required_inputs(body)
        if not (feeds := read_values(path, "input", ports, body.inputs)) and ports:
            raise ValueError(f"{path} holds no input_N.pb")
        return feeds
    with path.open("rb") as stream:
        try:
            return dict(np.lib.npyio.NpzFile(stream))
        except Exception as failure:
            raise ValueError(f"cannot read {path} as a .npz file: {failure}") from None


def complete_feeds(
    body: Body,
    given: Mapping[str, Any],
    shapes: Mapping[str, Sequence[int]],
    lengths: Mapping[str, int],
    seed: int,
) -> dict[str, Any]:
    """Make up what is not given. A named length that nothing sets is 1."""
    ports, rng = required_inputs(body), np.random.default_rng(seed)
    names = sorted({n for port in ports for n in port.shape or () if isinstance(n, str)})
    for name in lengths.keys() - names:
        raise ValueError(f"no input has a length named {name!r}. The names are {names}")
    for name in shapes.keys() - (known := [port.name for port in ports]):
        raise ValueError(f"no input is named {name!r}. The model takes {known}")
    for name in shapes.keys() & given.keys():
        raise ValueError(f"input {name!r} is given, so it cannot take another shape")
    found: dict[object, int] = {}
    for port in ports:
        shape = shapes.get(port.name, getattr(given.get(port.name), "shape", ()))
        found |= {n: length for n, length in zip(port.shape or (), shape) if isinstance(n, str)}
    found |= lengths.items()
    feeds = dict(given)
    for port in ports:
        if port.name in given or port.is_optional:
            continue
        if not port.is_tensor:
            raise ValueError(f"cannot make up {port.name!r}, a {port.type}: give it with --data")
        if port.shape is None and port.name not in shapes:
            raise ValueError(f"input {port.name!r} declares no shape: give one with --shape")
        declared = [n if isinstance(n, int) else found.get(n, 1) for n in port.shape or ()]
        feeds[port.name] = _made_up(port, shapes.get(port.name, declared), rng)
    return feeds


def _made_up(port: Port, shape: Sequence[int], rng: np.random.Generator) -> Any:
    """Wide integers are ones, which nearly every mask, index and divisor accepts."""
    assert port.dtype is not None
    dtype = port.dtype
    if dtype.is_float:
        return np.asarray(rng.standard_normal(shape, np.float32), dtype.numpy)
    if dtype.is_integer and dtype.bits <= 8:
        return np.asarray(
            rng.integers(int(dtype.lowest), int(dtype.highest) + 1, shape), dtype.numpy
        )
    return np.full(shape, "text" if dtype.kind == "handle" else 1, dtype.numpy)
