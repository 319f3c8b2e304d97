"""What every gRPC method does first and last: who is calling, and an error's one change into a status."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, NoReturn, TypeVar

import grpc
from opentelemetry.trace import INVALID_SPAN

from expert_sdk import tracing, wire
from router_service.access.identity import Identity
from router_service.errors import OutOfTime, Overloaded, Refusal, Stopping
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
MAX_UNREAD_STREAMS = 32


class Servicer:
    service: str

    def __init__(self, router: Router) -> None:
        self.router = router
        self._overload_log = OverloadLog()
        self._unread: Counter[str] = Counter()

    def check_reads(self, caller: Identity) -> None:
        """A server cannot reset a stream. One that is not read keeps its last message until its caller cancels."""
        if self._unread[caller.name] >= MAX_UNREAD_STREAMS:
            raise Overloaded(
                f"{caller.name} has left {MAX_UNREAD_STREAMS} streams unread past their deadline, which is the limit. "
                "Read or cancel them."
            )

    async def refuse(self, context: Context, refusal: Refusal, caller: str) -> NoReturn:
        self.router.statistics.note_refusal(refusal.code.name)
        if isinstance(refusal, Overloaded):
            self._overload_log.note(refusal, caller)
        details = str(refusal).encode(errors="replace")[:_DETAILS_BYTES].decode(errors="ignore")
        # The trailer lets a client send it to another replica, knowing that nothing started.
        trailers = ((wire.REFUSAL_KEY, wire.BUSY),) if isinstance(refusal, Stopping) else ()
        # The status waits behind whatever is unread, and must not keep the run alive meanwhile.
        refusal.__traceback__ = refusal.__context__ = None
        unread = isinstance(refusal, OutOfTime)
        self._unread[caller] += unread
        try:
            with _writing():
                await context.abort(refusal.code, details, trailers)
        finally:
            self._unread[caller] -= unread


@contextmanager
def _writing() -> Iterator[None]:
    """A write fails when the caller has gone, a moment before the handler would be cancelled for that."""
    try:
        yield
    except (grpc.aio.InternalError, asyncio.InvalidStateError):
        raise asyncio.CancelledError from None


async def send(context: Context, message: object) -> None:
    with _writing():
        await context.write(message)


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
                if role != "expert":
                    router.admission.last_arrival = time.monotonic()
                if not admitted:
                    call = Call(identity, context.time_remaining(), INVALID_SPAN)
                    return await handler(servicer, request, call, context)
                router.admission.check_room(identity, context.time_remaining())
                method = f"{servicer.service}/{handler.__name__}"
                attributes = {
                    tracing.RPC_SYSTEM: getattr(context, "rpc_system", "grpc"),
                    tracing.RPC_METHOD: method,
                }
                with server_span(router.tracer, method, headers, attributes) as span:
                    call = Call(identity, context.time_remaining(), span)
                    return await handler(servicer, request, call, context)
            except Refusal as refusal:
                await servicer.refuse(context, refusal, caller)
            except Exception:
                router.statistics.note_refusal("INTERNAL")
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
