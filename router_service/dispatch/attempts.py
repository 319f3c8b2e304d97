"""One try of a step on an instance: its record, its cost, its span, and what it says of the expert's health."""

import asyncio
import math
import time
from functools import partial

import grpc
from opentelemetry.trace import Span, SpanKind, StatusCode

from expert_sdk import tracing, wire
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from expert_sdk.v1.run_pb2 import Attempt, Event, Retry, Step
from router_service.dispatch import acceptance, transport
from router_service.dispatch.instances import Instance, Instances, Link
from router_service.dispatch.picker import Pick, Picker
from router_service.dispatch.queues import Queues
from router_service.dispatch.transport import Reply
from router_service.dispatch.versions import Versions
from router_service.errors import StoreDown
from router_service.model.advisor import Advisor
from router_service.registry.snapshot import Expert
from router_service.runs.run import Run
from router_service.runs.steps import NEVER_STARTED, Outcome, outline

_METHOD = "expertrouter.v1.ExpertService/Execute"
_BLAMELESS = frozenset({Outcome.BUSY, Outcome.DECLINED, Outcome.REFUSED_INPUT, Outcome.CANCELLED})
# A call that was given less than this, or less than a few times the expert's usual time, proves nothing.
_FAIR_SECONDS = 0.5
_FAIR_LATENCIES = 3
_UNREACHABLE_REST_SECONDS = 1.0
_MAX_COST = 1e12


class Attempts:
    def __init__(
        self,
        picker: Picker,
        versions: Versions,
        instances: Instances,
        queues: Queues,
        advisor: Advisor | None,
    ) -> None:
        self._picker = picker
        self._versions = versions
        self._instances = instances
        self._queues = queues
        self._advisor = advisor

    async def make(
        self,
        run: Run,
        step: Step,
        pick: Pick,
        task: ExecuteRequest,
        parent: Span,
        patience: float | None,
        quiet: bool,
    ) -> Reply:
        """Takes the instance and the cost before its first wait. A `quiet` attempt streams no text."""
        expert, instance = pick.expert, pick.instance
        assert instance
        began, track = time.monotonic(), self._picker.tracks[expert.key]
        track.last_tried = began
        track.breaker.begin_call(began)
        instance.breaker.begin_call(began)
        attempt = self._begin(run, step, pick, instance)
        task.attempt, task.route_reason = len(step.attempts), step.route_reason
        reply = Reply(Outcome.CANCELLED, "was stopped.", code=grpc.StatusCode.CANCELLED)
        with self._instances.occupied(instance, expert.card.name) as link:
            span = _start_span(run, parent, pick, link, task.attempt)
            try:
                if run.journal:
                    stopped, reply = reply, Reply(Outcome.UNREACHABLE, "was not called.", code=reply.code)
                    await _write_ahead(run, expert)
                    reply = stopped
                streams = run.outbox and not quiet and not acceptance.is_checked_first(expert)
                on_text = partial(run.outbox.put_text, step.id) if run.outbox and streams else None
                metadata = [(wire.SECRET_KEY, instance.lease.secret), *tracing.inject(span)]
                sent = time.monotonic()
                reply = await transport.execute(link, task, metadata, run.time_left, patience, on_text)
                seconds = time.monotonic() - sent
                if reply.outcome is Outcome.OK:
                    await acceptance.check(run, step.task, expert, reply, self._advisor, span)
                self._learn(expert, instance, reply, seconds, run.deadline - sent)
                return reply
            finally:
                self._end(run, attempt, expert, reply, time.monotonic() - began)
                _end_span(span, reply)
                self._queues.wake_one(expert)

    def _begin(self, run: Run, step: Step, pick: Pick, instance: Instance) -> Attempt:
        card = pick.expert.card
        step.expert, step.version = card.name, card.version
        if run.outbox and step.attempts and step.attempts[-1].problem:
            run.outbox.put(
                Event(retry=Retry(step=step.id, expert=card.name, problem=step.attempts[-1].problem))
            )
        elif run.outbox:
            run.outbox.put(Event(step_start=outline(step)))
        attempt = step.attempts.add(
            expert=card.name,
            version=card.version,
            instance=instance.lease.id,
            route_reason=pick.reason,
            idempotent=pick.expert.idempotent,
            cost=self._picker.estimate(pick.expert),
        )
        attempt.start_time.FromNanoseconds(time.time_ns())
        run.charge(attempt.cost)
        return attempt

    def _end(self, run: Run, attempt: Attempt, expert: Expert, reply: Reply, seconds: float) -> None:
        cost = self._cost(expert, reply)
        run.charge(cost - attempt.cost)
        attempt.outcome, attempt.cost = reply.outcome, cost
        attempt.duration.FromNanoseconds(int(seconds * 1e9))
        if reply.problem:
            attempt.problem = f"{expert.card.name} {reply.problem}"

    def _cost(self, expert: Expert, reply: Reply) -> float:
        if reply.outcome in NEVER_STARTED:
            return 0.0
        result = reply.result
        if result.HasField("cost") and math.isfinite(result.cost) and result.cost >= 0:
            return min(result.cost, _MAX_COST)
        return self._picker.price(expert)

    def _learn(
        self, expert: Expert, instance: Instance, reply: Reply, seconds: float, allowed: float
    ) -> None:
        """Callers' own mistakes, cancellations and tiny deadlines never count against anybody."""
        outcome, now = reply.outcome, time.monotonic()
        if outcome in _BLAMELESS:
            return
        if outcome is Outcome.TIMEOUT and allowed < max(
            _FAIR_SECONDS, _FAIR_LATENCIES * self._picker.seconds(expert)
        ):
            return
        if outcome is Outcome.UNREACHABLE:
            # That is the instance's fault. The expert's other instances may be well.
            if allowed >= _FAIR_SECONDS:
                instance.breaker.trip(now, _UNREACHABLE_REST_SECONDS)
            return
        ok, cost = outcome is Outcome.OK, self._cost(expert, reply)
        instance.breaker.record(ok or outcome is Outcome.INVALID_ANSWER, now)
        timed = ok or outcome is Outcome.TIMEOUT
        self._picker.tracks[expert.key].record(ok, seconds if timed else None, cost, now)
        self._versions.record(expert, ok, cost)


