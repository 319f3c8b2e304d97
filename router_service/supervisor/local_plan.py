"""Turns a routing decision into steps, with no language model."""

from expert_sdk.v1 import run_pb2 as pb
from router_service.registry.snapshot import Snapshot
from router_service.routing.decision import Decision
from router_service.runs.run import Run
from router_service.runs.steps import FALLBACK

CALLER_PLAN = "caller_plan"
NEEDS_INPUT_REPLY = "needs_input_reply"
NOBODY_OFFERS = "No expert does this kind of work."
NO_CAPABILITY_FITS = "No capability fits this part."


def plan_from(run: Run, decision: Decision, snapshot: Snapshot) -> None:
    run.routed(decision.code, decision.reason)
    if not decision.parts:
        plan_for_declined(run, snapshot)
        return
    for part in decision.parts:
        after = [str(index + 1) for index in part.after]
        run.add_routed_step(capability=part.capability, task=part.text, after=after)
    for clause in decision.unmatched:
        if capability := fallback_capability(run, snapshot):
            run.add_step(
                capability=capability, task=clause, route_reason=FALLBACK, route_detail=NO_CAPABILITY_FITS
            )
        else:
            run.leave_undone(clause, NOBODY_OFFERS)


def plan_for_declined(run: Run, snapshot: Snapshot) -> None:
    """A reply to a question may look like nothing that any card describes."""
    last = run.history[-1] if run.history else None
    if last and last.needs_input and (asker := snapshot.experts.get(last.expert)):
        card = asker[-1].card
        run.routed(NEEDS_INPUT_REPLY, f"It answers a question from {card.name}.")
        run.add_routed_step(capability=card.capability, named_expert=card.name, task=run.request.text)
    elif capability := fallback_capability(run, snapshot):
        run.routed(FALLBACK, "No capability fits, so it goes to the fallback expert.")
        run.add_routed_step(capability=capability, task=run.request.text)


def fallback_capability(run: Run, snapshot: Snapshot) -> str:
    """Empty if there is none that the caller may use."""
    capabilities = (snapshot.experts[name][0].card.capability for name in snapshot.fallbacks)
    return next(filter(run.caller.may_use, capabilities), "")


def keep_to_tier(run: Run) -> None:
    """Below the high tier there is one expert. The first step that needs no other is kept, and the rest is named."""
    if len(run.steps) < 2 or run.reach_tier(pb.TIER_HIGH):
        return
    kept = next(step for step in run.steps if not step.after)
    for step in run.steps:
        if step is not kept:
            run.leave_undone(step.task, over_tier(run, step.capability))
    run.keep_only(kept)


def over_tier(run: Run, capability: str) -> str:
    tier = pb.Tier.Name(run.answer.tier).removeprefix("TIER_").lower()
    return f"It needs {capability} too, and the {tier} tier calls one expert."
