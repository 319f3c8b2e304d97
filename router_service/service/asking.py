"""A request's way through the router: admit, recall, route, run, answer."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from opentelemetry.trace import Tracer

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.router_pb2 import AskRequest, ExplainRequest, ExplainResponse
from expert_sdk.v1.run_pb2 import Answer, Event
from expert_sdk.wire import MAX_TURNS
from router_service.access.admission import Admission
from router_service.dispatch.picker import Picker
from router_service.dispatch.task import off_loop_if_large
from router_service.errors import BadRequest, Conflict, OutOfTime, Refusal, StoreDown
from router_service.registry.registry import Registry
from router_service.runs.journal import Journal, Repeated
from router_service.runs.outbox import Deliver, Outbox
from router_service.runs.records import copy_of, request_digest
from router_service.runs.run import Run
from router_service.service.call import Call
from router_service.service.explaining import explanation
from router_service.service.intake import check_request
from router_service.service.memory import Memory
from router_service.service.route import route
from router_service.service.runner import Runner
from router_service.settings import Settings
from router_service.store import runs as stored
from router_service.store.database import Database

log = logging.getLogger(__name__)

LONGEST_SECONDS = 86_400


class Asking:
    def __init__(
        self,
        settings: Settings,
        tracer: Tracer,
        admission: Admission,
        registry: Registry,
        picker: Picker,
        memory: Memory,
        runner: Runner,
        database: Database,
    ) -> None:
        self._settings = settings
        self._tracer = tracer
        self._admission = admission
        self._registry = registry
        self._picker = picker
        self._memory = memory
        self._runner = runner
        self._database = database

    async def ask(self, request: AskRequest, call: Call, deliver: Deliver | None = None) -> Answer:
        """With `deliver`, sends each event as it happens, and the answer last."""
        run = self._new_run(request, call)
        if not request.detach:
            return await self._serve(run, deliver)
        answer = await self._detach(run)
        if deliver:
            await deliver(Event(answer=answer))
        return answer

    async def explain(self, request: ExplainRequest, call: Call) -> ExplainResponse:
        run = self._new_run(request.request, call)
        async with self._admission.quota(run.caller), self._admission.total:
            await check_request(run.request)
            if len(request.history) > MAX_TURNS:
                raise BadRequest(f"history has {len(request.history):,} turns; the limit is {MAX_TURNS}.")
            await self._memory.recall(run)
            run.history = list(request.history) or run.history
            await route(run, self._registry.snapshot, self._picker)
        call.span.set_attribute(tracing.ROUTE_REASON, run.route_reason)
        return explanation(run, self._picker)

    def _new_run(self, request: AskRequest, call: Call) -> Run:
        seconds = (
            self._settings.timeout_seconds if call.seconds is None else min(call.seconds, LONGEST_SECONDS)
        )
        if seconds <= 0:
            raise OutOfTime("The deadline had passed when the request arrived.")
        return Run(request, call.identity, seconds, self._settings, self._tracer, call.span)

    async def _detach(self, run: Run) -> Answer:
        accepted: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

        call_span = run.span

        def accept(answer: Answer) -> None:
            if answer is run.answer:
                call_span.set_attribute(tracing.RUN_ID, run.id)
                # The call's span ends with the reply, and the run goes on.
                run.span = run.start_span("detached", call_span, run.route_reason)
            if not accepted.done():
                accepted.set_result(copy_of(answer))

        async def serve() -> None:
            try:
                await self._serve(run, None, accept)
            except Exception as error:
                if not accepted.done():
                    accepted.set_exception(error)
                elif not isinstance(error, Refusal):
                    log.exception("A detached run failed inside the router.")
            finally:
                if run.span is not call_span:
                    run.span.end()

        self._runner.spawn(serve())
        return await accepted

    async def _serve(
        self, run: Run, deliver: Deliver | None, accept: Callable[[Answer], None] | None = None
    ) -> Answer:
        await self._admission.pacing.turn(run.caller.name, self._admission.total.taken, run.time_left())
        async with self._admission.quota(run.caller), self._admission.total:
            await check_request(run.request)
            await self._memory.recall(run)
            await route(run, self._registry.snapshot, self._picker)
            await self._admission.pacing.end_turn()
            run.span.set_attribute(tracing.ROUTE_REASON, run.route_reason)
            if run.answer.tier == pb.TIER_LOW:
                return await self._run(run, deliver, accept)
            async with self._admission.supervised:
                return await self._run(run, deliver, accept)

    async def _run(
        self, run: Run, deliver: Deliver | None, accept: Callable[[Answer], None] | None
    ) -> Answer:
        earlier = await self._open_journal(run) if run.request.request_id or run.request.detach else None
        answer = earlier or run.answer
        if accept:
            accept(answer)
        outbox = run.outbox = Outbox(deliver) if deliver else None
        try:
            if outbox:
                outbox.put(Event(decision=_heading(answer)))
            if not earlier:
                await self._runner.execute(run)
                answer = run.journal.answer_to_give() if run.journal else answer
            if outbox:
                # A reader that has stopped keeps its slot, which bounds what is buffered, until the deadline.
                last = Event()
                last.answer.CopyFrom(answer)
                outbox.put(last)
                async with asyncio.timeout(run.time_left() + 1):
                    await outbox.flush()
        except TimeoutError:
            raise OutOfTime("The stream was not read before the deadline.") from None
        finally:
            if outbox:
                outbox.close()
        return answer

    async def _open_journal(self, run: Run) -> Answer | None:
        """For a repeated request id, the first run's answer."""
        request, digest = run.request, None
        if request.request_id:
            digest = await off_loop_if_large(len(request.data), partial(request_digest, request))
        run.journal = Journal(run, self._database, digest=digest)
        try:
            await run.journal.save()
        except Repeated as repeat:
            return await self._await_first(run, repeat.run_id, digest)
        except (StoreDown, asyncio.CancelledError):
            self._runner.spawn(self._runner.withdraw(run))
            raise
        return None

    async def _await_first(self, run: Run, first_id: str, digest: str | None) -> Answer | None:
        pause = 0.02
        while first := await self._database.read(stored.load, first_id):
            if first.request_digest not in (None, digest):
                raise Conflict(
                    "request_id has been used for a request with other text, data, expert, plan, conversation or user."
                )
            if first.answer.status != pb.STATUS_RUNNING or run.request.detach or run.time_left() < pause:
                run.span.set_attributes({tracing.ROUTE_REASON: "repeated_request", tracing.RUN_ID: first_id})
                return first.answer
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.25)
        return await self._open_journal(run)  # The first was refused after all, so the id is free.


def _heading(answer: Answer) -> Answer:
    fields = (
        "run_id",
        "trace_id",
        "trace_url",
        "tier",
        "route_reason",
        "route_detail",
        "confidence",
        "caller",
    )
    return Answer(status=pb.STATUS_RUNNING, **{field: getattr(answer, field) for field in fields})
