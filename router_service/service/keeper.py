"""Keeps durable runs going: renews this router's, and takes up those whose owner has gone or whose wait is over."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Tracer

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Answer, Step
from router_service.access.admission import Admission
from router_service.access.identity import Identities
from router_service.dispatch.performer import ask_to_retry
from router_service.dispatch.picker import Picker
from router_service.registry.registry import Registry
from router_service.runs import approvals, records
from router_service.runs.journal import Journal, new_fence, renewal_due
from router_service.runs.run import Run
from router_service.runs.steps import NEVER_STARTED, Outcome, Problem, give_up, reopen
from router_service.service.runner import Runner
from router_service.settings import Settings
from router_service.spans.recording import start_sequel
from router_service.store import runs as stored
from router_service.store.database import Database
from router_service.store.runs import Overdue, StoredRun
from router_service.supervisor import answering

log = logging.getLogger(__name__)

MAX_TAKEOVERS = 10
_CLAIMS_A_TICK = 50


class Keeper:
    def __init__(
        self,
        settings: Settings,
        tracer: Tracer,
        identities: Identities,
        admission: Admission,
        registry: Registry,
        picker: Picker,
        runner: Runner,
        database: Database,
    ) -> None:
        self._settings = settings
        self._tracer = tracer
        self._identities = identities
        self._admission = admission
        self._registry = registry
        self._picker = picker
        self._runner = runner
        self._database = database
        self._last_tick = time.monotonic()
        self._started = time.time()
        self._seconds_up = 0.0
        self._silences: dict[Overdue, float] = {}

    async def tick(self) -> None:
        """An owner is given up on by counting ticks, so neither an outage nor a wrong clock can oust it."""
        before, self._silences = self._silences, {}  # A tick that fails starts every count again.
        await self._renew_own()
        overdue = await self._database.read(stored.overdue, time.time())
        self._database.require_up()
        now, beat = time.monotonic(), self._settings.heartbeat_seconds
        passed, self._last_tick = min(now - self._last_tick, beat), now
        silences = {run: before.get(run, -passed) + passed for run in overdue}
        self._seconds_up += passed
        awaits_experts = (
            self._seconds_up < self._settings.lease_seconds and not self._has_heard_every_expert()
        )
        free = [
            run
            for run, silence in silences.items()
            if run.id not in self._runner.active
            and not (awaits_experts and run.status == pb.STATUS_RUNNING)
            and (not _has_owner(run) or silence >= self._settings.lease_seconds - beat)
        ]
        for run in free[:_CLAIMS_A_TICK]:
            if not self._admission.stopping:
                await self.claim(run.id, partial(_is_still_due, run.due))
        self._silences = silences

    async def claim(self, run_id: str, prepare: Callable[[StoredRun], bool]) -> Answer | None:
        """Under the row's lock, `prepare` may edit the answer, raise, or say no. After a yes the run goes on here."""
        fence, claimed = new_fence(), False

        def take(found: StoredRun) -> dict[str, Any] | None:
            nonlocal claimed
            was_running = found.answer.status == pb.STATUS_RUNNING
            if not (claimed := prepare(found)):
                return None
            found.answer.status, found.answer.text = pb.STATUS_RUNNING, ""
            return records.standing(found.answer) | {
                "answer": found.answer.SerializeToString(),
                "fence": fence,
                "due": renewal_due(self._settings),
                "notify_due": None,
                "takeovers": found.takeovers + was_running,
            }

        found = await self._database.write(stored.claim, run_id, take)
        if not found:
            return None
        as_claimed = records.copy_of(found.answer)
        if claimed:
            self._runner.spawn(self._resume(found, fence))
        return as_claimed

    def has_expert_for(self, step: Step) -> bool:
        experts = self._registry.snapshot.experts
        return any(
            expert.leases and expert.enabled
            for name in self._picker.names(step)
            for expert in experts.get(name, ())
        )

    def _has_heard_every_expert(self) -> bool:
        """Experts may have stopped along with the router. A run that was taken up before their return would fail."""
        return all(
            any(lease.seen >= self._started for expert in versions for lease in expert.leases)
            for versions in self._registry.snapshot.experts.values()
        )

    async def _renew_own(self) -> None:
        owned = {
            run.journal.fence: run
            for run in self._runner.active.values()
            if run.journal and run.journal.is_open
        }
        if not owned:
            return
        held = await self._database.write(stored.renew, list(owned), renewal_due(self._settings))
        for fence, run in owned.items():
            if held.get(fence):
                run.stop(Problem.CANCELLED)
            elif fence not in held and run.journal and run.answer.status == pb.STATUS_RUNNING:
                run.journal.mark_lost()

    async def _resume(self, found: StoredRun, fence: str) -> None:
        assert found.inputs
        inputs, answer = records.Inputs.decode(found.inputs), found.answer
        # A pause can last a day, so this is a trace of its own, with a link to the first.
        first = trace.get_current_span(tracing.extract(inputs.trace)).get_span_context()
        span = start_sequel(self._tracer, "resume", first)
        caller = self._identities.caller_named(answer.caller)
        seconds = max(inputs.seconds, self._settings.timeout_seconds)
        run = Run(inputs.request, caller, seconds, self._settings, self._tracer, span, answer)
        run.history, run.preferences = inputs.history, inputs.preferences
        run.journal = Journal(run, self._database, fence)
        span.set_attributes({tracing.TRACE_ID: run.trace_id, tracing.ROUTE_REASON: run.route_reason})
        _recover_steps(run)
        if found.cancel_wanted or found.takeovers >= MAX_TAKEOVERS:
            answering.break_off(run, Problem.CANCELLED if found.cancel_wanted else Problem.STOPPING)
        try:
            await self._runner.execute(run)
        finally:
            span.end()


def _has_owner(run: Overdue) -> bool:
    return run.status == pb.STATUS_RUNNING and run.due != stored.AT_ONCE


def _is_still_due(due: float, found: StoredRun) -> bool:
    if found.due != due:
        return False
    paused = found.answer.status == pb.STATUS_AWAITING_APPROVAL
    return not paused or found.cancel_wanted or approvals.expire(found.answer, time.time())


def _recover_steps(run: Run) -> None:
    """A step that was in flight when its router went is tried again only if that is safe. Else a person decides."""
    for step in run.steps:
        if step.status != pb.STEP_STATUS_RUNNING:
            continue
        for attempt in step.attempts:
            if not attempt.outcome:
                attempt.outcome, attempt.problem = Outcome.LOST, "Its router stopped during the call."
        last = step.attempts[-1] if step.attempts else None
        if last and not last.idempotent and last.outcome not in NEVER_STARTED:
            give_up(step, Problem.UNKNOWN_OUTCOME, "Its router stopped during the call.")
            ask_to_retry(run, step)
        else:
            reopen(step)
