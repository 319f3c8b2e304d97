"""Turns a run's steps into its status and text. Whatever was not done is named."""

from collections.abc import Sequence

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Step
from router_service.runs.approvals import open_approvals, waits_for_person
from router_service.runs.run import Run, describe_undone
from router_service.runs.steps import UNFINISHED, Problem, give_up, in_dependency_order, settler_of

_ENDED_WELL = (pb.STEP_STATUS_COMPLETED, pb.STEP_STATUS_NEEDS_INPUT, pb.STEP_STATUS_SUPERSEDED)
_ARBITRATED = " decided for "  # in the sentence of a cross-check that an arbiter settled
_STOPPED = {
    Problem.CANCELLED: "The run was cancelled.",
    Problem.OUT_OF_TIME: "The deadline passed.",
    Problem.STOPPING: "The router stopped.",
    Problem.STORE_DOWN: "It needs approval, and the store is down.",
    Problem.FAILED: "The router failed; its log has the cause.",
}


def results(run: Run) -> list[Step]:
    """The steps whose output makes the reply."""
    if settler := settler_of(run.steps):
        return [settler]
    return [step for step in in_dependency_order(run.steps) if step.status == pb.STEP_STATUS_COMPLETED]


def conclude(run: Run, merged: str | None = None) -> None:
    answer, found = run.answer, results(run)
    if len(run.steps) == len(found) == 1 and not (answer.undone or found[0].cross_check):
        answer.status, answer.text, answer.data = pb.STATUS_COMPLETED, found[0].text, found[0].data
        return
    asking = [step for step in run.steps if step.status == pb.STEP_STATUS_NEEDS_INPUT]
    failed = [step for step in run.steps if step.status not in _ENDED_WELL]
    answer.undone[:] = [*(describe_undone(step.task, step.problem) for step in failed), *answer.undone]
    answer.status = _status(run, found, asking, failed)
    answer.data = next((step.data for step in reversed(found) if step.data), "")
    if len(run.steps) == 1 and failed and failed[0].problem_code == Problem.UNAVAILABLE:
        run.routed(Problem.UNAVAILABLE, failed[0].problem)

    paragraphs = [merged] if merged else _texts(found)
    paragraphs += [step.cross_check for step in found if _ARBITRATED in step.cross_check]
    paragraphs += _questions(run.steps)
    if answer.undone:
        paragraphs.append("\n".join(["Not done:", *(f"- {sentence}" for sentence in answer.undone)]))
    elif answer.status == pb.STATUS_OUT_OF_SCOPE:
        paragraphs.append("No expert here does this kind of work.")
    answer.text = "\n\n".join(filter(None, paragraphs))


def pause(run: Run) -> None:
    waits = [f"Waiting for approval: {approval.question}" for _, approval in open_approvals(run.steps)]
    run.answer.status = pb.STATUS_AWAITING_APPROVAL
    run.answer.text = "\n\n".join(filter(None, [*_texts(results(run)), *_questions(run.steps), *waits]))


def break_off(run: Run, problem: Problem) -> None:
    """Ends every step that is not finished, and answers with what there is."""
    run.stopped_for = problem
    for step in run.steps:
        if waits_for_person(step):
            del step.approvals[-1]
        if step.status in UNFINISHED:
            give_up(step, problem, _STOPPED[problem])
            run.announce_end(step)
    if not run.steps:
        run.leave_undone(run.request.text, _STOPPED[problem])
    conclude(run)


def _texts(found: Sequence[Step]) -> list[str]:
    """A lone answer stays as it is. Among several, one with data only must not vanish."""
    return [step.text or step.data for step in found] if len(found) > 1 else [step.text for step in found]


def _questions(steps: Sequence[Step]) -> list[str]:
    paragraphs = []
    for step in steps:
        if step.status == pb.STEP_STATUS_NEEDS_INPUT:
            paragraphs += [step.text] if step.question in step.text else [step.text, step.question]
    return paragraphs


def _status(
    run: Run, found: Sequence[Step], asking: Sequence[Step], failed: Sequence[Step]
) -> pb.Status.ValueType:
    problems = {step.problem_code for step in failed} - {Problem.DEPENDENCY}
    if run.stopped_for is Problem.CANCELLED and run.answer.undone:
        return pb.STATUS_CANCELLED
    if asking:
        return pb.STATUS_NEEDS_INPUT
    if found and not run.answer.undone:
        return pb.STATUS_COMPLETED
    if found or problems & {Problem.COST_CAP, Problem.BUDGET}:
        return pb.STATUS_PARTIAL
    if problems <= {Problem.DECLINED} and not run.stopped_for:
        return pb.STATUS_OUT_OF_SCOPE
    if problems and problems <= {Problem.REJECTED, Problem.EXPIRED}:
        return pb.STATUS_CANCELLED
    return pb.STATUS_FAILED
