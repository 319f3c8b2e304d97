"""What can happen to a step, as plain functions on its record."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Attempt, Step

FALLBACK = "fallback"
UNFINISHED = (pb.STEP_STATUS_PENDING, pb.STEP_STATUS_RUNNING, pb.STEP_STATUS_AWAITING_APPROVAL)


class Outcome(StrEnum):
    """How an attempt ended."""

    OK = "ok"
    UNREACHABLE = "unreachable"
    BUSY = "busy"
    DECLINED = "declined"
    REFUSED_INPUT = "refused_input"
    INVALID_ANSWER = "invalid_answer"
    ERROR = "error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    LOST = "lost"


NEVER_STARTED = frozenset({Outcome.UNREACHABLE, Outcome.BUSY, Outcome.DECLINED})


class Problem(StrEnum):
    """Why a step is not completed."""

    UNAVAILABLE = "unavailable"
    BUSY = "busy"
    DECLINED = "declined"
    NOT_ALLOWED = "not_allowed"
    BAD_INPUT = "bad_input"
    TOO_LARGE = "too_large"
    FAILED = "failed"
    UNKNOWN_OUTCOME = "unknown_outcome"
    COST_CAP = "cost_cap"
    BUDGET = "budget"
    OUT_OF_TIME = "out_of_time"
    DEPENDENCY = "dependency"
    REJECTED = "rejected"
    EXPIRED = "expired"
    STORE_DOWN = "store_down"
    CANCELLED = "cancelled"
    STOPPING = "stopping"
    SETTLED = "settled"


def give_up(step: Step, problem: Problem, sentence: str) -> None:
    """Ends a step that has no answer, with the status that its attempts justify."""
    step.problem_code, step.problem = problem, sentence
    if silent := unanswered_call(step):
        step.status = pb.STEP_STATUS_UNKNOWN
        step.problem += (
            f" {silent.expert} is not idempotent, so the outcome is unknown and it was not repeated."
            if silent == step.attempts[-1]
            else f" An earlier call to {silent.expert} went unanswered, so the outcome is unknown."
        )
    elif any(attempt.outcome not in NEVER_STARTED for attempt in step.attempts):
        step.status = pb.STEP_STATUS_DEGRADED
    else:
        step.status = pb.STEP_STATUS_SKIPPED


def unanswered_call(step: Step) -> Attempt | None:
    """The last call that an expert that is not idempotent got, and of which it never said how it went.

    A person may have approved another try since. If that fails, the first may still have had its effect.
    """
    silent = ("", Outcome.TIMEOUT, Outcome.CANCELLED, Outcome.LOST)
    calls = (attempt for attempt in reversed(step.attempts) if not attempt.idempotent)
    return next((attempt for attempt in calls if attempt.outcome in silent), None)


def reopen(step: Step) -> None:
    step.status = pb.STEP_STATUS_PENDING
    step.problem = step.problem_code = ""


def outline(step: Step) -> Step:
    """A copy without its output, for events."""
    copy = Step()
    copy.CopyFrom(step)
    copy.text = copy.data = ""
    return copy


def settler_of(steps: Iterable[Step]) -> Step | None:
    for step in steps:
        if step.settles and step.status == pb.STEP_STATUS_COMPLETED:
            return step
    return None


def in_dependency_order(steps: Sequence[Step]) -> list[Step]:
    """Each after those that it needs, and otherwise in plan order."""
    if len(steps) < 2:
        return list(steps)
    by_id = {step.id: step for step in steps}
    ordered: dict[str, Step] = {}

    def place(step: Step) -> None:
        if step.id not in ordered:
            for id in step.after:
                place(by_id[id])
            ordered[step.id] = step

    for step in steps:
        place(step)
    return list(ordered.values())


def ancestors(step: Step, steps: Iterable[Step]) -> set[str]:
    after = {other.id: other.after for other in steps}
    found: set[str] = set()
    frontier = list(step.after)
    while frontier:
        if (id := frontier.pop()) not in found:
            found.add(id)
            frontier += after[id]
    return found
