"""POST /v1/METHOD for every method of RouterService and AdminService, in the proto's own JSON."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.message import Message
from grpc import StatusCode
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from expert_sdk import json_text
from router_service.api.edge import Context, Servicer, rpc
from router_service.api.server import MAX_REQUEST_BYTES
from router_service.api.servicers import AdminServicer, RouterServicer
from router_service.dispatch.task import off_loop_if_large
from router_service.service.call import Call
from router_service.service.router import Router
from router_service.web.exchange import Exchange, Failure, to_json

BODY_SECONDS = 30.0
# Reading JSON into messages is slow Python, and no request within the limits has a tenth as many values.
_MOST_VALUES = 200_000
_CAUSE_CHARS = 500
_DATA_NOT_TEXT = "Failed to parse data field: expected string"
_BAD_ENUM = re.compile(r"Invalid enum value .* for enum type (expertrouter\.v1\.\w+)")


class _Method(NamedTuple):
    request_type: type[Message]
    call: Callable[[Message, Context], Awaitable[Message | None]]


class Methods(Servicer):
    def __init__(self, router: Router) -> None:
        super().__init__(router)
        self._methods = {
            method.name: _Method(
                message_factory.GetMessageClass(method.input_type), getattr(servicer, method.name)
            )
            for servicer in (RouterServicer(router), AdminServicer(router))
            for method in descriptor_pool.Default().FindServiceByName(servicer.service).methods
        }

    @rpc("caller")
    async def _check_known(self, request: None, call: Call, _: Context) -> None:
        """Comes first, so that nothing of a stranger's body is read. Each method then asks for its own role."""

    async def serve(self, exchange: Exchange) -> Response | None:
        await self._check_known(None, exchange.as_context())
        if not (method := self._methods.get(exchange.request.path_params["method"])):
            raise Failure(StatusCode.NOT_FOUND, f"No such method. There are: {', '.join(self._methods)}.")
        for name in exchange.request.query_params:
            if name != "timeout":
                problem = f"The query parameter {name!r:.80} is unknown. The only one is timeout."
                raise Failure(StatusCode.INVALID_ARGUMENT, problem)
        body = await _read(exchange.request)
        request = await off_loop_if_large(len(body), lambda: _parse(body, method.request_type()))
        reply = await exchange.while_connected(method.call(request, exchange.as_context()))
        return (
            None if reply is None else Response(await to_json(reply) + b"\n", media_type="application/json")
        )


async def _read(request: Request) -> bytearray:
    # A page on another site cannot send this type without asking first, and is never given leave.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Failure(
            StatusCode.INVALID_ARGUMENT, "Send Content-Type: application/json, as curl --json does.", 415
        )
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_REQUEST_BYTES:
                    raise _too_large(f"{MAX_REQUEST_BYTES:,} bytes")
    except (TimeoutError, ClientDisconnect):
        raise Failure(
            StatusCode.DEADLINE_EXCEEDED, f"The body did not arrive in {BODY_SECONDS:g} s.", 408
        ) from None
    return body


def _parse(body: bytearray, message: Message) -> Message:
    try:
        fields = json_text.parse(body.decode("utf-8-sig") or "{}", "The body")
        if not isinstance(fields, dict):
            raise ValueError("The body must be a JSON object.")
        if _values_in(fields) > _MOST_VALUES:
            raise _too_large(f"{_MOST_VALUES:,} values")
        return json_format.ParseDict(fields, message)
    except UnicodeDecodeError:
        cause = "The body is not in UTF-8."
    except (ValueError, OverflowError, json_format.ParseError) as error:
        cause = _with_remedy(" ".join(str(error)[:_CAUSE_CHARS].split()))
    raise Failure(StatusCode.INVALID_ARGUMENT, cause)


def _with_remedy(cause: str) -> str:
    """Protobuf's messages do not say what to send."""
    if _DATA_NOT_TEXT in cause:
        return r'data must be JSON as text, such as "data": "{\"invoice\": 1042}".'
    if found := _BAD_ENUM.search(cause):
        with suppress(KeyError):  # The match may lie in the caller's own words.
            values = descriptor_pool.Default().FindEnumTypeByName(found[1]).values
            return f"{cause} Use one of {', '.join(value.name for value in values if value.number)}."
    return cause


def _values_in(value: object) -> int:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + (len(members) if len(members) > _MOST_VALUES else sum(map(_values_in, members)))


def _too_large(limit: str) -> Failure:
    return Failure(StatusCode.RESOURCE_EXHAUSTED, f"The body is over the limit of {limit}.", 413)
