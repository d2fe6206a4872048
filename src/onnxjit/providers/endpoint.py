"""HTTP to one server. `http.client` follows no redirect and uses no proxy, so none sees a token."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import threading
import time
import weakref
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ssl import SSLCertVerificationError
from typing import Any
from urllib.parse import urlsplit

from onnxjit import protocol
from onnxjit.core.logs import LOGGER

_WORTH_RETRYING = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_CHUNK = 1 << 20


def checked_token(token: str) -> str:
    if not re.fullmatch(r"[!-~]*", token):
        raise ValueError("a token is printable ASCII, with no space or line break")
    return token


class Endpoint:
    def __init__(self, url: str, timeout: float, retries: int, most_bytes: int) -> None:
        parts = self._parts = urlsplit(url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.port == 0
            or re.search(r"[@?#]|[^!-~]", url)
        ):  # the address is not quoted, since it may hold a secret
            raise ValueError("the option 'endpoint' must be http[s]://HOST[:PORT][/PATH]")
        self._url, self._timeout, self._retries = url, timeout, retries
        self._most_bytes = most_bytes
        self._idle: dict[int, list[HTTPConnection]] = {}
        """By process, since a forked child must not share its parent's."""
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Endpoint, (self._url, self._timeout, self._retries, self._most_bytes)

    def infer(self, path: str, request: protocol.Request, token: str) -> protocol.Response:
        body, headers = protocol.encode_request(request)
        if token:
            headers["Authorization"] = f"Bearer {token}"
        for attempt in range(1, self._retries + 2):
            try:
                response, data = self._post(self._parts.path.rstrip("/") + path, body, headers)
                if (status := response.status) == 200:
                    return protocol.decode_response(data, response.getheader(protocol.JSON_LENGTH))
                if 300 <= status < 400:
                    reason = "redirects are not followed"
                else:
                    reason = protocol.decode_error(
                        data.replace(token.encode(), b"***") if token else data
                    )
                problem, again = f"answered {status}: {reason}", status in _WORTH_RETRYING
            except TimeoutError:
                problem, again = f"did not answer within {self._timeout:g} s", True
            except OSError as failure:
                problem = f"cannot be reached: {failure}"
                again = not isinstance(failure, SSLCertVerificationError)
            except HTTPException as failure:
                problem, again = f"gave a broken answer ({type(failure).__name__})", True
            except ValueError as failure:
                problem, again = f"gave a bad answer: {failure}", False
            problem = f"{self._url} {problem.replace(token, '***') if token else problem:.500}"
            if not again or attempt > self._retries:
                break
            LOGGER.info("trying again, since %s", problem)
            time.sleep(min(_FIRST_PAUSE * 2 ** (attempt - 1), _LONGEST_PAUSE))
        # Raised here, it has no cause attached that could quote the token.
        raise ConnectionError(problem + (f" (tried {attempt} times)" if attempt > 1 else ""))

    def _post(self, path: str, body: bytes, headers: dict[str, str]) -> tuple[HTTPResponse, bytes]:
        idle, deadline = self._idle.setdefault(os.getpid(), []), time.monotonic() + self._timeout
        # The server may have closed a connection that was kept.
        with contextlib.suppress(IndexError, ConnectionError):
            return self._exchange(idle.pop(), path, body, headers, deadline)
        kind = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        connection = kind(self._parts.netloc, timeout=self._timeout)
        return self._exchange(connection, path, body, headers, deadline)

    def _exchange(
        self,
        connection: HTTPConnection,
        path: str,
        body: bytes,
        headers: dict[str, str],
        deadline: float,
    ) -> tuple[HTTPResponse, bytes]:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(connection.close)
            if connection.sock is None:
                connection.connect()
            # A socket's own time-out starts again with every byte.
            alarm = threading.Timer(deadline - time.monotonic(), _cut, [connection.sock])
            alarm.start()
            try:
                # A server may refuse, and hang up, before it has read the request.
                with contextlib.suppress(ConnectionError):
                    connection.request("POST", path, body, headers)
                with connection.getresponse() as response:
                    data = self._read(response)
            finally:
                alarm.cancel()
                if time.monotonic() >= deadline:
                    raise TimeoutError
            on_failure.pop_all()
        self._idle[os.getpid()].append(connection)
        return response, data

    def _read(self, response: HTTPResponse) -> bytes:
        data = bytearray()
        while chunk := response.read(_CHUNK):
            data += chunk
            if len(data) > self._most_bytes:
                raise ValueError(f"it is longer than max_response_bytes, {self._most_bytes}")
        if response.length:
            raise ConnectionResetError("its answer was cut short")
        return bytes(data)


def _cut(stream: socket.socket) -> None:
    with contextlib.suppress(OSError):
        socket.socket.shutdown(stream, socket.SHUT_RDWR)


def _close_all(idle: dict[int, list[HTTPConnection]]) -> None:
    for connection in idle.get(os.getpid(), ()):
        connection.close()
