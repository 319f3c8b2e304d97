"""Gets one good answer for a step, or the reason that there is none. This is the only retry layer."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from opentelemetry.trace import Span

from expert_sdk import wire
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from expert_sdk.v1.run_pb2 import Step
from router_service.checks.mismatch import Mismatch
from router_service.dispatch import setbacks
from router_service.dispatch.attempts import Attempts
from router_service.dispatch.picker import Pick, Picker, Search
from router_service.dispatch.queues import Queues
from router_service.dispatch.retry import MAX_ATTEMPTS, MAX_RETRIES, RetryBudget, may_repeat, patience_for
from router_service.dispatch.setbacks import Unanswered, worse
from router_service.dispatch.task import as_approved, chars_to_cut, off_loop_if_large, task_for
from router_service.dispatch.transport import Reply
from router_service.dispatch.versions import Versions
from router_service.errors import StoreDown
from router_service.registry.snapshot import Expert
from router_service.runs.approvals import approved_calls, digest_of
from router_service.runs.run import TARGET_SECONDS, Run
from router_service.runs.steps import NEVER_STARTED, Outcome

# Room for what an attempt adds to a task: the expert's name, a correction, a schema's defaults.
_TASK_HEADROOM_BYTES = 64 * 1024
# Doubled for each attempt so far, which makes MAX_ATTEMPTS last out the longest target.
_PAUSE_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class Answered:
    expert: Expert
    reply: Reply


@dataclass(frozen=True, slots=True)
class Held:
    """A person must approve this input for this expert first."""

    expert: Expert
    input: str


Obtained = Answered | Held | Unanswered


class Dispatcher:
    def __init__(self, picker: Picker, versions: Versions, attempts: Attempts, queues: Queues) -> None:
        self.picker = picker
        self._versions = versions
        self._attempts = attempts
        self._queues = queues

    async def obtain(self, run: Run, step: Step, span: Span, search: Search) -> Obtained:
        task = await off_loop_if_large(chars_to_cut(run, step), partial(task_for, run, step))
        if step.after and task.ByteSize() > wire.MAX_TASK_BYTES - _TASK_HEADROOM_BYTES:
            return setbacks.TOO_LARGE
        budget = self.picker.retry_budgets[step.capability]
        try:
            outcome = await self._try_in_turn(run, step, task, span, search, budget)
        except StoreDown:
            return setbacks.STORE_DOWN
        if search.failed or isinstance(outcome, Answered):
            budget.earn(succeeded=isinstance(outcome, Answered))
        return outcome

    async def _try_in_turn(
        self, run: Run, step: Step, task: ExecuteRequest, span: Span, search: Search, budget: RetryBudget
    ) -> Obtained:
        setback: Unanswered | None = None
        left_waiting: Pick | None = None
        inputs: dict[Expert, str] = {}
        attempts, began = 0, time.monotonic()
        while attempts < MAX_ATTEMPTS:
            pick = await self._next(run, step, search, began)
            if not isinstance(pick, Pick):
                if search.full and await self._pause(run, search.full[0].expert, attempts, began):
                    search.readmit_full()
                    continue
                if not left_waiting:
                    setback = worse(setback, pick) if pick else setback
                    break
                # It was left for others that came to nothing, and it may only be slow.
                search.readmit(left_waiting)
                left_waiting = None
                continue
            expert = pick.expert
            if (schema := expert.listing.input_schema) and expert not in inputs:
                data = run.request.data or "{}"
                try:
                    inputs[expert] = await off_loop_if_large(len(data), partial(schema.conform, data))
                except Mismatch as mismatch:
                    search.passed_over.add(expert.key)
                    self._note_refusal(run, expert)
                    setback = worse(setback, setbacks.bad_data(expert, mismatch))
                continue  # Pick again, as the instance may have filled meanwhile.
            task.expert, task.version = expert.key
            task.data = inputs.get(expert, run.request.data)
            if expert.requires_approval and (held := _held(step, expert, task)):
                return held
            attempts += 1
            patience = self._patience(run, step, pick, search) if budget.available else None
            reply = await self._attempts.make(
                run, step, pick, task, span, patience, quiet=search.rivals is not None
            )
            if reply.outcome is Outcome.OK:
                return Answered(expert, reply)
            search.rule_out(pick, reply.outcome)
            if reply.outcome is not Outcome.BUSY:
                began = time.monotonic()
            if reply.outcome in (Outcome.REFUSED_INPUT, Outcome.DECLINED):
                self._note_refusal(run, expert)
            if not may_repeat(reply.outcome, expert.idempotent):
                return setbacks.of_reply(run, expert, reply)
            setback = worse(setback, setbacks.of_reply(run, expert, reply))
            if reply.outcome not in NEVER_STARTED:
                # Work that the router itself broke off was promised its retry.
                broken_off = patience is not None and reply.outcome is Outcome.TIMEOUT
                if search.failures > MAX_RETRIES or not (budget.available or broken_off):
                    break
                budget.spend()
                task.correction = reply.correction
                left_waiting = pick if broken_off else left_waiting
        return setback or setbacks.nobody_left(run, step, self.picker)

    async def _next(self, run: Run, step: Step, search: Search, began: float) -> Pick | Unanswered | None:
        """A pick with room, which must be used before the next wait. None when no expert is left."""
        waited = False
        while run.time_left() > 0:
            experts = self.picker.usable(run, step, search)
            if not experts:
                # Nobody waits on a resumed run, and after a restart its expert may be a moment behind.
                if run.resumed and search.is_fresh and time.monotonic() - began < run.settings.lease_seconds:
                    await asyncio.sleep(0.1)
                    continue
                return None
            affordable = experts if run.max_cost is None else self.picker.affordable(run, experts)
            if not affordable:
                return setbacks.over_cap(run, experts, self.picker)
            pick = self.picker.pick(run, step, affordable, search)
            if pick.instance:
                search.claim(pick.expert)
                return pick
            seconds = min(run.time_left(), began + TARGET_SECONDS[run.answer.tier] - time.monotonic())
            if not await self._queues.wait(pick.expert, seconds, again=waited):
                return setbacks.no_room(pick.expert)
            waited = True
        return setbacks.OUT_OF_TIME

    async def _pause(self, run: Run, expert: Expert, attempts: int, began: float) -> bool:
        """Waits to try a full expert again, within the same time as a wait in its queue. False if it may not."""
        seconds = min(
            _PAUSE_SECONDS * 2**attempts, began + TARGET_SECONDS[run.answer.tier] - time.monotonic()
        )
        return 0 < seconds < run.time_left() and await self._queues.pause(expert, seconds)

    def _note_refusal(self, run: Run, expert: Expert) -> None:
        """At the cost of a usual call, or the version that refuses less would look dearer."""
        cost = self.picker.tracks[expert.key].recent_cost or self.picker.price(expert)
        self._versions.record_refusal(expert, run, cost)

    def _patience(self, run: Run, step: Step, pick: Pick, search: Search) -> float | None:
        """A silent expert is left only if that is safe and another could take over: a target is no kill switch."""
        expert = pick.expert
        if not expert.idempotent or search.failures == MAX_RETRIES:
            return None
        if len(expert.leases) == 1 and len(self.picker.names(step)) == 1:
            return None
        others = self.picker.usable(run, step, search.after(pick, Outcome.TIMEOUT))
        if not self.picker.affordable(run, others, besides=self.picker.estimate(expert)):
            return None
        return patience_for(self.picker.seconds(expert), TARGET_SECONDS[run.answer.tier], run.time_left())


def _held(step: Step, expert: Expert, task: ExecuteRequest) -> Held | None:
    input = as_approved(task)
    digest = digest_of(input)
    return None if any(call.input_digest == digest for call in approved_calls(step)) else Held(expert, input)
