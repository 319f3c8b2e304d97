"""Gets one good answer for a step, or the reason that there is none. This is the only retry layer."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, replace

from opentelemetry.trace import Span

from expert_sdk import wire
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from expert_sdk.v1.run_pb2 import Step
from router_service.checks.schemas import Mismatch
from router_service.dispatch.attempts import Attempts
from router_service.dispatch.picker import Pick, Picker, Search
from router_service.dispatch.queues import Queues
from router_service.dispatch.retry import MAX_ATTEMPTS, MAX_RETRIES, RetryBudget, may_repeat
from router_service.dispatch.task import as_approved, off_loop_if_large, task_for
from router_service.dispatch.transport import Reply
from router_service.errors import StoreDown
from router_service.registry.snapshot import Expert
from router_service.runs.approvals import approved_calls, digest_of
from router_service.runs.run import TARGET_SECONDS, Run
from router_service.runs.steps import NEVER_STARTED, Outcome, Problem

_PATIENT_LATENCIES = 4


@dataclass(frozen=True, slots=True)
class Answered:
    expert: Expert
    reply: Reply


@dataclass(frozen=True, slots=True)
class Held:
    """A person must approve this input for this expert first."""

    expert: Expert
    input: str


@dataclass(frozen=True, slots=True)
class Unanswered:
    problem: Problem
    sentence: str
    question: str = ""  # what the caller could put right; may quote text


OUT_OF_TIME = Unanswered(Problem.OUT_OF_TIME, "The deadline left no time for it.")


class Dispatcher:
    def __init__(self, picker: Picker, attempts: Attempts, queues: Queues) -> None:
        self.picker = picker
        self._attempts = attempts
        self._queues = queues
        self._budgets: defaultdict[str, RetryBudget] = defaultdict(RetryBudget)

    async def obtain(self, run: Run, step: Step, span: Span, search: Search) -> Answered | Held | Unanswered:
        try:
            outcome = await self._obtain(run, step, span, search)
        except StoreDown:
            return Unanswered(Problem.STORE_DOWN, "The store is down, and it may not start without a record.")
        if search.failed or isinstance(outcome, Answered):
            self._budgets[step.capability].earn(isinstance(outcome, Answered))
        return outcome

    async def _obtain(self, run: Run, step: Step, span: Span, search: Search) -> Answered | Held | Unanswered:
        task = task_for(run, step)
        if step.after and task.ByteSize() > wire.MAX_TASK_BYTES - 64 * 1024:
            return Unanswered(
                Problem.TOO_LARGE, f"Its findings are over a task's limit of {wire.MAX_TASK_BYTES >> 20} MiB."
            )
        budget = self._budgets[step.capability]
        setback: Unanswered | None = None
        inputs: dict[Expert, str] = {}
        attempts = 0
        while attempts < MAX_ATTEMPTS:
            pick = await self._next(run, step, search)
            if not isinstance(pick, Pick):
                return _worse(setback, pick) or _unavailable(self.picker, run, step)
            expert = pick.expert
            if (schema := expert.listing.input_schema) and expert not in inputs:
                data = run.request.data or "{}"
                try:
                    inputs[expert] = await off_loop_if_large(len(data), lambda: schema.conform(data))  # noqa: B023
                except Mismatch as mismatch:
                    search.passed_over.add(expert.key)
                    setback = _worse(setback, _bad_data(expert, mismatch))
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
            setback = _worse(setback, _setback(expert, reply, run))
            assert setback
            if not may_repeat(reply.outcome, expert.idempotent):
                return _setback(expert, reply, run)
            if reply.outcome not in NEVER_STARTED:
                # Work that the router itself broke off was promised its retry.
                if search.retries == MAX_RETRIES or not (budget.available or patience):
                    return setback
                budget.spend()
                task.correction = reply.correction
            _rule_out(search, pick, reply.outcome)
        assert setback
        return setback

    async def _next(self, run: Run, step: Step, search: Search) -> Pick | Unanswered | None:
        """A pick with room, which must be used before the next wait. None when no expert is left."""
        began, waited = time.monotonic(), False
        while run.time_left() > 0:
            experts = self.picker.usable(run, step, search)
            if not experts:
                # Nobody waits on a resumed run, and after a restart its expert may be a moment behind.
                if (
                    run.resumed
                    and not search.dead_ends
                    and not search.passed_over
                    and time.monotonic() - began < run.settings.lease_seconds
                ):
                    await asyncio.sleep(0.1)
                    continue
                return None
            if run.max_cost is not None:
                experts = [expert for expert in experts if run.can_afford(self.picker.estimate(expert))]
                if not experts:
                    return Unanswered(
                        Problem.COST_CAP, f"It would have passed the cost cap of {run.max_cost:g}."
                    )
            pick = self.picker.pick(run, step, experts, search)
            if pick.instance:
                if search.rivals is not None:
                    search.rivals.add(pick.expert.card.name)
                    search.own.add(pick.expert.card.name)
                return pick
            seconds = min(run.time_left(), began + TARGET_SECONDS[run.answer.tier] - time.monotonic())
            if not await self._queues.wait(pick.expert, seconds, again=waited):
                return Unanswered(
                    Problem.BUSY, f"{pick.expert.card.name} is at its max_concurrency, with a queue."
                )
            waited = True
        return OUT_OF_TIME

    def _patience(self, run: Run, step: Step, pick: Pick, search: Search) -> float | None:
        """A silent expert is left only if that is safe and another could take over: a target is no kill switch."""
        expert = pick.expert
        if not expert.idempotent or search.retries == MAX_RETRIES:
            return None
        if len(expert.leases) == 1 and sum(1 for _ in self.picker.known(run, step)) == 1:
            return None
        after = replace(search, passed_over=set(search.passed_over), dead_ends=set(search.dead_ends))
        _rule_out(after, pick, Outcome.TIMEOUT)
        held = self.picker.estimate(expert)
        others = [
            other
            for other in self.picker.usable(run, step, after)
            if run.can_afford(held + self.picker.estimate(other))
        ]
        usual, latest = self.picker.seconds(expert), run.time_left() / 2
        if not others or usual > latest:
            return None
        return min(max(TARGET_SECONDS[run.answer.tier], _PATIENT_LATENCIES * usual), latest)


def _rule_out(search: Search, pick: Pick, outcome: Outcome) -> None:
    assert pick.instance
    if outcome in (Outcome.UNREACHABLE, Outcome.BUSY, Outcome.TIMEOUT):
        search.dead_ends.add((pick.instance.lease.id, pick.expert.key))
    if outcome not in NEVER_STARTED:
        search.failed, search.failed_on = pick.expert, pick.instance
        search.retries += 1
    if outcome is Outcome.DECLINED or (outcome not in NEVER_STARTED and search.retries == MAX_RETRIES):
        search.passed_over.add(pick.expert.key)


def _held(step: Step, expert: Expert, task: ExecuteRequest) -> Held | None:
    input = as_approved(task)
    digest = digest_of(input)
    return None if any(call.input_digest == digest for call in approved_calls(step)) else Held(expert, input)


def _setback(expert: Expert, reply: Reply, run: Run) -> Unanswered:
    sentence = f"{expert.card.name} {reply.problem}"
    match reply.outcome:
        case Outcome.UNREACHABLE:
            return Unanswered(Problem.UNAVAILABLE, f"{expert.card.capability} is unavailable: {sentence}")
        case Outcome.BUSY:
            return Unanswered(Problem.BUSY, sentence)
        case Outcome.DECLINED:
            return Unanswered(Problem.DECLINED, sentence)
        case Outcome.REFUSED_INPUT:
            return Unanswered(Problem.BAD_INPUT, sentence, reply.correction)
        case Outcome.TIMEOUT if run.time_left() < 0.01:
            return Unanswered(Problem.OUT_OF_TIME, sentence)
    return Unanswered(Problem.FAILED, sentence)


def _bad_data(expert: Expert, mismatch: Mismatch) -> Unanswered:
    sentence = f"The request's data does not match the input_schema of {expert.card.name}."
    return Unanswered(Problem.BAD_INPUT, sentence, mismatch.correction)


def _unavailable(picker: Picker, run: Run, step: Step) -> Unanswered:
    known = [expert for versions in picker.known(run, step) for expert in versions]
    if not known and not run.caller.may_use(step.capability):
        return Unanswered(Problem.NOT_ALLOWED, f"{run.caller.name} may not use {step.capability}.")
    cause = (
        "an operator has switched it off"
        if any(expert.leases for expert in known)
        else "no instance is running"
    )
    return Unanswered(Problem.UNAVAILABLE, f"{step.named_expert or step.capability} is unavailable: {cause}.")


# Of several setbacks the answer names the most telling. A decline counts only if everybody declined.
_GRAVITY = [
    Problem.DECLINED,
    Problem.UNAVAILABLE,
    Problem.BUSY,
    Problem.BAD_INPUT,
    Problem.FAILED,
    Problem.OUT_OF_TIME,
    Problem.COST_CAP,
]


def _worse(earlier: Unanswered | None, later: Unanswered | None) -> Unanswered | None:
    if not (earlier and later):
        return earlier or later
    if earlier.problem is Problem.FAILED and later.problem in (Problem.OUT_OF_TIME, Problem.COST_CAP):
        return Unanswered(later.problem, f"{earlier.sentence} {later.sentence}")
    return max(later, earlier, key=lambda setback: _GRAVITY.index(setback.problem))
