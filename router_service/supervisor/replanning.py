"""Changes to a plan under way: work that an expert says is needed, and a second try when all declined."""

from collections.abc import Sequence

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import Need
from expert_sdk.v1.run_pb2 import Step
from router_service.registry.snapshot import Snapshot
from router_service.runs.run import Run
from router_service.runs.steps import FALLBACK, Problem, ancestors
from router_service.supervisor.local_plan import NOBODY_OFFERS, fallback_capability, over_tier

MAX_NEEDS = 8
_MAX_NEED_CHARS = 16_000


async def follow_hints(run: Run, asker: Step, needs: Sequence[Need], snapshot: Snapshot) -> None:
    """The needed work follows the asker, and whatever waited for the asker now waits for that too."""
    wanted: list[tuple[str, str]] = []
    for need in needs[:MAX_NEEDS]:
        task = need.text[:_MAX_NEED_CHARS].strip() or asker.task
        if need.capability:
            wanted.append((need.capability if need.capability in snapshot.capabilities else "", task))
        else:
            parts = (await snapshot.decider.decide(task)).parts
            wanted += [(part.capability, part.text) for part in parts] or [("", task)]
    waiting = [step for step in run.steps if asker.id in step.after and step.status == pb.STEP_STATUS_PENDING]
    for capability, task in wanted:
        if step := _needed_step(run, asker, capability, task):
            for dependant in waiting:
                if step.id not in (dependant.id, *dependant.after) and dependant.id not in ancestors(
                    step, run.steps
                ):
                    dependant.after.append(step.id)
    if len(needs) > MAX_NEEDS:
        run.leave_undone(
            needs[MAX_NEEDS].text, f"{asker.expert} asked for more than {MAX_NEEDS} pieces of other work."
        )
    run.announce_plan()


def twin_of(run: Run, capability: str, task: str) -> Step | None:
    """No expert gets the same task twice."""
    words = task.casefold().split()
    return next(
        (
            step
            for step in run.steps
            if step.capability == capability and step.task.casefold().split() == words
        ),
        None,
    )


def over_budget(run: Run) -> str:
    return f"The budget of {run.budget} steps and model calls was used up."


def backtrack(run: Run, step: Step, snapshot: Snapshot) -> None:
    """Every expert of the step's capability declined it. The runner-up, or else the fallback, gets one try."""
    if step.named_expert or step.route_reason in (FALLBACK, "backtrack") or run.budget_left() < 1:
        return
    runner_up = run.decision.runner_up if run.decision and step.task == run.request.text else ""
    if runner_up and runner_up != step.capability and run.caller.may_use(runner_up):
        capability, reason = runner_up, "backtrack"
    else:
        capability, reason = fallback_capability(run, snapshot) or "", FALLBACK
    if not capability or capability == step.capability or not run.reach_tier(pb.TIER_MEDIUM):
        return
    detail = f"{step.capability} declined it, so {capability} is tried."
    same = {"task": step.task, "after": step.after, "fields": step.fields, "round": step.round}
    successor = run.add_step(capability=capability, route_reason=reason, route_detail=detail, **same)
    step.status, step.problem_code = pb.STEP_STATUS_SUPERSEDED, Problem.DECLINED
    for other in run.steps:
        other.after[:] = [successor.id if id == step.id else id for id in other.after]
    if len(run.steps) == 2:
        run.routed(reason, detail)
    run.announce_plan()


def _needed_step(run: Run, asker: Step, capability: str, task: str) -> Step | None:
    twin = twin_of(run, capability, task)
    if not capability:
        run.leave_undone(task, NOBODY_OFFERS)
    elif twin and twin.id in {asker.id} | ancestors(asker, run.steps):
        run.leave_undone(task, f"{asker.expert} asked for it again, and no expert gets the same task twice.")
    elif twin:
        return twin
    elif not run.reach_tier(pb.TIER_HIGH):
        run.leave_undone(task, over_tier(run, capability))
    elif run.budget_left() < 1:
        run.leave_undone(task, over_budget(run))
    else:
        detail = f"{asker.expert} said that it is needed."
        return run.add_step(
            capability=capability,
            task=task,
            after=[asker.id],
            route_reason="hint",
            route_detail=detail,
            round=asker.round + 1,
        )
    return None
