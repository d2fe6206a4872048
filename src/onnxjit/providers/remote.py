"""Runs `AzureTritonInvoker` nodes on a server that speaks the Open Inference Protocol.

The address comes from the provider's options alone. A node's `model_uri` is never read.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from onnxjit import protocol
from onnxjit.core.dtypes import Array
from onnxjit.ops.registry import plain_attribute
from onnxjit.providers.choice import REMOTE, REMOTE_OPERATOR
from onnxjit.providers.endpoint import Endpoint, checked_token
from onnxjit.providers.interface import Part, Provider, Runner

_OPTIONS = ("endpoint", "token", "token_variable", "timeout", "retries", "max_response_bytes")


class Remote(Provider):
    operators = (REMOTE_OPERATOR,)

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        if unknown := options.keys() - _OPTIONS:
            raise ValueError(f"{REMOTE} has no option {min(unknown)!r}, only {list(_OPTIONS)}")
        self._token = checked_token(self.options.pop("token", ""))
        self._endpoint = Endpoint(
            options.get("endpoint", ""),
            _number(options, "timeout", 30, 0.001, 86_400),
            int(_number(options, "retries", 2, 0, 10)),
            int(_number(options, "max_response_bytes", 2**30, 1, 2**40)),
        )

    def compile(self, part: Part) -> Runner:
        [node] = part.nodes
        attributes = {x.name: plain_attribute(x) for x in node.attribute}
        path = f"/v2/models/{_segment(attributes, 'model_name')}"
        if attributes.get("model_version"):
            path += f"/versions/{_segment(attributes, 'model_version')}"
        sent, wanted = (
            list(zip(attributes.get(key, names), names))
            for key, names in (("input_names", node.input), ("output_names", node.output))
        )
        if (len(sent), len(wanted)) != (len(node.input), len(node.output)):
            raise ValueError("its input_names or output_names are too few")
        outputs = [name for name, own in wanted if own]
        if node.input and any(x.name == node.input[0] and x.dtype != object for x in part.inputs):
            raise ValueError("its first input is the token: a string, or omitted")

        def run(*inputs: Array) -> list[Array]:
            arrays = {value.name: x for value, x in zip(part.inputs, inputs)}
            token = self._token_for(arrays.get(node.input[0]) if node.input else None)
            tensors = {name: arrays[own] for name, own in sent[1:] if own}
            request = protocol.Request(tensors, dict.fromkeys(outputs, True))
            results = self._endpoint.infer(f"{path}/infer", request, token).outputs
            for name in set(outputs) - results.keys():
                raise ValueError(f"the server's answer has no output {name!r}")
            return [results[name] for name in outputs]

        return run

    def _token_for(self, fed: Array | None) -> str:
        if self._token:
            return self._token
        if variable := self.options.get("token_variable"):
            if variable not in os.environ:
                raise ValueError("the environment variable that token_variable names is not set")
            return checked_token(os.environ[variable])
        return checked_token(fed.flat[0]) if fed is not None and fed.size else ""

    def __getstate__(self) -> dict[str, Any]:
        if self._token:
            raise TypeError("a pickle would hold the token: give token_variable instead")
        return vars(self)


def _number(options: Mapping[str, str], key: str, default: float, low: float, high: float) -> float:
    try:
        number = float(options.get(key, default))
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise ValueError(f"{REMOTE}'s {key} is a number from {low} to {high}")
    return number


def _segment(attributes: Mapping[str, Any], key: str) -> str:
    """The model chooses it, so it must not lead to another of the server's paths."""
    text = str(attributes.get(key, ""))
    if not text.strip(".") or "/" in text or "\\" in text:
        raise ValueError(f"its {key} must be a plain name, not {text!r}")
    return quote(text, safe="")
