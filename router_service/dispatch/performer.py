"""Takes a step from pending to its end, and writes what happened into its record."""

import time
from collections.abc import Sequence

from opentelemetry.trace import Span, StatusCode

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import Need
from expert_sdk.v1.run_pb2 import Step
from router_service.dispatch.acceptance import is_checked_first
from router_service.dispatch.cross_check import CrossChecked, cross_check
from router_service.dispatch.dispatcher import Answered, Dispatcher, Held, Obtained
from router_service.dispatch.picker import Search
from router_service.dispatch.setbacks import Unanswered
from router_service.dispatch.task import as_approved, task_for
from router_service.model.advisor import Advisor
from router_service.runs.approvals import ask_person, waits_for_person
from router_service.runs.run import Run
from router_service.runs.steps import Problem, give_up

_SUMMARY_CHARS = 2_000


class Performer:
    def __init__(self, dispatcher: Dispatcher, advisor: Advisor | None) -> None:
        self._dispatcher = dispatcher
        self._advisor = advisor

    async def perform(self, run: Run, step: Step, parent: Span) -> Sequence[Need]:
        """Returns the other work that the expert says is needed. If cancelled, it leaves the step running."""
        step.status = pb.STEP_STATUS_RUNNING
        span = run.start_span(f"step {step.capability}", parent, step.route_reason, {"step": step.id})
        try:
            if run.request.critical:
                checked = await cross_check(run, step, span, self._dispatcher, self._advisor)
                outcome, streamed = checked.outcome, checked.streamed
            else:
                checked, streamed = None, True
                outcome = await self._dispatcher.obtain(run, step, span, Search())
            _write_down(run, step, outcome)
            if checked and step.status == pb.STEP_STATUS_COMPLETED:
                _note_cross_check(run, step, checked)
            if run.outbox and isinstance(outcome, Answered):
                held_back = not streamed or is_checked_first(outcome.expert)
                if held_back and step.text and not waits_for_person(step):
                    run.outbox.put_text(step.id, step.text)
            if step.problem_code:
                span.set_attribute(tracing.ERROR_TYPE, step.problem_code)
                span.set_status(StatusCode.ERROR, step.problem)
            return outcome.reply.result.needs if isinstance(outcome, Answered) else ()
        finally:
            span.end()


def ask_to_retry(run: Run, step: Step) -> None:
    question = f"{step.problem} Try {step.capability} once more?"
    task = task_for(run, step)
    task.expert, task.version = step.expert, step.version
    ask_person(step, pb.APPROVAL_KIND_RETRY, question, as_approved(task), _expiry(run))


def _write_down(run: Run, step: Step, outcome: Obtained) -> None:
    if isinstance(outcome, Unanswered):
        give_up(step, outcome.problem, outcome.sentence)
        if outcome.question:
            step.status, step.question = pb.STEP_STATUS_NEEDS_INPUT, outcome.question
        elif outcome.problem is Problem.FAILED and run.settings.pause_on_failure:
            ask_to_retry(run, step)
        return
    step.expert, step.version = outcome.expert.key
    step.capability = outcome.expert.card.capability
    if isinstance(outcome, Held):
        ask_person(step, pb.APPROVAL_KIND_CALL, f"Send this to {step.expert}?", outcome.input, _expiry(run))
        return
    reply, result = outcome.reply, outcome.reply.result
    step.text, step.data, step.summary = reply.text, result.data, result.summary[:_SUMMARY_CHARS]
    step.question, step.settles = result.needs_input, result.settles and not result.needs_input
    step.status = pb.STEP_STATUS_NEEDS_INPUT if result.needs_input else pb.STEP_STATUS_COMPLETED


def _note_cross_check(run: Run, step: Step, checked: CrossChecked) -> None:
    step.cross_check = checked.sentence
    if checked.dispute and run.settings.pause_on_disagreement:
        question = f"{checked.sentence} Shall the answer of {step.expert} stand?"
        ask_person(step, pb.APPROVAL_KIND_DISAGREEMENT, question, checked.dispute, _expiry(run))
    elif checked.dispute:
        step.cross_check += f" Nothing settled it, so the answer of {step.expert} is unconfirmed."
        run.leave_undone(step.task, step.cross_check)
    elif not checked.confirmed:
        run.leave_undone(step.task, step.cross_check)


def _expiry(run: Run) -> float:
    return time.time() + run.settings.approval_seconds
