"""Why a step has no answer, in words for the caller."""

from collections.abc import Sequence
from dataclasses import dataclass

from expert_sdk import wire
from expert_sdk.v1.run_pb2 import Step
from router_service.checks.mismatch import Mismatch
from router_service.dispatch.picker import Picker
from router_service.dispatch.transport import Reply
from router_service.registry.snapshot import Expert
from router_service.runs.run import Run
from router_service.runs.steps import Outcome, Problem


@dataclass(frozen=True, slots=True)
class Unanswered:
    problem: Problem
    sentence: str
    question: str = ""  # what the caller could put right; may quote text


OUT_OF_TIME = Unanswered(Problem.OUT_OF_TIME, "The deadline left no time for it.")
STORE_DOWN = Unanswered(Problem.STORE_DOWN, "The store is down, and it may not start without a record.")
TOO_LARGE = Unanswered(
    Problem.TOO_LARGE, f"Its findings are over a task's limit of {wire.MAX_TASK_BYTES >> 20} MiB."
)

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


def worse(earlier: Unanswered | None, later: Unanswered) -> Unanswered:
    if not earlier:
        return later
    if later is OUT_OF_TIME and earlier.problem is Problem.OUT_OF_TIME:
        return earlier  # The work did start. It is only the retry that had no time.
    if earlier.problem is Problem.FAILED and later.problem in (Problem.OUT_OF_TIME, Problem.COST_CAP):
        return Unanswered(later.problem, f"{earlier.sentence} {later.sentence}")
    return max(later, earlier, key=lambda setback: _GRAVITY.index(setback.problem))


def of_reply(run: Run, expert: Expert, reply: Reply) -> Unanswered:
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
        case Outcome.ERROR:
            sentence += " Its own log should have the cause."
        case Outcome.TIMEOUT if run.time_left() < 0.01:
            return Unanswered(Problem.OUT_OF_TIME, sentence)
    return Unanswered(Problem.FAILED, sentence)


def bad_data(expert: Expert, mismatch: Mismatch) -> Unanswered:
    sentence = f"The request's data does not match the input_schema of {expert.card.name}."
    return Unanswered(Problem.BAD_INPUT, sentence, mismatch.correction)


def over_cap(run: Run, experts: Sequence[Expert], picker: Picker) -> Unanswered:
    least = min(map(picker.estimate, experts))
    sentence = (
        f"It would have passed the cost cap of {run.max_cost:g}, at an estimated {least:.3g} for the call."
    )
    return Unanswered(Problem.COST_CAP, sentence)


def no_room(expert: Expert) -> Unanswered:
    return Unanswered(Problem.BUSY, f"{expert.card.name} is at its max_concurrency, with a queue.")


def nobody_left(run: Run, step: Step, picker: Picker) -> Unanswered:
    known = [expert for versions in picker.known(run, step) for expert in versions]
    if not known and not run.caller.may_use(step.capability):
        return Unanswered(Problem.NOT_ALLOWED, f"{run.caller.name} may not use {step.capability}.")
    switched_off = any(expert.leases and not expert.enabled for expert in known)
    cause = "an operator has switched it off" if switched_off else "no instance is running"
    return Unanswered(Problem.UNAVAILABLE, f"{step.named_expert or step.capability} is unavailable: {cause}.")
