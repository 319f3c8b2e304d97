"""Says where a request would go and why, by the code that would send it there."""

import time
from collections.abc import Iterator, Sequence

from expert_sdk.v1.router_pb2 import Candidate, ExplainResponse, Score
from expert_sdk.v1.run_pb2 import STEP_STATUS_COMPLETED, Step
from router_service.dispatch import choice, setbacks
from router_service.dispatch.cross_check import why_unchecked
from router_service.dispatch.picker import Pick, Picker, Search
from router_service.planning.mermaid import to_mermaid
from router_service.registry.snapshot import Expert
from router_service.runs.run import TARGET_SECONDS, Run, describe_undone
from router_service.runs.steps import give_up, reopen
from router_service.supervisor.scheduler import ready_steps

_WON_BY = {
    "only_expert": "The only one that can take it now.",
    "named_expert": "Named by the caller.",
    "lowest_expected_cost": "The lowest expected cost among those fast enough for the tier.",
    "fastest": "None is fast enough for the tier, and this is the fastest.",
    "trial": "Due for a trial, as it would win if its record were clean.",
    "overflow": "The better choice is at its max_concurrency.",
    "asked_for_input": "It asked the question that this answers.",
}


def explanation(run: Run, picker: Picker) -> ExplainResponse:
    """For a run that has been routed."""
    answer, decision = run.answer, run.decision
    candidates = _rehearse(run, picker)
    scores = [score for score in decision.scores if run.caller.may_use(score.capability)] if decision else []
    return ExplainResponse(
        tier=answer.tier,
        route_reason=answer.route_reason,
        route_detail=answer.route_detail,
        confidence=answer.confidence,
        scores=[Score(capability=score.capability, score=score.score, note=score.note) for score in scores],
        steps=run.steps,
        candidates=candidates,
        undone=answer.undone,
        stage=decision.stage if decision else "caller",
        mermaid=to_mermaid(run.steps),
    )


def _rehearse(run: Run, picker: Picker) -> list[Candidate]:
    """Goes through the plan as if every call succeeded, to name each step's expert and what would be left undone."""
    candidates: dict[tuple[str, str], Candidate] = {}
    while ready := ready_steps(run, busy=set()):
        for step in ready:
            usable = picker.usable(run, step, Search())
            affordable = picker.affordable(run, usable)
            pick = picker.pick(run, step, affordable, Search()) if affordable else None
            for each in _candidates(run, step, picker, usable, pick):
                candidates.setdefault((each.capability, each.expert), each)
            if pick:
                _pretend_call(run, step, picker, pick.expert)
            else:
                setback = (
                    setbacks.over_cap(run, usable, picker)
                    if usable
                    else setbacks.nobody_left(run, step, picker)
                )
                give_up(step, setback.problem, setback.sentence)
    skipped = [describe_undone(step.task, step.problem) for step in run.steps if step.problem]
    run.answer.undone[:] = [*skipped, *run.answer.undone]
    for step in run.steps:
        if step.attempts:
            del step.attempts[:]
            reopen(step)
    return list(candidates.values())


def _pretend_call(run: Run, step: Step, picker: Picker, expert: Expert) -> None:
    step.expert, step.version = expert.key
    step.status = STEP_STATUS_COMPLETED
    step.attempts.add()
    run.charge(picker.estimate(expert))
    if run.request.critical and (sentence := why_unchecked(run, step, picker)):
        run.leave_undone(step.task, sentence)


def _candidates(
    run: Run, step: Step, picker: Picker, usable: Sequence[Expert], pick: Pick | None
) -> Iterator[Candidate]:
    now, target = time.monotonic(), TARGET_SECONDS[run.answer.tier]
    for versions in picker.known(run, step):
        expert = next((version for version in versions if version in usable), versions[0])
        standing = picker.standing(expert, target, now)
        cost = standing.expected_cost
        if pick and expert is pick.expert:
            note = _WON_BY[pick.reason] + (" It needs approval." if expert.requires_approval else "")
        elif pick and expert in picker.affordable(run, usable):
            note = choice.why_not(standing, picker.standing(pick.expert, target, now), target)
        elif expert in usable:
            cost = picker.estimate(expert)
            note = f"Over the cost cap, at an estimated {cost:.3g} a call."
        elif not expert.leases:
            note = "Unavailable: no instance is running."
        else:
            note = "Taken out for failing." if expert.enabled else "Switched off by an operator."
        yield Candidate(
            capability=step.capability,
            expert=expert.card.name,
            expected_cost=cost,
            note=note,
        )
