"""The Open Inference Protocol's HTTP messages, with its extension for binary tensors.

A body is a JSON object, then the bytes of any binary tensors. BYTES tensors are arrays of `str`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from onnxjit.core import dtypes
from onnxjit.core.dtypes import Array, DType

JSON_LENGTH = "Inference-Header-Content-Length"
"""The HTTP header that says where the JSON ends, if bytes follow it."""

DATATYPES = {
    "BOOL": dtypes.BOOL,
    **{f"UINT{bits}": dtypes.integer(bits, signed=False) for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": dtypes.integer(bits) for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": dtypes.named(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": dtypes.BFLOAT16,
    "BYTES": dtypes.STRING,
}
DATATYPE_NAMES = {dtype: name for name, dtype in DATATYPES.items()}

_JSON_ELEMENTS: dict[str, set[type]] = {
    "bool": {bool},
    "int": {int},
    "uint": {int},
    "float": {int, float},
}
_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer"}
_MOST_AXES = 32
_T = TypeVar("_T")


class ProtocolError(ValueError):
    """A message breaks the protocol, or a value has no form in it."""


class Message(NamedTuple):
    body: bytes
    headers: dict[str, str]


@dataclass
class Request:
    inputs: Mapping[str, Array]
    outputs: Mapping[str, bool] = field(default_factory=dict)
    """Those wanted, and whether each is wanted in binary. None listed means all."""
    binary_outputs: bool = False
    """Whether they are wanted in binary when none is listed."""
    id: str = ""


@dataclass
class Response:
    model_name: str
    outputs: Mapping[str, Array]
    model_version: str = ""
    id: str = ""


def encode_request(request: Request, *, binary: bool = True) -> Message:
    head: dict[str, Any] = {"id": request.id} if request.id else {}
    if request.outputs:
        head["outputs"] = [
            {"name": name, "parameters": {"binary_data": in_binary}}
            for name, in_binary in request.outputs.items()
        ]
    elif request.binary_outputs:
        head["parameters"] = {"binary_data_output": True}
    return _encode(head, "input", request.inputs, request.inputs if binary else ())


def decode_request(body: bytes, json_length: str | None = None) -> Request:
    """`json_length` is the value of the header `JSON_LENGTH`."""
    head, inputs = _decode(body, json_length, "input")
    binary = _get(_get(head, "parameters", dict, {}), "binary_data_output", bool, False)
    outputs = {}
    for entry in _get(head, "outputs", list, []):
        name, parameters = _get(entry, "name", str), _get(entry, "parameters", dict, {})
        for extension in ("classification", "shared_memory_region"):
            if parameters.get(extension):
                raise ProtocolError(f"output {name!r}: {extension!r} is not supported")
        outputs[name] = _get(parameters, "binary_data", bool, binary)
    return Request(inputs, outputs, binary, _get(head, "id", str, ""))


def encode_response(response: Response, *, binary: Container[str] = ()) -> Message:
    """`binary` names the outputs to send in binary."""
    head = {"model_name": response.model_name, "id": response.id}
    if response.model_version:
        head["model_version"] = response.model_version
    return _encode(head, "output", response.outputs, binary)


def decode_response(body: bytes, json_length: str | None = None) -> Response:
    head, outputs = _decode(body, json_length, "output")
    name, version, identifier = (
        _get(head, x, str, "") for x in ("model_name", "model_version", "id")
    )
    return Response(name, outputs, version, identifier)


def decode_error(body: bytes) -> str:
    """The reason that a refusal gives, or its start if it is not in the protocol's form."""
    try:
        return _get(_parse(body), "error", str)
    except ProtocolError:
        return body[:200].decode(errors="replace")


def _encode(
    head: Mapping[str, Any], role: str, tensors: Mapping[str, Array], binary: Container[str]
) -> Message:
    entries, parts = [], []
    entry: dict[str, Any]
    for name, array in tensors.items():
        try:
            dtype = dtypes.from_numpy(array.dtype)
            entry = {"name": name, "datatype": DATATYPE_NAMES[dtype], "shape": array.shape}
        except (TypeError, KeyError):
            raise ProtocolError(f"{role} {name!r}: the protocol has no {array.dtype}") from None
        if name in binary:
            parts.append(_to_bytes(array, dtype))
            entry["parameters"] = {"binary_data_size": len(parts[-1])}
        elif dtype is dtypes.STRING:
            entry["data"] = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
        else:
            entry["data"] = array.ravel().tolist()
        entries.append(entry)
    text = json.dumps({**head, f"{role}s": entries}, separators=(",", ":")).encode()
    if not parts:
        return Message(text, {"Content-Type": "application/json"})
    headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(text))}
    return Message(b"".join([text, *parts]), headers)


def _to_bytes(array: Array, dtype: DType) -> bytes:
    if dtype is not dtypes.STRING:
        return array.astype(dtype.numpy, copy=False).tobytes()
    texts = (x if isinstance(x, bytes) else str(x).encode() for x in array.flat)
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)


