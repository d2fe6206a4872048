"""The checkpoint file, which docs/training.md specifies."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from blake3 import blake3

from onnxjit.api import seeds
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import InvalidArgument, NoSuchFile, error
from onnxjit.core.files import replacing
from onnxjit.native.runtime import aligned_empty

VERSION = 1
_FORMAT = "onnxjit.checkpoint"
_ONNXRUNTIME_MARK = b"ODTC"


@dataclass
class Contents:
    trainable: list[str]
    frozen: list[str]
    tensors: dict[str, dict[str, Array]]
    """By role, then by the parameter's name."""
    properties: dict[str, int | float | str] = field(default_factory=dict)
    steps: int = 0
    learning_rate: float = 0.001
    batches: int = 0
    """How many have been trained on. With the seed, it decides what dropout draws."""
    seed: int = field(default_factory=seeds.for_session)


def aligned_copy(array: Array) -> Array:
    copy = aligned_empty(array.size, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _digest(state: str, tensors: dict[str, Array]) -> str:
    digest = blake3(state.encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"\n{name}\n{array.dtype.name}\n{list(array.shape)}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: Path, contents: Contents) -> None:
    tensors = {
        f"{role}/{name}": np.asarray(array, order="C")
        for role, arrays in contents.tensors.items()
        for name, array in arrays.items()
    }
    state = json.dumps(
        {f.name: getattr(contents, f.name) for f in fields(contents) if f.name != "tensors"}
    )
    metadata = {"format": _FORMAT, "version": str(VERSION), "state": state}
    try:
        data = safetensors.numpy.save(tensors, metadata | {"blake3": _digest(state, tensors)})
    except safetensors.SafetensorError as failure:
        raise error(
            InvalidArgument, f"a checkpoint cannot hold these parameters: {failure}"
        ) from None
    with replacing(path) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> Contents:
    if not path.is_file():
        raise error(NoSuchFile, f"the checkpoint {path} does not exist")
    with path.open("rb") as raw:
        if raw.read(8)[4:] == _ONNXRUNTIME_MARK:
            raise error(
                InvalidArgument,
                f"{path} is a checkpoint of onnxruntime's, which cannot be used. Export the model "
                "there, and give it to onnxjit.training.artifacts.generate_artifacts",
            )
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if metadata.get("format") != _FORMAT:
                raise error(InvalidArgument, f"{path} holds tensors, but is not a checkpoint")
            if (version := metadata["version"]) != str(VERSION):
                raise error(
                    InvalidArgument,
                    f"the checkpoint {path} has version {version}, and this onnxjit reads {VERSION}",
                )
            tensors = {name: aligned_copy(file.get_tensor(name)) for name in names}
        if _digest(metadata["state"], tensors) != metadata["blake3"]:
            raise ValueError("its contents do not match its digest")
        contents = Contents(tensors={}, **json.loads(metadata["state"]))
        for key, array in tensors.items():
            role, name = key.split("/", 1)
            contents.tensors.setdefault(role, {})[name] = array
        _check(contents)
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError) as failure:
        raise error(InvalidArgument, f"the checkpoint {path} is damaged: {failure}") from None
    return contents


def _check(contents: Contents) -> None:
    for role, arrays in contents.tensors.items():
        wanted = contents.trainable + contents.frozen * (role == "parameter")
        if arrays.keys() != set(wanted):
            raise ValueError(f"it lacks a {role} or has one too many")
        for name, array in arrays.items():
            if array.shape != contents.tensors["parameter"][name].shape:
                raise ValueError(f"the {role} of {name!r} has the wrong shape")
