"""`CheckpointState`: everything that training changes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.core.errors import Fail, InvalidArgument, error
from onnxjit.training import checkpoints


class CheckpointState:
    def __init__(self, contents: checkpoints.Contents) -> None:
        self.contents = contents
        """Programs hold its arrays, which are therefore overwritten and never replaced."""
        pending = contents.tensors.pop("gradient", {})
        self.gradients: list[Array] = [pending[name] for name in contents.trainable if pending]
        """In the order of `contents.trainable`, or else empty, which stands for zeros."""
        self.accumulates = True
        """Whether the next batch adds to those, rather than taking their place."""
        self.is_pending = bool(pending)
        """Whether they hold a batch that the optimiser has not seen."""
        self.is_nominal = "parameter" not in contents.tensors
        self.arrays = contents.tensors.setdefault("parameter", {})
        self.revision = 0
        """Goes up whenever a frozen parameter is set, since programs keep those as constants."""
        self.parameters, self.properties = Parameters(self), Properties(contents.properties)

    @classmethod
    def load_checkpoint(cls, checkpoint_uri: str | os.PathLike[str]) -> CheckpointState:
        return cls(checkpoints.read(Path(checkpoint_uri)))

    @classmethod
    def save_checkpoint(
        cls,
        state: CheckpointState,
        checkpoint_uri: str | os.PathLike[str],
        include_optimizer_state: bool = False,
    ) -> None:
        """With the optimiser's state, a run that resumes from the file goes on bit for bit."""
        state.require_values()
        contents = state.contents
        if not include_optimizer_state:
            fresh = checkpoints.Contents.learning_rate
            contents = replace(
                contents, tensors={"parameter": state.arrays}, steps=0, learning_rate=fresh
            )
        elif state.is_pending and state.accumulates:
            pending = dict(zip(contents.trainable, state.gradients))
            contents = replace(contents, tensors=contents.tensors | {"gradient": pending})
        checkpoints.write(Path(checkpoint_uri), contents)

    def require_values(self) -> None:
        if self.is_nominal:
            raise error(Fail, "a nominal checkpoint has no values: call copy_buffer_to_parameters")


class Parameter:
    """`data` and `grad` give copies."""

    def __init__(self, state: CheckpointState, name: str) -> None:
        self._state, self.name = state, name
        self.requires_grad = name in state.contents.trainable

    @property
    def data(self) -> Array:
        self._state.require_values()
        return self._state.arrays[self.name].copy()

    @data.setter
    def data(self, value: Array) -> None:
        self._state.require_values()
        array, value = self._state.arrays[self.name], np.asarray(value)
        if (value.dtype, value.shape) != (array.dtype, array.shape):
            raise error(
                InvalidArgument,
                f"parameter {self.name!r} is {array.dtype}{list(array.shape)}, "
                f"not {value.dtype}{list(value.shape)}",
            )
        array[...] = value
        self._state.revision += not self.requires_grad

    @property
    def grad(self) -> Array | None:
        if not self.requires_grad:
            return None
        if not (gradients := self._state.gradients):
            return np.zeros_like(self.data)
        return gradients[self._state.contents.trainable.index(self.name)].copy()

    def __repr__(self) -> str:
        return f"Parameter(name={self.name}, requires_grad={self.requires_grad})"


class Parameters:
    """Iterating gives pairs of a name and a `Parameter`."""

    def __init__(self, state: CheckpointState) -> None:
        self._state = state
        self._names = dict.fromkeys(state.contents.trainable + state.contents.frozen)

    def __getitem__(self, name: str) -> Parameter:
        if name not in self._names:
            raise KeyError(f"Parameter {name} not found.")
        return Parameter(self._state, name)

    def __setitem__(self, name: str, value: Array) -> None:
        self[name].data = value

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[tuple[str, Parameter]]:
        return ((name, self[name]) for name in self._names)

    def __len__(self) -> int:
        return len(self._names)


class Properties:
    """The user's own notes, such as the epoch. Iterating gives pairs of a name and a value."""

    def __init__(self, values: dict[str, int | float | str]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> int | float | str:
        return self._values[name]

    def __setitem__(self, name: str, value: int | float | str) -> None:
        plain = value.item() if isinstance(value, np.generic | np.ndarray) else value
        if not (isinstance(name, str) and isinstance(plain, int | float | str)):
            raise TypeError(
                f"a property is an int, float or str under a str, not {name!r}: {value!r}"
            )
        self._values[name] = plain

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[tuple[str, int | float | str]]:
        return iter(self._values.items())

    def __len__(self) -> int:
        return len(self._values)
