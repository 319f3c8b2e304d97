"""Questions for people. They live in the step's record, so a verdict and its effect are stored together."""

import hashlib
import secrets
from collections.abc import Iterable

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Answer, Approval, Step
from router_service.errors import BadRequest, Conflict, NotFound, WrongState
from router_service.runs.records import has_ended
from router_service.runs.steps import Problem, give_up, reopen


def digest_of(input: str) -> str:
    return hashlib.sha256(input.encode()).hexdigest()


def ask_person(
    step: Step, kind: pb.ApprovalKind.ValueType, question: str, input: str, expires: float
) -> None:
    approval = step.approvals.add(
        id=secrets.token_hex(6),
        kind=kind,
        question=question,
        expert=step.expert,
        version=step.version,
        input=input,
        input_digest=digest_of(input),
    )
    approval.expire_time.FromMilliseconds(int(expires * 1_000))
    if kind != pb.APPROVAL_KIND_RETRY:
        step.status = pb.STEP_STATUS_AWAITING_APPROVAL


def waits_for_person(step: Step) -> bool:
    return bool(step.approvals) and not step.approvals[-1].verdict


def open_approvals(steps: Iterable[Step]) -> list[tuple[Step, Approval]]:
    return [(step, step.approvals[-1]) for step in steps if waits_for_person(step)]


def next_expiry(answer: Answer) -> float:
    return min(_expiry(approval) for _, approval in open_approvals(answer.steps))


def approved_calls(step: Step) -> list[Approval]:
    return [
        approval
        for approval in step.approvals
        if approval.kind == pb.APPROVAL_KIND_CALL and approval.verdict == pb.VERDICT_APPROVED
    ]


def decide(
    answer: Answer, approval_id: str, verdict: pb.Verdict.ValueType, by: str, comment: str, now: float
) -> Step:
    """Returns the step in question. Raises the specific refusal for an unknown, late or repeated decision."""
    step, approval = _named(answer, approval_id)
    if approval.verdict == pb.VERDICT_EXPIRED or (not approval.verdict and now >= _expiry(approval)):
        raise WrongState(f"The approval {approval.id} expired at {approval.expire_time.ToJsonString()}.")
    if approval.verdict:
        word = "approved" if approval.verdict == pb.VERDICT_APPROVED else "rejected"
        when = approval.decide_time.ToJsonString()
        raise Conflict(f"The approval {approval.id} was already {word}, by {approval.decided_by} at {when}.")
    if answer.status != pb.STATUS_AWAITING_APPROVAL:
        hint = " Try again when it has paused." if answer.status == pb.STATUS_RUNNING else ""
        raise WrongState(f"The run is {status_name(answer.status)}, not awaiting approval.{hint}")
    approval.decided_by, approval.comment = by, comment
    _apply(step, approval, verdict, now)
    return step


def is_too_early(answer: Answer, approval_id: str) -> bool:
    """Whether the approval is open while other steps still run."""
    return answer.status == pb.STATUS_RUNNING and any(
        approval_id in ("", approval.id) for _, approval in open_approvals(answer.steps)
    )


def expire(answer: Answer, now: float) -> bool:
    """True if any approval's time was up."""
    late = [(step, approval) for step, approval in open_approvals(answer.steps) if now >= _expiry(approval)]
    for step, approval in late:
        _apply(step, approval, pb.VERDICT_EXPIRED, now)
    return bool(late)


def status_name(status: pb.Status.ValueType) -> str:
    return pb.Status.Name(status).removeprefix("STATUS_").lower()


def _named(answer: Answer, approval_id: str) -> tuple[Step, Approval]:
    every = [(step, approval) for step in answer.steps for approval in step.approvals]
    for step, approval in every:
        if approval.id == approval_id:
            return step, approval
    # Ending a run withdraws its open approvals.
    if not every or (approval_id and has_ended(answer)):
        raise WrongState(f"The run is {status_name(answer.status)}, not awaiting approval.")
    if approval_id:
        raise NotFound(f"approval_id: the run has no approval {approval_id}.")
    if len(every) > 1:
        # A late or repeated decision would otherwise land on a question that its maker has not read.
        waiting = ", ".join(approval.id for _, approval in open_approvals(answer.steps)) or "none"
        raise BadRequest(
            f"approval_id is needed, because the run has had several approvals. Open now: {waiting}."
        )
    return every[0]


def _apply(step: Step, approval: Approval, verdict: pb.Verdict.ValueType, now: float) -> None:
    approval.verdict = verdict
    approval.decide_time.FromMilliseconds(int(now * 1_000))
    disputed = approval.kind == pb.APPROVAL_KIND_DISAGREEMENT
    if verdict == pb.VERDICT_APPROVED and disputed:
        step.status = pb.STEP_STATUS_COMPLETED
        step.cross_check += f" {approval.decided_by} decided for {step.expert}."
    elif verdict == pb.VERDICT_APPROVED:
        reopen(step)
    elif approval.kind != pb.APPROVAL_KIND_RETRY:
        step.text = step.data = step.summary = ""
        if verdict == pb.VERDICT_REJECTED:
            give_up(step, Problem.REJECTED, f"{approval.decided_by} rejected it.")
        else:
            give_up(step, Problem.EXPIRED, "Nobody approved it before the approval expired.")


def _expiry(approval: Approval) -> float:
    return approval.expire_time.ToMilliseconds() / 1_000
