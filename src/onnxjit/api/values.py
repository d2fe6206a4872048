"""`OrtValue`: a handle on an array, or on a sequence or map that a run has returned."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from onnxjit.api.devices import check_device
from onnxjit.core.dtypes import STRING, Array, DType, from_numpy
from onnxjit.core.type_codes import CODES, TYPES, type_name

_DLPACK_CPU = (1, 0)


def numeric_type(element_type: Any) -> DType:
    """From ONNX's number for it, or from anything that NumPy takes as a type."""
    try:
        is_code = isinstance(element_type, int)
        dtype = TYPES[element_type] if is_code else from_numpy(np.dtype(element_type))
    except (KeyError, TypeError):
        raise RuntimeError(f"{element_type!r} is not a supported element type") from None
    if dtype is STRING:
        raise RuntimeError("an OrtValue cannot be made of strings")
    return dtype


def array_at(address: int, shape: Sequence[int], dtype: DType, owner: object = None) -> Array:
    """A view of somebody else's memory, which keeps `owner` alive."""
    if dtype.bits < 8 and dtype.kind != "bool":
        raise RuntimeError(f"packed {dtype} cannot be shared: use an ml_dtypes array")
    if not (size := math.prod(_checked(shape)) * dtype.itemsize):
        return np.empty(shape, dtype.numpy)
    if not address:
        raise RuntimeError(f"a tensor of shape {list(shape)} cannot be at address zero")
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    raw = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    return raw.view(dtype.numpy).reshape(shape)


def _checked(shape: Sequence[int]) -> Sequence[int]:
    if min(shape, default=0) < 0:
        raise RuntimeError(f"the shape {list(shape)} has a negative length")
    return shape


def _type_of(value: Any) -> str:
    if isinstance(value, list):
        return f"seq({_type_of(value[0]) if value else ''})"
    if isinstance(value, dict):
        key, item = next(iter(value.items()), ("", 0.0))
        item = np.float32(item) if isinstance(item, float) else item
        return f"map({type_name(from_numpy(np.asarray(key).dtype))},{_type_of(item)})"
    return f"tensor({type_name(from_numpy(np.asarray(value).dtype))})"


class OrtValue:
    def __init__(self, value: Any) -> None:
        self.value = value
        """An array, a list, a dictionary, or None."""

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """It shares the array's memory, if that is contiguous."""
        check_device(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"an OrtValue is made from an array, not {type(numpy_obj).__name__}")
        return cls(np.asarray(numpy_obj, numeric_type(numpy_obj.dtype).numpy, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        """The array's bytes, read as another type of the same size."""
        dtype, data = numeric_type(onnx_element_type), np.asarray(data, order="C")
        if data.dtype == dtype.numpy:
            return cls(data)
        if data.itemsize != dtype.itemsize:
            raise RuntimeError(f"{data.dtype} and {dtype} have different sizes")
        return cls(array_at(data.ctypes.data, data.shape, dtype, data))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: object = None,
    ) -> OrtValue:
        check_device(device_type)
        return cls(np.zeros(_checked(shape), numeric_type(element_type).numpy))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """It shares the memory of a contiguous tensor, or of a capsule."""
        if not hasattr(data, "__dlpack__"):
            if type(capsule := data).__name__ != "PyCapsule":
                raise TypeError(f"{type(data).__name__} does not support DLPack")
            data = SimpleNamespace(
                __dlpack__=lambda **_: capsule, __dlpack_device__=lambda: _DLPACK_CPU
            )
        array = np.from_dlpack(data)
        if not array.flags.c_contiguous:
            raise RuntimeError("only a contiguous tensor can be shared")
        # NumPy marks what comes by the older protocol as read-only.
        return cls(array_at(array.ctypes.data, array.shape, numeric_type(array.dtype), array))

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        return self._tensor.__dlpack__(stream=stream, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._tensor, dtype) if copy else np.asarray(self.numpy(), dtype)

    @property
    def _tensor(self) -> Array:
        if not isinstance(self.value, np.ndarray):
            raise RuntimeError("this OrtValue does not hold a tensor")
        return self.value

    def numpy(self) -> Array:
        return self._tensor.view()

    def data_ptr(self) -> int:
        return int(self._tensor.ctypes.data) if self._tensor.size else 0

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return _type_of(self.value)

    def element_type(self) -> int:
        tensor = self.value[0] if self.is_tensor_sequence() and self.value else self._tensor
        return CODES[from_numpy(tensor.dtype)]

    def tensor_size_in_bytes(self) -> int:
        return self._tensor.nbytes

    def has_value(self) -> bool:
        return self.value is not None

    def is_tensor(self) -> bool:
        return isinstance(self.value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.value, list) and all(isinstance(x, np.ndarray) for x in self.value)

    def update_inplace(self, data: Array | OrtValue) -> None:
        if not isinstance(data, np.ndarray | OrtValue):
            raise TypeError("data must be a numpy.ndarray or an OrtValue.")
        source, target = np.asarray(data), self._tensor
        if source.size != target.size:
            raise RuntimeError(f"{source.size} elements cannot replace {target.size}")
        np.copyto(target, source.reshape(target.shape), "same_kind")


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
