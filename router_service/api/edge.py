"""What every gRPC method does first and last: who is calling, and an error's one change into a status."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

import grpc
from opentelemetry.trace import INVALID_SPAN

from expert_sdk import tracing, wire
from router_service.access.identity import Identity
from router_service.errors import Refusal, Stopping
from router_service.service.call import Call, server_span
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


def rpc(
    role: Role, traced: bool = False
) -> Callable[
    [Callable[[Owner, Request, Call, Context], Awaitable[Response]]],
    Callable[[Owner, Request, Context], Awaitable[Response]],
]:
    def decorate(
        handler: Callable[[Owner, Request, Call, Context], Awaitable[Response]],
    ) -> Callable[[Owner, Request, Context], Awaitable[Response]]:
        @wraps(handler)
        async def handle(servicer: Owner, request: Request, context: Context) -> Response:
            router = servicer.router
            headers: dict[str, Any] = dict(context.invocation_metadata() or ())
            try:
                if not traced:
                    call = Call(
                        _identify(router, headers, context, role), context.time_remaining(), INVALID_SPAN
                    )
                    return await handler(servicer, request, call, context)
                method = f"{servicer.service}/{handler.__name__}"
                attributes = {tracing.RPC_SYSTEM: "grpc", tracing.RPC_METHOD: method}
                with server_span(router.tracer, method, headers, attributes) as span:
                    call = Call(_identify(router, headers, context, role), context.time_remaining(), span)
                    return await handler(servicer, request, call, context)
            except Refusal as refusal:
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
    identity = router.identities.authenticate(headers.get("authorization"), names)
    identity.require(role)
    return identity
