"""For critical requests: two experts answer, and an arbiter settles it if they differ."""

import asyncio
from dataclasses import dataclass

from opentelemetry import trace
from opentelemetry.trace import Span

from expert_sdk import json_text
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Step
from router_service.checks.agreement import agree
from router_service.dispatch.dispatcher import Answered, Dispatcher, Obtained
from router_service.dispatch.picker import Picker, Search
from router_service.dispatch.task import off_loop_if_large
from router_service.model.advisor import Advisor
from router_service.model.prompts import show_answer
from router_service.runs.run import Run


@dataclass(frozen=True, slots=True)
class CrossChecked:
    outcome: Obtained
    sentence: str
    confirmed: bool = False
    streamed: bool = False  # it took the ordinary way, on which text is sent as it comes
    dispute: str = ""  # the answers that nobody could choose between, as JSON text


async def cross_check(
    run: Run, step: Step, span: Span, dispatcher: Dispatcher, advisor: Advisor | None
) -> CrossChecked:
    rivals: dict[str, Search] = {}

    async def opinion() -> Obtained:
        return await dispatcher.obtain(run, step, span, Search(rivals=rivals))

    if sentence := why_unchecked(run, step, dispatcher.picker):
        return CrossChecked(await dispatcher.obtain(run, step, span, Search()), sentence, streamed=True)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(opinion()) for _ in range(2)]
    outcomes = [task.result() for task in tasks]
    answers = [outcome for outcome in outcomes if isinstance(outcome, Answered)]
    if len(answers) == 1 and isinstance(stand_in := await opinion(), Answered):
        answers.append(stand_in)
    if len(answers) < 2:
        return CrossChecked(
            answers[0] if answers else outcomes[0], "It was not cross-checked: no second expert answered."
        )

    pair = " and ".join(answer.expert.card.name for answer in answers)
    if await _agree(*answers):
        return CrossChecked(answers[0], f"{pair} agreed.", confirmed=True)
    if isinstance(third := await opinion(), Answered):
        backed = [answer for answer in answers if await _agree(answer, third)]
        if len(backed) == 1:  # Data alone may fit both, and then decides nothing.
            verdict = f"{third.expert.card.name} decided for {backed[0].expert.card.name}"
            return CrossChecked(backed[0], f"{pair} disagreed, and {verdict}.", confirmed=True)
        answers.append(third)
    if advisor:
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            choice = await advisor.arbitrate(
                run, step.task, [show_answer(each.reply.text, each.reply.result.data) for each in answers]
            )
        if choice is not None:
            verdict = f"the language model decided for {answers[choice].expert.card.name}"
            return CrossChecked(answers[choice], f"{pair} disagreed, and {verdict}.", confirmed=True)
    strongest = max(answers, key=lambda answer: answer.expert.card.cost_level)
    dispute = [
        {"expert": each.expert.card.name, "text": each.reply.text, "data": each.reply.result.data}
        for each in answers
    ]
    return CrossChecked(strongest, f"{pair} disagreed.", dispute=json_text.dump(dispute))


def why_unchecked(run: Run, step: Step, picker: Picker) -> str:
    """Empty if a cross-check can be tried."""
    if not run.reach_tier(pb.TIER_HIGH):
        return "It was not cross-checked, which takes the high tier."
    if len(picker.usable(run, step, Search(rivals={}))) < 2:
        return "It was not cross-checked, which takes two live idempotent experts that need no approval."
    return ""


async def _agree(first: Answered, second: Answered) -> bool:
    asking = [bool(answer.reply.result.needs_input) for answer in (first, second)]
    if any(asking):  # A question confirms no answer, whatever text came before it.
        return all(asking)
    one, other = ((answer.reply.text, answer.reply.result.data) for answer in (first, second))
    return await off_loop_if_large(sum(map(len, one + other)), lambda: agree(one, other))