async def _write_ahead(run: Run, expert: Expert) -> None:
    assert run.journal
    if expert.idempotent:
        run.journal.save_soon()
        return None
    while True:
        try:
            return await run.journal.save()
        except StoreDown:
            # A caller who waits is told at once. With none, the outage is sat out rather than the work lost.
            if not (run.resumed or run.request.detach) or run.time_left() < 1:
                raise
        await asyncio.sleep(0.5)


def _start_span(run: Run, parent: Span, pick: Pick, link: Link, number: int) -> Span:
    card = pick.expert.card
    attributes: dict[str, str | int] = {
        tracing.GEN_AI_OPERATION: "invoke_agent",
        tracing.GEN_AI_PROVIDER: tracing.PROVIDER_NAME,
        tracing.GEN_AI_AGENT_NAME: card.name,
        tracing.GEN_AI_AGENT_VERSION: card.version,
        tracing.RPC_SYSTEM: "grpc",
        tracing.RPC_METHOD: _METHOD,
        tracing.SERVER_ADDRESS: link.host,
        tracing.SERVER_PORT: link.port,
        "attempt": number,
    }
    return run.start_span(f"invoke_agent {card.name}", parent, pick.reason, attributes, SpanKind.CLIENT)


def _end_span(span: Span, reply: Reply) -> None:
    span.set_attribute(tracing.RPC_STATUS_CODE, reply.code.name)
    if reply.outcome is not Outcome.OK:
        span.set_attribute(tracing.ERROR_TYPE, reply.outcome.value)
        span.set_status(StatusCode.ERROR, reply.problem)
    span.end()
