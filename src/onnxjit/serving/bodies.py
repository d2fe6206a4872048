"""Reads bodies within the limits, and deals with their compression."""

from __future__ import annotations

import asyncio
import zlib
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from onnxjit.protocol import Message
from onnxjit.serving.limits import Limits

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


async def receive(request: Request, limits: Limits) -> bytes:
    _require_within(int(request.headers.get("content-length", 0)), limits)
    chunks, size = [], 0
    try:
        async with asyncio.timeout(limits.upload_seconds):
            async for chunk in request.stream():
                _require_within(size := size + len(chunk), limits)
                chunks.append(chunk)
    except TimeoutError:
        raise HTTPException(408, f"the body took over {limits.upload_seconds:g} s") from None
    except ClientDisconnect:
        raise HTTPException(400, "the client left before its body ended") from None
    return b"".join(chunks)


async def discard(request: Request, limits: Limits) -> None:
    """Closing a connection with bytes unread resets it, and the client never sees its refusal."""
    closes = request.headers.get("connection", "").lower() == "close"
    if (closes or request.scope["http_version"] == "1.0") and "expect" not in request.headers:
        with suppress(TimeoutError, ClientDisconnect, RuntimeError):  # the last: read already
            async with asyncio.timeout(limits.upload_seconds):
                async for _ in request.stream():
                    pass


def decompress(body: bytes, encoding: str, limits: Limits) -> bytes:
    if (encoding := encoding.lower()) in ("", "identity"):
        return body
    if encoding not in _WINDOW_BITS:
        raise HTTPException(415, f"Content-Encoding is gzip or deflate, not {encoding!r}")
    stream = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        body = stream.decompress(body, limits.request_bytes + 1)
    except zlib.error as failure:
        raise HTTPException(400, f"the body is not {encoding}: {failure}") from None
    _require_within(len(body), limits)
    if not stream.eof or stream.unused_data:
        raise HTTPException(400, f"the body is not one whole {encoding} stream")
    return body


def compress(message: Message, accepted: str) -> Message:
    """Only for a client that names one encoding. Most libraries list several unasked."""
    if accepted not in _WINDOW_BITS:
        return message
    body = zlib.compress(message.body, level=1, wbits=_WINDOW_BITS[accepted])
    return Message(body, message.headers | {"Content-Encoding": accepted})


def _require_within(size: int, limits: Limits) -> None:
    if size > limits.request_bytes:
        raise HTTPException(413, f"the body is over the limit of {limits.request_bytes} bytes")
