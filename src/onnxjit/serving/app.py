"""The protocol's endpoints, as an ASGI application."""

from __future__ import annotations

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from onnxjit import protocol
from onnxjit.api.environment import VERSION
from onnxjit.core.errors import Fail, InvalidArgument, detail
from onnxjit.serving import bodies
from onnxjit.serving.limits import Limits
from onnxjit.serving.model import ServedModel

Endpoint = Callable[[Request], Awaitable[Response]]
_SECONDS = [step * 10.0**power for power in range(-4, 2) for step in (1, 2.5, 5)]


def create_app(model: ServedModel, limits: Limits, token: str | None = None) -> Starlette:
    """With a token, everything but the server's health needs `Authorization: Bearer TOKEN`."""
    if token == "":
        raise ValueError("the token is empty")
    service = _Service(model, limits, token)
    about = {"name": "onnxjit", "version": VERSION, "extensions": ["binary_tensor_data"]}
    routes = []
    for path in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(f"{path}/infer", service.infer, methods=["POST"]),
            Route(f"{path}/ready", service.stating({"name": model.name, "ready": True})),
            Route(path, service.stating(model.metadata)),
        ]
    routes += [
        Route("/v2/health/live", service.stating({"live": True}, public=True)),
        Route("/v2/health/ready", service.stating({"live": True, "ready": True}, public=True)),
        Route("/v2", service.stating(about)),
        Route("/metrics", service.metrics),
    ]
    handlers = {HTTPException: service.refuse, Exception: service.refuse}
    return Starlette(routes=routes, exception_handlers=handlers)


class _Service:
    """The event loop only moves bytes, so health checks are answered while a model runs."""

    def __init__(self, model: ServedModel, limits: Limits, token: str | None) -> None:
        self._model, self._limits, self._token = model, limits, token
        self._workers = ThreadPoolExecutor(limits.workers, "onnxjit-serve")
        self._pending = 0
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._answered = prometheus.Counter(
            "onnxjit_requests", "Inference requests, by HTTP status.", ["status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "onnxjit_request_seconds",
            "From a successful request's headers to its response.",
            buckets=_SECONDS,
            registry=registry,
        )
        prometheus.Gauge(
            "onnxjit_pending_requests", "Arriving, waiting or running.", registry=registry
        ).set_function(lambda: self._pending)

    def stating(self, content: object, *, public: bool = False) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            if not public:
                self._check(request)
            return JSONResponse(content)

        return endpoint

    async def metrics(self, request: Request) -> Response:
        self._check(request)
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    async def infer(self, request: Request) -> Response:
        start, status = time.perf_counter(), 500
        try:
            self._check(request)
            body, headers = await self._in_turn(request)
            status = 200
            self._seconds.observe(time.perf_counter() - start)
            return Response(body, headers=headers)
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        finally:
            self._answered.labels(status).inc()

    async def refuse(self, request: Request, failure: Exception) -> Response:
        if not isinstance(failure, HTTPException):
            return JSONResponse({"error": "the server failed, and its log says why"}, 500)
        if failure.status_code != 408:
            await bodies.discard(request, self._limits)
        return JSONResponse({"error": failure.detail}, failure.status_code, failure.headers)

    def _check(self, request: Request) -> None:
        if self._token is not None:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.encode("latin-1"), self._token.encode())
            if scheme.lower() != "bearer" or not matches:
                reason = "the bearer token is missing or wrong"
                raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        model, path = self._model, request.path_params
        if path.get("name", model.name) != model.name:
            raise HTTPException(404, f"there is no model {path['name']!r}, only {model.name!r}")
        if path.get("version", model.version) != model.version:
            raise HTTPException(
                404, f"there is no version {path['version']!r}, only {model.version!r}"
            )

    async def _in_turn(self, request: Request) -> protocol.Message:
        """A request takes its place before its body is read, which is what bounds memory."""
        if self._pending >= self._limits.workers + self._limits.queue:
            raise HTTPException(503, "the queue is full", {"Retry-After": "1"})
        self._pending += 1
        try:
            body = await bodies.receive(request, self._limits)
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._workers, self._answer, body, request.headers)
        finally:
            self._pending -= 1

    def _answer(self, body: bytes, headers: Headers) -> protocol.Message:
        body = bodies.decompress(body, headers.get("content-encoding", ""), self._limits)
        try:
            answer = self._model.infer(
                protocol.decode_request(body, headers.get(protocol.JSON_LENGTH))
            )
        except (ValueError, InvalidArgument, Fail) as failure:
            raise HTTPException(400, detail(failure)) from None
        return bodies.compress(answer, headers.get("accept-encoding", ""))
