"""Says where a request would go and why, by the code that would send it there."""

import time
from collections.abc import Iterator

from expert_sdk.v1.router_pb2 import Candidate, ExplainResponse, Score
from expert_sdk.v1.run_pb2 import Step
from router_service.dispatch import choice
from router_service.dispatch.picker import Picker, Search
from router_service.planning.mermaid import to_mermaid
from router_service.runs.run import TARGET_SECONDS, Run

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
    candidates = {
        (each.capability, each.expert): each for step in run.steps for each in _candidates(run, step, picker)
    }
    scores = [score for score in decision.scores if run.caller.may_use(score.capability)] if decision else []
    return ExplainResponse(
        tier=answer.tier,
        route_reason=answer.route_reason,
        route_detail=answer.route_detail,
        confidence=answer.confidence,
        scores=[Score(capability=score.capability, score=score.score, note=score.note) for score in scores],
        steps=run.steps,
        candidates=candidates.values(),
        undone=answer.undone,
        stage=decision.stage if decision else "caller",
        mermaid=to_mermaid(run.steps),
    )


def _candidates(run: Run, step: Step, picker: Picker) -> Iterator[Candidate]:
    """Also names the winner in the step."""
    now, target = time.monotonic(), TARGET_SECONDS[run.answer.tier]
    usable = picker.usable(run, step, Search())
    affordable = picker.affordable(run, usable)
    pick = picker.pick(run, step, affordable, Search()) if affordable else None
    if pick:
        step.expert, step.version = pick.expert.key
    for versions in picker.known(run, step):
        expert = next((version for version in versions if version in usable), versions[0])
        standing = picker.standing(expert, target, now)
        if pick and expert is pick.expert:
            note = _WON_BY[pick.reason] + (" It needs approval." if expert.requires_approval else "")
        elif pick and expert in affordable:
            note = choice.why_not(standing, picker.standing(pick.expert, target, now), target)
        elif expert in usable:
            note = "Over the cost cap."
        elif not expert.leases:
            note = "Unavailable: no instance is running."
        else:
            note = "Taken out for failing." if expert.enabled else "Switched off by an operator."
        yield Candidate(
            capability=step.capability,
            expert=expert.card.name,
            expected_cost=standing.expected_cost,
            note=note,
        )
