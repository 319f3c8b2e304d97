"""ExpertService.Execute: admits a call, runs it in a span, and turns every way of ending into a status."""

import asyncio
import hmac
import logging
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import grpc
from grpc import StatusCode
from opentelemetry import context as otel_context
from opentelemetry import trace

from expert_sdk import tracing, wire
from expert_sdk.declaration import Expert
from expert_sdk.invocation import BrokenReply, Invocation
from expert_sdk.outbox import Outbox
from expert_sdk.result import BadInput, Busy, Declined
from expert_sdk.task import DEFAULT_SECONDS, Task
from expert_sdk.v1.expert_pb2 import ExecuteRequest, ExecuteResponse, Result

log = logging.getLogger(__name__)

METHOD = "expertrouter.v1.ExpertService/Execute"
# Status details travel as metadata, where a character can take 12 bytes and 8 KiB is too much.
_DETAIL_CHARS = 300

Context = grpc.aio.ServicerContext[ExecuteRequest, ExecuteResponse]


class _Ending(NamedTuple):
    code: StatusCode
    details: str = ""
    refusal: str = ""
    error_type: str = ""


class _Hosted:
    def __init__(self, expert: Expert[Any]) -> None:
        self.expert = expert
        # Given back from the function's own thread when it outlives its call.
        self.room = threading.Semaphore(expert.card.max_concurrency) if expert.card.max_concurrency else None


class Servicer:
    def __init__(self, experts: Sequence[Expert[Any]], secret: str, tracer: trace.Tracer) -> None:
        self.draining = False
        self.running: set[asyncio.Task[Any]] = set()
        self.last_arrival = float("-inf")
        self._secret = secret.encode()
        self._tracer = tracer
        self._hosted = {(each.card.name, each.card.version): _Hosted(each) for each in experts}
        # A call that names no version gets the one that was listed last.
        self._hosted |= {(name, ""): hosted for (name, _), hosted in self._hosted.items()}

    async def Execute(self, request: ExecuteRequest, context: Context) -> None:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        if not hmac.compare_digest(metadata.get(wire.SECRET_KEY, "").encode(), self._secret):
            # A router gets here when this instance has taken an old one's port, and may try elsewhere.
            await _abort(context, _Ending(StatusCode.UNAUTHENTICATED, "Only the router may call.", wire.BUSY))
        self.last_arrival = time.monotonic()
        handler = asyncio.current_task()
        assert handler
        self.running.add(handler)
        span = self._start_span(request, metadata)
        token = otel_context.attach(trace.set_span_in_context(span))
        ending = _Ending(StatusCode.CANCELLED)
        try:
            ending = await self._answer(request, context)
        finally:
            if ending.code is StatusCode.CANCELLED and context.time_remaining() == 0:
                ending = _Ending(StatusCode.DEADLINE_EXCEEDED)
            otel_context.detach(token)
            _end_span(span, ending)
            self.running.discard(handler)
        if ending.code is not StatusCode.OK:
            await _abort(context, ending)

    async def _answer(self, request: ExecuteRequest, context: Context) -> _Ending:
        if self.draining:
            return _Ending(StatusCode.UNAVAILABLE, "This instance is stopping.", wire.BUSY)
        hosted = self._hosted.get((request.expert, request.version))
        if not hosted:
            return _Ending(StatusCode.NOT_FOUND, "This instance does not serve that expert.", wire.DECLINED)
        seconds = context.time_remaining()
        if seconds == 0:
            return _Ending(StatusCode.DEADLINE_EXCEEDED, "The deadline passed before the work began.")
        try:
            task = Task.from_proto(request, seconds or DEFAULT_SECONDS)
        except ValueError as problem:
            return _Ending(StatusCode.INVALID_ARGUMENT, str(problem))
        if hosted.room and not hosted.room.acquire(blocking=False):
            return _Ending(StatusCode.RESOURCE_EXHAUSTED, "This instance is at max_concurrency.", wire.BUSY)
        outbox = Outbox(context.write)
        try:
            ending, text, result = await _invoke(hosted, task, outbox)
            await outbox.finish(text)
            if result is not None:
                await context.write(ExecuteResponse(result=result))
        except (grpc.aio.InternalError, asyncio.InvalidStateError):
            return _Ending(StatusCode.CANCELLED, "The caller has gone.")
        finally:
            outbox.abandon()
        return ending

    def _start_span(self, request: ExecuteRequest, metadata: dict[str, str]) -> trace.Span:
        span = self._tracer.start_span(METHOD, tracing.extract(metadata), trace.SpanKind.SERVER)
        if span.is_recording():
            span.set_attributes(
                {
                    tracing.TRACE_ID: tracing.trace_id_of(span),
                    tracing.ROUTE_REASON: request.route_reason,
                    tracing.RUN_ID: request.run_id,
                    tracing.RPC_SYSTEM: "grpc",
                    tracing.RPC_METHOD: METHOD,
                    tracing.GEN_AI_OPERATION: "invoke_agent",
                    tracing.GEN_AI_PROVIDER: tracing.PROVIDER_NAME,
                    tracing.GEN_AI_AGENT_NAME: request.expert,
                    tracing.GEN_AI_AGENT_VERSION: request.version,
                }
            )
        return span


async def _invoke(hosted: _Hosted, task: Task, outbox: Outbox) -> tuple[_Ending, str, Result | None]:
    invocation = Invocation(hosted.expert, task, outbox.put)
    try:
        return _Ending(StatusCode.OK), *await invocation.run()
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        # A CancelledError that nobody asked of this call leaked from the function, and is its failure.
        handler = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and handler and handler.cancelling():
            raise
        return _ending_of(error, hosted.expert.card.name), "", None
    finally:
        if hosted.room:
            invocation.after_work(hosted.room.release)


def _ending_of(error: BaseException, name: str) -> _Ending:
    if isinstance(error, Busy):
        return _Ending(StatusCode.RESOURCE_EXHAUSTED, str(error) or f"{name} is busy.", wire.BUSY)
    if isinstance(error, Declined):
        return _Ending(StatusCode.FAILED_PRECONDITION, str(error) or f"{name} declined.", wire.DECLINED)
    if isinstance(error, BadInput):
        return _Ending(StatusCode.INVALID_ARGUMENT, str(error) or f"{name} cannot use this input.")
    log.error("%s failed (trace_id %s).", name, tracing.trace_id_of(trace.get_current_span()), exc_info=error)
    details = str(error) if isinstance(error, BrokenReply) else f"{name} failed. Its own log has the cause."
    return _Ending(StatusCode.INTERNAL, details, error_type=type(error).__name__)


async def _abort(context: Context, ending: _Ending) -> NoReturn:
    details = ending.details[:_DETAIL_CHARS].encode(errors="replace").decode()
    trailers = ((wire.REFUSAL_KEY, ending.refusal),) if ending.refusal else ()
    try:
        await context.abort(ending.code, details, trailers)
    except (grpc.aio.InternalError, asyncio.InvalidStateError):
        raise asyncio.CancelledError from None  # The caller has gone, a moment before gRPC would say so.


def _end_span(span: trace.Span, ending: _Ending) -> None:
    span.set_attribute(tracing.RPC_STATUS_CODE, ending.code.name)
    if ending.code.name in tracing.SERVER_ERROR_CODES:
        span.set_attribute(tracing.ERROR_TYPE, ending.error_type or ending.code.name)
        span.set_status(trace.StatusCode.ERROR)
    span.end()
