"""One HTTP request, shown to a gRPC servicer as its context. Both edges then run the very same code."""

import asyncio
import json
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn, cast

from google.protobuf import json_format
from google.protobuf.message import Message
from grpc import StatusCode
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Send

from router_service.api.edge import Context
from router_service.dispatch.task import off_loop_if_large
from router_service.service.asking import LONGEST_SECONDS

PEER_NAMES = "peer_names"  # in a connection's state: those on its client certificate
QUIET_SECONDS = 15.0
_STATUS_OF = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}
_HEADERS_OF = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Failure(Exception):
    def __init__(self, code: StatusCode, message: str, status: int | None = None) -> None:
        self.status = status or _STATUS_OF.get(code, 500)
        self.body = {"error": {"code": code.name, "message": message}}

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return JSONResponse(self.body, self.status, headers or _HEADERS_OF.get(self.status))


class Exchange:
    """Has the methods of grpc.aio.ServicerContext that the servicers use. What they write is sent as events."""

    rpc_system = "http"

    def __init__(self, request: Request, send: Send) -> None:
        self.request = request
        self._send = send
        self._deadline: float | None = None
        self._streaming = False

    def as_context(self) -> Context:
        return cast(Context, self)

    def invocation_metadata(self) -> Iterable[tuple[str, str]]:
        return self.request.headers.items()

    def auth_context(self) -> Mapping[str, Iterable[bytes]]:
        return {"x509_subject_alternative_name": self.request.scope["state"].get(PEER_NAMES, ())}

    def peer(self) -> str:
        return self.request.client.host if self.request.client else ""

    def time_remaining(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    async def abort(self, code: StatusCode, details: str, trailers: object = ()) -> NoReturn:
        raise Failure(code, details)

    async def write(self, message: Message) -> None:
        await self._stream(b"data: %b\n\n" % await to_json(message))

    async def serve(self, work: Callable[["Exchange"], Awaitable[Response | None]]) -> None:
        """The work returns a response, or None once it has written its events."""
        response = None
        try:
            self._deadline = _deadline(self.request.query_params.get("timeout"))
            try:
                async with asyncio.timeout(self.time_remaining()):
                    response = await work(self)
            except TimeoutError:
                raise Failure(StatusCode.DEADLINE_EXCEEDED, "The timeout passed.") from None
        except Failure as failure:
            if self._streaming:
                await self._stream(b"event: error\ndata: %b\n\n" % json.dumps(failure.body).encode())
            else:
                response = failure.response()
        if response:
            await response(self.request.scope, self.request.receive, self._send)
        elif self._streaming:
            await self._send({"type": "http.response.body"})

    async def while_connected(self, work: Awaitable[Any]) -> Any:
        """Cancels the work when the client goes, as gRPC does, and then returns None. The body must have been read."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as scope:
                watch = asyncio.create_task(self._watch(scope))
                try:
                    return await work
                finally:
                    watch.cancel()

    async def _watch(self, scope: asyncio.Timeout) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(QUIET_SECONDS):
                    if (await self.request.receive())["type"] == "http.disconnect":
                        return scope.reschedule(0)
            if self._streaming:
                # Proxies close a quiet stream, and only a write finds out that a client has vanished.
                await self._stream(b":\n\n")

    async def _stream(self, data: bytes) -> None:
        if not self._streaming:
            self._streaming = True
            headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": True})


async def to_json(message: Message) -> bytes:
    """On one line, with fields at their defaults too, so that a reader needs no schema."""

    def convert() -> bytes:
        fields = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()

    return await off_loop_if_large(message.ByteSize(), convert)


def _deadline(timeout: str | None) -> float | None:
    if timeout is None:
        return None
    with suppress(ValueError):
        if 0 < (seconds := float(timeout)) < math.inf:
            return time.monotonic() + min(seconds, LONGEST_SECONDS)
    raise Failure(StatusCode.INVALID_ARGUMENT, "timeout must be a number of seconds above 0, such as 2.5.")
