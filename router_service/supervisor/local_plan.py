"""Turns a routing decision into steps, with no language model."""

from expert_sdk.v1 import run_pb2 as pb
from router_service.registry.snapshot import Snapshot
from router_service.routing.decision import Decision
from router_service.runs.run import Run
from router_service.runs.steps import FALLBACK

NOBODY_OFFERS = "No expert does this kind of work."


def plan_from(run: Run, decision: Decision, snapshot: Snapshot) -> None:
    run.routed(decision.code, decision.reason)
    for part in decision.parts:
        after = [str(index + 1) for index in part.after]
        run.add_step(
            capability=part.capability,
            task=part.text,
            after=after,
            route_reason=decision.code,
            route_detail=decision.reason,
        )
    if decision.parts:
        for clause in decision.unmatched:
            add_unmatched(run, clause, snapshot)
    else:
        plan_for_declined(run, snapshot)


def plan_for_declined(run: Run, snapshot: Snapshot) -> None:
    asker = (
        snapshot.experts.get(run.history[-1].expert) if run.history and run.history[-1].needs_input else None
    )
    if asker:
        card = asker[-1].card
        run.routed("needs_input_reply", f"It answers a question from {card.name}.")
        named = {"capability": card.capability, "named_expert": card.name}
        run.add_step(
            task=run.request.text,
            route_reason=run.route_reason,
            route_detail=run.answer.route_detail,
            **named,
        )
    elif capability := fallback_capability(run, snapshot):
        run.routed(FALLBACK, "No capability fits, so it goes to the fallback expert.")
        run.add_step(
            capability=capability,
            task=run.request.text,
            route_reason=FALLBACK,
            route_detail=run.answer.route_detail,
        )


def add_unmatched(run: Run, task: str, snapshot: Snapshot) -> None:
    if capability := fallback_capability(run, snapshot):
        run.add_step(
            capability=capability,
            task=task,
            route_reason=FALLBACK,
            route_detail="No capability fits this part.",
        )
    else:
        run.leave_undone(task, NOBODY_OFFERS)


def fallback_capability(run: Run, snapshot: Snapshot) -> str | None:
    capabilities = (snapshot.experts[name][0].card.capability for name in snapshot.fallbacks)
    return next(filter(run.caller.may_use, capabilities), None)


def keep_to_tier(run: Run) -> None:
    """Below the high tier there is one expert. The first step that needs no other is kept, and the rest is named."""
    if len(run.steps) < 2 or run.reach_tier(pb.TIER_HIGH):
        return
    steps, undone = (
        [pb.Step.FromString(step.SerializeToString()) for step in run.steps],
        list(run.answer.undone),
    )
    kept = next(step for step in steps if not step.after)
    run.clear_plan()
    run.adopt(kept)
    for step in steps:
        if step is not kept:
            run.leave_undone(step.task, over_tier(run, step.capability))
    run.answer.undone.extend(undone)


def over_tier(run: Run, capability: str) -> str:
    tier = pb.Tier.Name(run.answer.tier).removeprefix("TIER_").lower()
    return f"It needs {capability} too, and the {tier} tier calls one expert."
