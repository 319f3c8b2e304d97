"""Changes to a plan under way: work that an expert says is needed, and a second try when all declined."""

from collections.abc import Sequence

from expert_sdk.result import MAX_NEEDS
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import Need
from expert_sdk.v1.run_pb2 import Step
from router_service.registry.snapshot import Snapshot
from router_service.routing.decision import Part
from router_service.runs.run import Run
from router_service.runs.steps import FALLBACK, ancestors
from router_service.supervisor.local_plan import CALLER_PLAN, NOBODY_OFFERS, fallback_capability, over_tier

_BACKTRACK = "backtrack"
_MAX_NEED_CHARS = 16_000
# Marks count inside a word, where they tell 1.5 from 15. Chinese sets no space after its own.
_OPENING_MARKS = "\"'`“‘«¿¡#"
_CLOSING_MARKS = "\"'`”’».,;:!?…—"
_WIDE_MARKS = str.maketrans(dict.fromkeys("。，、；：！？", " "))


async def follow_hints(run: Run, asker: Step, needs: Sequence[Need], snapshot: Snapshot) -> None:
    """The needed work follows the asker, and whatever waited for the asker now waits for that too."""
    wanted = [await _parts_of(need, asker, snapshot) for need in needs[:MAX_NEEDS]]
    waiting = [step for step in run.steps if asker.id in step.after and step.status == pb.STEP_STATUS_PENDING]
    for parts in wanted:
        steps: list[Step | None] = []
        for part in parts:
            earlier = [step.id for index in part.after if (step := steps[index])]
            steps.append(_needed_step(run, asker, part, earlier))
        for step in filter(None, steps):
            upstream = {step.id} | ancestors(step, run.steps)
            for dependant in waiting:
                if dependant.id not in upstream and step.id not in dependant.after:
                    dependant.after.append(step.id)
    if len(needs) > MAX_NEEDS:
        why = f"{asker.expert} asked for more than {MAX_NEEDS} pieces of other work."
        run.leave_undone(needs[MAX_NEEDS].text, why)
    run.announce_plan()


def twin_of(run: Run, capability: str, task: str) -> Step | None:
    """No expert gets the same task twice."""
    words = _words(task)
    same_capability = (step for step in run.steps if step.capability == capability)
    return next((step for step in same_capability if _words(step.task) == words), None)


def _words(task: str) -> list[str]:
    words = task.casefold().translate(_WIDE_MARKS).split()
    return [bare for word in words if (bare := word.lstrip(_OPENING_MARKS).rstrip(_CLOSING_MARKS))]


def backtrack(run: Run, step: Step, snapshot: Snapshot) -> None:
    """Every expert of the step's capability declined it. The runner-up, or else the fallback, gets one try."""
    if step.named_expert or step.route_reason in (FALLBACK, _BACKTRACK, CALLER_PLAN) or run.budget_left() < 1:
        return
    runner_up = run.decision.runner_up if run.decision and step.task == run.request.text else ""
    if runner_up and runner_up != step.capability and run.caller.may_use(runner_up):
        capability, reason = runner_up, _BACKTRACK
    else:
        capability, reason = fallback_capability(run, snapshot), FALLBACK
    if not capability or twin_of(run, capability, step.task) or not run.reach_tier(pb.TIER_MEDIUM):
        return
    detail = f"{step.capability} declined it, so {capability} is tried."
    same = {"task": step.task, "after": step.after, "fields": step.fields, "round": step.round}
    successor = run.add_step(capability=capability, route_reason=reason, route_detail=detail, **same)
    step.status = pb.STEP_STATUS_SUPERSEDED
    for other in run.steps:
        other.after[:] = [successor.id if id == step.id else id for id in other.after]
    if len(run.steps) == 2:
        run.routed(reason, detail)
    run.announce_plan()


async def _parts_of(need: Need, asker: Step, snapshot: Snapshot) -> Sequence[Part]:
    """Work that nobody offers is a part with no capability."""
    task = need.text[:_MAX_NEED_CHARS].strip() or asker.task
    if need.capability:
        return [Part(need.capability if need.capability in snapshot.capabilities else "", task, 1.0)]
    decision = await snapshot.decider.decide(task)
    unmatched = decision.unmatched if decision.parts else [task]
    return [*decision.parts, *(Part("", clause, 0.0) for clause in unmatched)]


def _needed_step(run: Run, asker: Step, part: Part, earlier: Sequence[str]) -> Step | None:
    if not part.capability:
        why = NOBODY_OFFERS
    elif twin := twin_of(run, part.capability, part.text):
        if twin.id not in {asker.id} | ancestors(asker, run.steps):
            return twin
        why = f"{asker.expert} asked for it again, and no expert gets the same task twice."
    elif not run.reach_tier(pb.TIER_HIGH):
        why = over_tier(run, part.capability)
    elif run.budget_left() < 1:
        why = run.over_budget()
    else:
        return run.add_step(
            capability=part.capability,
            task=part.text,
            after=[asker.id, *earlier],
            route_reason="hint",
            route_detail=f"{asker.expert} said that it is needed.",
            round=asker.round + 1,
        )
    run.leave_undone(part.text, why)
    return None
