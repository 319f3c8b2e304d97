"""What every gRPC method does first and last: who is calling, and an error's one change into a status."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

import grpc
from opentelemetry.trace import INVALID_SPAN

from expert_sdk import tracing, wire
from router_service.access.identity import Identity
from router_service.errors import Overloaded, Refusal, Stopping
from router_service.service.call import Call, OverloadLog, server_span
from router_service.service.router import Router
from router_service.settings import Role

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
Request = TypeVar("Request")
Response = TypeVar("Response")
Owner = TypeVar("Owner", bound="Servicer")

# Longer details are refused at random by gRPC's limit on metadata, and arrive under another code.
_DETAILS_BYTES = 1_024


class Servicer:
    service: str

    def __init__(self, router: Router) -> None:
        self.router = router
        self.overload_log = OverloadLog()


class _CallerGone(Refusal):
    code = grpc.StatusCode.CANCELLED


async def send(context: Context, message: object) -> None:
    """A write can fail a moment before the handler is cancelled, and that is no fault of the router's."""
    try:
        await context.write(message)
    except (grpc.aio.InternalError, asyncio.InvalidStateError):
        raise _CallerGone("The caller has gone.") from None


def rpc(
    role: Role, admitted: bool = False
) -> Callable[
    [Callable[[Owner, Request, Call, Context], Awaitable[Response]]],
    Callable[[Owner, Request, Context], Awaitable[Response]],
]:
    """An `admitted` method takes a slot and has a span. With no room, it is refused before that or any other cost."""

    def decorate(
        handler: Callable[[Owner, Request, Call, Context], Awaitable[Response]],
    ) -> Callable[[Owner, Request, Context], Awaitable[Response]]:
        @wraps(handler)
        async def handle(servicer: Owner, request: Request, context: Context) -> Response:
            router, caller = servicer.router, ""
            headers: dict[str, Any] = dict(context.invocation_metadata() or ())
            try:
                identity = _identify(router, headers, context, role)
                caller = identity.name
                if not admitted:
                    call = Call(identity, context.time_remaining(), INVALID_SPAN)
                    return await handler(servicer, request, call, context)
                router.admission.check_room(identity)
                method = f"{servicer.service}/{handler.__name__}"
                attributes = {tracing.RPC_SYSTEM: "grpc", tracing.RPC_METHOD: method}
                with server_span(router.tracer, method, headers, attributes) as span:
                    call = Call(identity, context.time_remaining(), span)
                    return await handler(servicer, request, call, context)
            except Refusal as refusal:
                if isinstance(refusal, Overloaded):
                    servicer.overload_log.note(refusal, caller)
                details = str(refusal).encode(errors="replace")[:_DETAILS_BYTES].decode(errors="ignore")
                # The trailer lets a client send it to another replica, knowing that nothing started.
                trailers = ((wire.REFUSAL_KEY, wire.BUSY),) if isinstance(refusal, Stopping) else ()
                await context.abort(refusal.code, details, trailers)
            except Exception:
                log.exception("A call failed inside the router.")
                await context.abort(grpc.StatusCode.INTERNAL, "The router failed. Its log has the cause.")

        return handle

    return decorate


def _identify(router: Router, headers: Mapping[str, str], context: Context, role: Role) -> Identity:
    names: list[str] = []
    if router.identities.required and "authorization" not in headers:
        peer = context.auth_context()
        found = (*peer.get("x509_subject_alternative_name", ()), *peer.get("x509_common_name", ()))
        names = [name.decode(errors="replace") for name in found]
    try:
        identity = router.identities.authenticate(headers.get("authorization"), names)
        identity.require(role)
    except Refusal as refusal:
        log.info(
            "refused", extra={"fields": {"code": refusal.code.name, "role": role, "peer": context.peer()}}
        )
        raise
    return identity
