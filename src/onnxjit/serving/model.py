"""A session as the protocol sees it. It uses only what onnxruntime's sessions have too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from onnxjit import protocol
from onnxjit.core.logs import LOGGER
from onnxjit.core.type_codes import type_name
from onnxjit.protocol import ProtocolError

if TYPE_CHECKING:
    from onnxjit.api.session import InferenceSession
    from onnxjit.core.ports import NodeArg

_DATATYPES = {f"tensor({type_name(dtype)})": name for name, dtype in protocol.DATATYPES.items()}


class ServedModel:
    version = "1"

    def __init__(self, session: InferenceSession, name: str) -> None:
        if not name or "/" in name:
            raise ValueError(f"a model's name is one part of a path, which {name!r} cannot be")
        self.name, self._session = name, session
        for port in session.get_inputs():
            if port.type not in _DATATYPES:
                raise ValueError(f"input {port.name!r} is a {port.type}, which the protocol lacks")
        for port in session.get_outputs():
            if port.type not in _DATATYPES:
                LOGGER.warning(
                    "output %r is left out: the protocol has no %s", port.name, port.type
                )
        self._inputs, self._outputs = map(_describe, (session.get_inputs(), session.get_outputs()))
        if not self._outputs:
            raise ValueError("the model has no output that the protocol can carry")
        self.metadata = {
            "name": name,
            "versions": [self.version],
            "platform": "onnx_onnxv1",
            "inputs": list(self._inputs.values()),
            "outputs": list(self._outputs.values()),
        }

    def infer(self, request: protocol.Request) -> protocol.Message:
        wanted = request.outputs or dict.fromkeys(self._outputs, request.binary_outputs)
        # A session would compile a new program for each inner value or weight that is named.
        for role, names, known in (
            ("input", request.inputs, self._inputs),
            ("output", wanted, self._outputs),
        ):
            if unknown := [name for name in names if name not in known]:
                raise ProtocolError(f"there is no {role} {unknown[0]!r}, only {list(known)}")
        results = self._session.run(list(wanted), request.inputs)
        return protocol.encode_response(
            protocol.Response(self.name, dict(zip(wanted, results)), self.version, request.id),
            binary={name for name, binary in wanted.items() if binary},
        )


def _describe(ports: Sequence[NodeArg]) -> dict[str, dict[str, Any]]:
    return {
        port.name: {
            "name": port.name,
            "datatype": _DATATYPES[port.type],
            "shape": [length if isinstance(length, int) else -1 for length in port.shape],
        }
        for port in ports
        if port.type in _DATATYPES
    }
