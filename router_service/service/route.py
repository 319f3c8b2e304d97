"""Gives a run its first plan and its tier. Calls no expert and no language model."""

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.router_pb2 import PlannedStep
from router_service.dispatch.acceptance import has_judge
from router_service.dispatch.picker import Picker
from router_service.errors import BadRequest, NotAllowed, NotFound
from router_service.planning.plans import check_plan
from router_service.registry.snapshot import Snapshot
from router_service.routing.decision import Turn
from router_service.runs.run import TARGET_SECONDS, Run
from router_service.supervisor import local_plan
from router_service.supervisor.consulting import wants_planner


async def route(run: Run, snapshot: Snapshot, picker: Picker) -> None:
    span = run.start_span("decide", run.span, "refused")
    try:
        if run.request.plan:
            await _take_callers_plan(run, snapshot)
        elif run.request.expert:
            _take_named_expert(run, snapshot)
        else:
            await _decide(run, snapshot)
        run.answer.tier = run.request.tier or _lowest_tier(run, picker)
        local_plan.keep_to_tier(run)
        stage = run.decision.stage if run.decision else "caller"
        span.set_attributes(
            {tracing.ROUTE_REASON: run.route_reason, "stage": stage, "confidence": run.answer.confidence}
        )
    finally:
        span.end()


async def _decide(run: Run, snapshot: Snapshot) -> None:
    history = [Turn(turn.text, turn.capability, turn.answer, turn.needs_input) for turn in run.history]
    decision = run.decision = await snapshot.decider.decide(run.request.text, history)
    run.answer.confidence = decision.confidence
    if decision.parts and not any(run.caller.may_use(part.capability) for part in decision.parts):
        _check_allowed(run, decision.parts[0].capability)
    local_plan.plan_from(run, decision, snapshot)


def _take_named_expert(run: Run, snapshot: Snapshot) -> None:
    name = run.request.expert
    capability = _capability_of(name, "expert", snapshot)
    _check_allowed(run, capability)
    run.routed("named_expert", f"The caller named {name}.")
    run.answer.confidence = 1
    run.add_routed_step(capability=capability, named_expert=name, task=run.request.text)


async def _take_callers_plan(run: Run, snapshot: Snapshot) -> None:
    run.routed(local_plan.CALLER_PLAN, "The caller gave the plan.")
    run.answer.confidence = 1
    for position, planned in enumerate(run.request.plan):
        task = planned.task or run.request.text
        capability = await _capability_for(planned, task, f"plan[{position}]", snapshot)
        _check_allowed(run, capability)
        run.add_routed_step(
            id=planned.id or str(position + 1),
            capability=capability,
            named_expert=planned.expert,
            task=task,
            after=planned.after,
            fields=planned.fields,
        )
    try:
        check_plan(run.steps)
    except ValueError as error:
        raise BadRequest(f"plan: {error}") from None


async def _capability_for(step: PlannedStep, task: str, place: str, snapshot: Snapshot) -> str:
    if step.expert:
        capability = _capability_of(step.expert, f"{place}.expert", snapshot)
        if step.capability not in ("", capability):
            raise BadRequest(
                f"{place}.capability is {step.capability}, but that of {step.expert} is {capability}."
            )
        return capability
    if step.capability:
        if step.capability not in snapshot.capabilities:
            raise NotFound(f"{place}.capability: no expert has the capability {step.capability}.")
        return step.capability
    parts = (await snapshot.decider.decide(task)).parts
    if len(parts) != 1:
        raise BadRequest(
            f"{place}.task fits {len(parts)} capabilities, and a step has one. Name its capability or expert."
        )
    return parts[0].capability


def _capability_of(name: str, field: str, snapshot: Snapshot) -> str:
    if name not in snapshot.experts:
        raise NotFound(f"{field}: there is no expert named {name}. `expert-router experts` lists them.")
    return snapshot.experts[name][-1].card.capability


def _check_allowed(run: Run, capability: str) -> None:
    if not run.caller.may_use(capability):
        raise NotAllowed(
            f"The request needs the capability {capability}, which {run.caller.name} may not use."
        )


def _lowest_tier(run: Run, picker: Picker) -> pb.Tier.ValueType:
    if len(run.steps) > 1 or (run.steps and run.request.critical):
        return pb.TIER_HIGH
    experts = picker.live(run, run.steps[0]) if run.steps else []
    fastest = min(map(picker.seconds, experts), default=0.0)
    if fastest > TARGET_SECONDS[pb.TIER_MEDIUM]:
        return pb.TIER_HIGH
    needs_supervisor = (
        fastest > TARGET_SECONDS[pb.TIER_LOW]
        or (experts and all(expert.requires_approval for expert in experts))
        or (run.settings.model and (wants_planner(run) or any(map(has_judge, experts))))
    )
    return pb.TIER_MEDIUM if needs_supervisor else pb.TIER_LOW
