"""Decoding image files, which Pillow does."""

from __future__ import annotations

import importlib.util
import io
from functools import partial

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import UINT8, Array
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.registry import operator

_FORMATS = ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")
_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}


@operator("ImageDecoder")
def image_decoder(stream: Tensor, *, pixel_format: str) -> Tensor:
    if importlib.util.find_spec("PIL") is None:
        raise NotImplementedError("decoding images needs Pillow: install onnxjit[image]")
    channels = _CHANNELS[choice("pixel_format", pixel_format, *_CHANNELS)]
    types = [(UINT8, [None, None, channels])]
    [pixels] = g.call_python(partial(_decode, channels), [stream], types)
    return pixels[..., ::-1] if pixel_format == "BGR" else pixels


def _decode(channels: int, stream: Array) -> list[Array]:
    """What cannot be decoded is an empty image, as the specification asks."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(stream.tobytes()), formats=_FORMATS) as image:
            pixels = np.asarray(image.convert("L" if channels == 1 else "RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        pixels = np.zeros((0, 0, channels), np.uint8)
    return [pixels.reshape(*pixels.shape[:2], channels)]
