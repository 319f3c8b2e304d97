"""When the supervisor asks a language model, and what it does with the reply. Every failure leaves the local plan."""

import asyncio

from expert_sdk.v1 import run_pb2 as pb
from router_service.checks.wording import name_other_things
from router_service.dispatch.picker import Picker
from router_service.model.advisor import Advisor, Offer
from router_service.registry.registry import Registry
from router_service.runs.run import Run
from router_service.runs.steps import FALLBACK, ancestors, settler_of
from router_service.supervisor import local_plan
from router_service.supervisor.answering import results
from router_service.supervisor.replanning import twin_of

MODEL_PLAN = "model_plan"
_REPLAN = "replan"
_SHORTLIST = 12


def wants_planner(run: Run) -> bool:
    decision = run.decision
    if not decision or run.request.tier == pb.TIER_LOW or run.route_reason == local_plan.NEEDS_INPUT_REPLY:
        return False
    return not decision.sure or bool(decision.unmatched) or run.request.tier == pb.TIER_HIGH


class Consultant:
    def __init__(self, advisor: Advisor, registry: Registry, picker: Picker) -> None:
        self._advisor = advisor
        self._registry = registry
        self._picker = picker

    async def plan(self, run: Run) -> None:
        if (
            not wants_planner(run)
            or not self._can_spare_a_call(run)
            or not (offers := await self._offers(run))
        ):
            return
        text = run.request.text
        steps = await self._advisor.plan(
            run, text, offers, run.history, run.preferences, run.budget - 1, run.caller.name
        )
        # A model that finds nothing does not overrule a sure match.
        if steps is None or (not steps and run.decision and run.decision.sure and run.decision.parts):
            return
        run.clear_plan()
        if not steps:
            run.routed("model_declined", "The language model found that no capability fits.")
            local_plan.plan_for_declined(run, self._registry.snapshot)
            return
        run.routed(MODEL_PLAN, "The language model planned it.")
        if len(steps) == 1:
            steps[0].task = text  # The caller's own words beat a paraphrase.
        self._adopt(run, steps, round=0)
        local_plan.keep_to_tier(run)

    async def add_missing(self, run: Run) -> bool:
        """True if the findings call for more steps."""
        if not _is_open_ended(run):
            return False
        rounds, room = max(step.round for step in run.steps), run.budget_left() - 1
        if room < 1 or not run.can_afford(run.settings.model_price):
            # Only a planner that has been adding work is known to have been cut short.
            if any(step.route_reason == _REPLAN for step in run.steps):
                limit = run.over_budget() if room < 1 else f"The cost cap of {run.max_cost:g} was reached."
                run.leave_undone(run.request.text, f"The planner was still adding steps. {limit}")
            return False
        steps = await self._advisor.missing(run, run.request.text, run.steps, await self._offers(run), room)
        before = len(run.steps)
        self._adopt(run, steps, round=rounds + 1)
        return len(run.steps) > before

    async def merge(self, run: Run) -> str | None:
        if len(found := results(run)) < 2:
            return None
        return await self._advisor.merge(run, run.request.text, found, run.preferences)

    def _can_spare_a_call(self, run: Run) -> bool:
        """A plan is no use if asking for it leaves too little under the cost cap to carry out the local one."""
        cheapest = (
            min(map(self._picker.estimate, self._picker.live(run, step)), default=0) for step in run.steps
        )
        return run.can_afford(run.settings.model_price + sum(cheapest))

    def _adopt(self, run: Run, steps: list[pb.Step], round: int) -> None:
        """`steps` come in dependency order."""
        stand_ins: dict[str, str] = {}
        undone: set[str] = set()
        for step in steps:
            step.after[:] = dict.fromkeys(stand_ins.get(id, id) for id in step.after)
            if not step.capability:
                step.capability = local_plan.fallback_capability(run, self._registry.snapshot)
                step.route_reason, step.route_detail = FALLBACK, local_plan.NO_CAPABILITY_FITS
            if not step.capability or undone.intersection(step.after):
                undone.add(step.id)
                why = "It needs work that was not done." if step.capability else local_plan.NOBODY_OFFERS
                run.leave_undone(step.task, why)
            elif twin := _repeated(run, step, round):
                stand_ins[step.id] = twin.id
                run.leave_undone(
                    step.task, "The planner chose it again, and no expert gets the same task twice."
                )
            elif round and self._may_redo_work(run, step):
                undone.add(step.id)
                why = (
                    f"The planner added it, but it may repeat what {step.capability} did, which is not safe."
                )
                run.leave_undone(step.task, why)
            else:
                step.round = round
                run.adopt(step)

    def _may_redo_work(self, run: Run, step: pb.Step) -> bool:
        """A model rewords freely, so other words are no proof of other work."""
        if all(expert.idempotent for expert in self._registry.snapshot.experts_of(step.capability)):
            return False
        return any(
            done.capability == step.capability
            and done.status == pb.STEP_STATUS_COMPLETED
            and not name_other_things(done.task, step.task)
            for done in run.steps
        )

    async def _offers(self, run: Run) -> list[Offer]:
        snapshot = self._registry.snapshot
        size = _SHORTLIST if run.caller.capabilities is None else len(snapshot.capabilities)
        scores = await asyncio.to_thread(snapshot.decider.shortlist, run.request.text, size)
        # A follow-up's own words may say nothing of where the conversation is.
        first = [step.capability for step in run.steps] + [turn.capability for turn in run.history[-1:]]
        offers = []
        for capability in dict.fromkeys(first + [score.capability for score in scores]):
            if (experts := snapshot.experts_of(capability)) and run.caller.may_use(capability):
                expert = max(experts, key=lambda expert: expert.card.cost_level)
                offers.append(
                    Offer(expert.card, max(self._picker.tracks[each.key].success_rate for each in experts))
                )
        return offers[:_SHORTLIST]


def _is_open_ended(run: Run) -> bool:
    """Only the model's own plans are reviewed by it, and only while all goes well."""
    if run.route_reason != MODEL_PLAN or run.answer.tier != pb.TIER_HIGH or settler_of(run.steps):
        return False
    ended_well = (pb.STEP_STATUS_COMPLETED, pb.STEP_STATUS_SUPERSEDED)
    return bool(run.steps) and all(step.status in ended_well for step in run.steps)


def _repeated(run: Run, step: pb.Step, round: int) -> pb.Step | None:
    """In a first plan the same words on other findings are other work, unless the step would follow its twin."""
    twin = twin_of(run, step.capability, step.task)
    return twin if twin and (round or twin.id in ancestors(step, run.steps)) else None
