"""A run in progress. Its Answer is its whole state, so what is stored, shown and resumed is one thing."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, Tracer

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import Turn
from expert_sdk.v1.router_pb2 import AskRequest
from expert_sdk.v1.run_pb2 import Answer, Event, Step
from router_service.access.identity import Identity
from router_service.routing.decision import Decision
from router_service.runs.outbox import Outbox
from router_service.runs.steps import Problem, outline
from router_service.settings import Settings

if TYPE_CHECKING:
    from router_service.runs.journal import Journal

TARGET_SECONDS = {pb.TIER_LOW: 2.0, pb.TIER_MEDIUM: 5.0, pb.TIER_HIGH: 15.0}
_ROUNDING = 1e-9
_NO_CONTEXT = Context()


class Run:
    def __init__(
        self,
        request: AskRequest,
        caller: Identity,
        seconds: float,
        settings: Settings,
        tracer: Tracer,
        span: Span,
        stored: Answer | None = None,
    ) -> None:
        self.request = request
        self.caller = caller
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds - _time_to_answer(seconds)
        self.settings = settings
        self.span = span
        self.trace_id = tracing.trace_id_of(span)
        self.resumed = stored is not None
        self.answer = _new_answer(caller.name, self.trace_id, settings) if stored is None else stored
        self.id = self.answer.run_id
        self.steps: list[Step] = list(self.answer.steps)
        self.history: Sequence[Turn] = ()
        self.preferences: Mapping[str, str] = {}
        self.decision: Decision | None = None
        self.outbox: Outbox | None = None
        self.journal: Journal | None = None
        self.scope: asyncio.Timeout | None = None
        self.stopped_for: Problem | None = None
        self.budget = request.budget or settings.budget
        self.max_cost = request.max_cost if request.HasField("max_cost") else settings.max_cost
        self.route_reason = self.answer.route_reason
        self._tracer = tracer

    @property
    def is_unattended(self) -> bool:
        """No caller waits for it."""
        return self.resumed or self.request.detach

    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    def stop(self, problem: Problem) -> None:
        """Interrupts the work. The run still gives its caller an answer."""
        self.stopped_for = self.stopped_for or problem
        if self.scope and not self.scope.expired():
            self.scope.reschedule(0)

    def routed(self, code: str, sentence: str) -> None:
        self.route_reason = self.answer.route_reason = code
        self.answer.route_detail = sentence

    def reach_tier(self, tier: pb.Tier.ValueType) -> bool:
        """Moves up if need be, unless the caller named the tier. Says whether the run is there now."""
        if not self.request.tier:
            self.answer.tier = max(self.answer.tier, tier)
        return self.answer.tier >= tier

    def add_step(self, **fields: Any) -> Step:
        taken = {step.id for step in self.steps}
        number = len(taken) + 1
        while str(number) in taken:
            number += 1
        step = self.answer.steps.add(**{"id": str(number), "status": pb.STEP_STATUS_PENDING, **fields})
        self.steps.append(step)
        return step

    def add_routed_step(self, **fields: Any) -> Step:
        """A step that is there for the run's own reason."""
        return self.add_step(route_reason=self.route_reason, route_detail=self.answer.route_detail, **fields)

    def keep_only(self, step: Step) -> None:
        position = next(position for position, other in enumerate(self.steps) if other is step)
        del self.answer.steps[position + 1 :], self.answer.steps[:position]
        self.steps[:] = self.answer.steps

    def adopt(self, step: Step) -> None:
        self.add_step().MergeFrom(step)

    def clear_plan(self) -> None:
        self.steps.clear()
        del self.answer.steps[:], self.answer.undone[:]

    def leave_undone(self, task: str, why: str) -> None:
        self.answer.undone.append(describe_undone(task, why))

    def can_afford(self, price: float) -> bool:
        return self.max_cost is None or self.answer.cost + price <= self.max_cost + _ROUNDING

    def charge(self, cost: float) -> None:
        """A call is charged before it is made and corrected after, so parallel steps cannot pass the cap together."""
        self.answer.cost = max(0.0, round(self.answer.cost + cost, 12))

    def budget_left(self) -> int:
        """Steps that are planned count as spent, so nothing that comes later can crowd them out."""
        return self.budget - self.answer.model_calls - len(self.steps)

    def over_budget(self) -> str:
        return f"The budget of {self.budget} steps and model calls was used up."

    def take_model_call(self) -> bool:
        if self.budget_left() < 1 or not self.can_afford(self.settings.model_price):
            return False
        self.answer.model_calls += 1
        self.charge(self.settings.model_price)
        return True

    def start_span(
        self,
        name: str,
        parent: Span,
        reason: str,
        attributes: Mapping[str, str | int] | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        every = {tracing.TRACE_ID: self.trace_id, tracing.ROUTE_REASON: reason, **(attributes or {})}
        return self._tracer.start_span(name, trace.set_span_in_context(parent, _NO_CONTEXT), kind, every)

    def announce_plan(self) -> None:
        if self.outbox:
            self.outbox.put(Event(plan=pb.Plan(steps=map(outline, self.steps))))

    def announce_end(self, step: Step) -> None:
        if self.outbox:
            self.outbox.put(Event(step_end=outline(step)))


def stamp_duration(answer: Answer) -> None:
    answer.duration.FromNanoseconds(max(0, time.time_ns() - answer.start_time.ToNanoseconds()))


def describe_undone(task: str, why: str) -> str:
    words = " ".join(task[:400].split())
    return f'"{words[:200]}{"…" if len(words) > 200 else ""}": {why}'


def _time_to_answer(seconds: float) -> float:
    return min(0.5, max(0.02, seconds / 10))


def _new_answer(caller: str, trace_id: str, settings: Settings) -> Answer:
    now = time.time_ns()
    # Time comes first, so that new runs sit together in the store's index.
    run_id = f"{now // 1_000_000:011x}{os.urandom(8).hex()}"
    answer = Answer(run_id=run_id, trace_id=trace_id, caller=caller, status=pb.STATUS_RUNNING)
    answer.start_time.FromNanoseconds(now)
    if settings.jaeger_url:
        answer.trace_url = f"{str(settings.jaeger_url).rstrip('/')}/trace/{trace_id}"
    return answer
