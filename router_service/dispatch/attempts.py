"""One try of a step on an instance: its record, its cost, its span, and what it says of the expert's health."""

import asyncio
import logging
import math
import time
from functools import partial

import grpc
from opentelemetry.trace import Span, SpanKind, StatusCode

from expert_sdk import tracing, wire
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from expert_sdk.v1.run_pb2 import Attempt, Event, Retry, Step
from router_service.dispatch import acceptance, breakers, transport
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

log = logging.getLogger(__name__)

_METHOD = "expertrouter.v1.ExpertService/Execute"
_MAX_COST = 1e12
_NOT_CALLED = Reply(Outcome.UNREACHABLE, "was not called.", code=grpc.StatusCode.CANCELLED)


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
        track.last_tried, allowed = began, run.deadline - began
        for gate in (track.breaker, instance.reachability, instance.breakers[expert.key]):
            gate.begin_call(began)
        attempt = self._begin(run, step, pick, instance)
        task.attempt, task.route_reason = len(step.attempts), step.route_reason
        streams = not quiet and not acceptance.is_checked_first(expert)
        on_text = partial(run.outbox.put_text, step.id) if run.outbox and streams else None
        reply, sent = _NOT_CALLED, None
        with self._instances.occupied(instance, expert.card.name) as link:
            span = _start_span(run, parent, pick, link, task.attempt)
            try:
                if run.journal:
                    await _write_ahead(run, expert)
                    allowed = run.time_left()
                if unreachable := await transport.connect(link, run.time_left):
                    reply = unreachable
                    self._learn(expert, instance, reply, 0, allowed)
                    return reply
                metadata = [(wire.SECRET_KEY, instance.lease.secret), *tracing.inject(span)]
                sent = time.monotonic()
                reply = await transport.execute(link, task, metadata, run.deadline - sent, patience, on_text)
                seconds = time.monotonic() - sent
                if reply.outcome is Outcome.OK:
                    await acceptance.check(run, step.task, expert, reply, self._advisor, span)
                self._learn(expert, instance, reply, seconds, run.deadline - sent)
                return reply
            finally:
                if sent and reply is _NOT_CALLED:
                    reply = transport.broken_off(out_of_time=run.time_left() <= 0)
                    self._learn(expert, instance, reply, time.monotonic() - sent, run.deadline - sent)
                self._end(run, attempt, expert, reply, time.monotonic() - began)
                _end_span(span, reply)
                self._queues.wake_one(expert)

    def _begin(self, run: Run, step: Step, pick: Pick, instance: Instance) -> Attempt:
        card = pick.expert.card
        step.expert, step.version = card.name, card.version
        problem = step.attempts[-1].problem if step.attempts else ""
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
        if run.outbox and problem:
            run.outbox.put(Event(retry=Retry(step=step.id, expert=card.name, problem=problem)))
        elif run.outbox:
            run.outbox.put(Event(step_start=outline(step)))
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
        outcome, now, key = reply.outcome, time.monotonic(), expert.key
        track = self._picker.tracks[key]
        was_ejected, was_tripped = instance.is_ejected(key), track.breaker.tripped
        # That is the instance's fault alone. The expert's other instances may be well.
        unreachable = outcome is Outcome.UNREACHABLE
        if not unreachable or allowed >= breakers.FAIR_SECONDS:
            instance.reachability.record(not unreachable, now)
        usual = instance.usual_seconds.get(key, expert.card.latency_ms / 1_000)
        if not unreachable and breakers.counts(outcome, seconds, allowed, usual):
            ok, cost = outcome is Outcome.OK, self._cost(expert, reply)
            if ok:
                instance.note_success(key, seconds)
            instance.breakers[key].record(ok or outcome is Outcome.INVALID_ANSWER, now)
            track.record(ok, seconds if ok or outcome is Outcome.TIMEOUT else None, cost, now)
            self._versions.record(expert, ok, cost)
        if instance.is_ejected(key) != was_ejected:
            _log_change(
                "An instance is back." if was_ejected else "An instance was ejected.", expert, instance, reply
            )
        if track.breaker.tripped != was_tripped:
            _log_change(
                "An expert is back." if was_tripped else "An expert was taken out.", expert, instance, reply
            )


def _log_change(message: str, expert: Expert, instance: Instance, reply: Reply) -> None:
    lease = instance.lease
    fields = {
        "expert": expert.card.name,
        "version": expert.card.version,
        "instance": lease.id,
        "address": lease.address,
        "tls": lease.tls,
        "outcome": reply.outcome.value,
    }
    log.warning(message, extra={"fields": fields})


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
            if not run.is_unattended or run.time_left() < 1:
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
