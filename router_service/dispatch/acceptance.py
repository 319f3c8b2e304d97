"""Whether an expert's answer is good: its format, then its content."""

from opentelemetry import trace
from opentelemetry.trace import Span

from expert_sdk.v1 import run_pb2 as pb
from router_service.checks.answers import conform_answer
from router_service.checks.mismatch import Mismatch
from router_service.dispatch.task import off_loop_if_large
from router_service.dispatch.transport import Reply
from router_service.model.advisor import Advisor
from router_service.model.prompts import show_answer
from router_service.registry.snapshot import Expert
from router_service.runs.run import Run
from router_service.runs.steps import Outcome

# An answer holds each step's output and their join, and must fit in one message.
MAX_RUN_OUTPUT_BYTES = 24 * 1024 * 1024


def is_checked_first(expert: Expert) -> bool:
    """Text that may yet be refused is not streamed."""
    return bool(expert.listing.output_schema or expert.card.answer_rules)


def has_judge(expert: Expert) -> bool:
    return bool(expert.card.answer_rules and expert.card.answer_rules.judge)


async def check(
    run: Run, task: str, expert: Expert, reply: Reply, advisor: Advisor | None, span: Span
) -> None:
    """Normalises the reply, or marks it invalid."""
    if len(run.steps) > 1 and _overfills(run, reply):
        problem = f"would take the run's output past {MAX_RUN_OUTPUT_BYTES >> 20} MiB."
        _refuse(reply, problem, "The answer was too large.")
    elif reply.result.data or is_checked_first(expert):
        size = len(reply.text) + len(reply.result.data)
        await off_loop_if_large(size, lambda: _check_locally(expert, reply))
    if advisor and has_judge(expert) and reply.outcome is Outcome.OK and not reply.result.needs_input:
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            await _judge(run, task, expert, reply, advisor)


def _overfills(run: Run, reply: Reply) -> bool:
    return run.answer.ByteSize() + len(reply.text.encode()) + reply.result.ByteSize() > MAX_RUN_OUTPUT_BYTES


async def _judge(run: Run, task: str, expert: Expert, reply: Reply, advisor: Advisor) -> None:
    """An answer that could not be judged is passed on, and the caller is told."""
    assert expert.card.answer_rules
    unjudged = f"The answer of {expert.card.name} was not judged"
    if not run.reach_tier(pb.TIER_MEDIUM):
        run.leave_undone(task, f"{unjudged}: the low tier asks no language model.")
        return
    objection = await advisor.judge(
        run, expert.card.answer_rules.judge, task, show_answer(reply.text, reply.result.data)
    )
    if objection is None:
        run.leave_undone(task, f"{unjudged}: the language model failed, or a limit kept it from being asked.")
    elif objection:
        _refuse(reply, "gave an answer that the judge did not accept.", objection)


def _check_locally(expert: Expert, reply: Reply) -> None:
    schema, rules = expert.listing.output_schema, expert.card.answer_rules
    try:
        reply.text = conform_answer(reply.text, reply.result, schema, rules)
    except Mismatch as mismatch:
        _refuse(reply, f"gave an answer that failed its checks: {mismatch.problem}", mismatch.correction)


def _refuse(reply: Reply, problem: str, correction: str) -> None:
    reply.outcome, reply.problem, reply.correction = Outcome.INVALID_ANSWER, problem, correction