def _decode(body: bytes, json_length: str | None, role: str) -> tuple[Any, dict[str, Array]]:
    end = len(body)
    if json_length is not None:
        end = int(json_length) if json_length.isdecimal() and len(json_length) < 20 else -1
        if not 0 < end <= len(body):
            raise ProtocolError(f"{JSON_LENGTH} is not a length within the {len(body)} bytes sent")
    head, rest = _parse(body[:end]), memoryview(body)[end:]
    tensors = {}
    for entry in _get(head, f"{role}s", list):
        if (name := _get(entry, "name", str)) in tensors:
            raise ProtocolError(f"{role} {name!r} is given twice")
        try:
            tensors[name], rest = _tensor(entry, rest)
        except (ValueError, OverflowError) as failure:
            raise ProtocolError(f"{role} {name!r}: {failure}") from None
    if rest:
        raise ProtocolError(f"the last {len(rest)} bytes belong to no tensor")
    return head, tensors


def _parse(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as failure:
        raise ProtocolError(f"the message is not JSON: {failure}") from None


def _get(owner: Any, key: str, kind: type[_T], default: _T | None = None) -> _T:
    if not isinstance(owner, dict):
        raise ProtocolError(f"expected an object with {key!r}, not {owner!r:.40}")
    value = default if owner.get(key) is None else owner[key]
    if value is None:
        raise ProtocolError(f"{key!r} is missing")
    if type(value) is not kind:
        raise ProtocolError(f"{key!r} must be {_JSON_NAMES.get(kind, 'true or false')}")
    return value


def _tensor(entry: Mapping[str, Any], rest: memoryview) -> tuple[Array, memoryview]:
    """Also the bytes that it leaves."""
    datatype, shape = _get(entry, "datatype", str), _get(entry, "shape", list)
    if datatype not in DATATYPES:
        raise ProtocolError(f"the datatype {datatype!r:.40} is not one of {', '.join(DATATYPES)}")
    if len(shape) > _MOST_AXES or not all(type(n) is int and 0 <= n < 2**63 for n in shape):
        raise ProtocolError(f"'shape' must be at most {_MOST_AXES} lengths, none negative")
    parameters = _get(entry, "parameters", dict, {})
    if "binary_data_size" in parameters:
        if not 0 <= (size := _get(parameters, "binary_data_size", int)) <= len(rest):
            raise ProtocolError(f"'binary_data_size' is {size}, but {len(rest)} bytes are left")
        flat, rest = _from_bytes(rest[:size], DATATYPES[datatype]), rest[size:]
    else:
        flat = _from_json(_get(entry, "data", list), DATATYPES[datatype], shape)
    if flat.size != math.prod(shape):
        raise ProtocolError(f"shape {shape} needs {math.prod(shape)} elements, not {flat.size}")
    return flat.reshape(shape), rest


def _from_bytes(data: memoryview, dtype: DType) -> Array:
    """A copy, which is aligned and may be written to."""
    if dtype is dtypes.BOOL:
        return np.frombuffer(data, np.uint8).astype(bool)
    if dtype is not dtypes.STRING:
        if len(data) % dtype.itemsize:
            raise ProtocolError(f"{len(data)} bytes are not whole {DATATYPE_NAMES[dtype]} elements")
        return np.frombuffer(data, dtype.numpy).copy()
    texts = []
    while data:
        if (end := 4 + int.from_bytes(data[:4], "little")) > len(data):
            raise ProtocolError("a string runs past the end of the tensor's bytes")
        texts.append(str(data[4:end], "utf-8"))
        data = data[end:]
    return np.array(texts, object)


def _from_json(data: list[Any], dtype: DType, shape: list[int]) -> Array:
    """The elements are flat, or nested as the shape is."""
    if data and type(data[0]) is list:
        for length in shape[1:]:
            if not all(type(row) is list and len(row) == length for row in data):
                raise ProtocolError(f"'data' is not nested as shape {shape} is")
            data = [element for row in data for element in row]
    allowed = _JSON_ELEMENTS.get(dtype.kind, {str})
    if not set(map(type, data)) <= allowed:
        stray = next(element for element in data if type(element) not in allowed)
        raise ProtocolError(f"{stray!r:.40} is not a {DATATYPE_NAMES[dtype]} element")
    if dtype.is_integer and data and not dtype.lowest <= min(data) <= max(data) <= dtype.highest:
        raise ProtocolError(f"an element is out of the range of {DATATYPE_NAMES[dtype]}")
    if dtype is dtypes.STRING:
        "".join(data).encode()  # JSON can spell half of a surrogate pair, which is not text
    if not dtype.is_float:
        return np.array(data, dtype.numpy)
    with np.errstate(over="ignore"):
        return np.array(data, np.float64).astype(dtype.numpy, copy=False)
