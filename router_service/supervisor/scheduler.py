"""Starts each step the moment its own dependencies finish.

This is one node of the graph, because LangGraph's supersteps would make a step wait for unrelated ones.
"""

import asyncio
from collections.abc import Sequence

from opentelemetry.trace import Span

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Step
from router_service.dispatch.performer import Performer
from router_service.registry.registry import Registry
from router_service.runs.approvals import waits_for_person
from router_service.runs.journal import Journal
from router_service.runs.run import Run
from router_service.runs.steps import (
    UNFINISHED,
    Problem,
    give_up,
    in_dependency_order,
    settler_of,
    unanswered_call,
)
from router_service.store.database import Database
from router_service.supervisor.replanning import backtrack, follow_hints


class Scheduler:
    def __init__(self, performer: Performer, registry: Registry, database: Database) -> None:
        self._performer = performer
        self._registry = registry
        self._database = database

    async def run_step(self, run: Run, step: Step, parent: Span) -> None:
        needs = await self._performer.perform(run, step, parent)
        if not waits_for_person(step):
            run.announce_end(step)
        if step.problem_code == Problem.DECLINED:
            backtrack(run, step, self._registry.snapshot)
        elif needs and not (step.settles or step.question):
            await follow_hints(run, step, needs, self._registry.snapshot)

    async def run_steps(self, run: Run, parent: Span) -> None:
        """Returns when all that is left, if anything, waits for a person."""
        running: dict[asyncio.Task[None], str] = {}
        try:
            while not (settler := settler_of(run.steps)):
                if not run.journal and self._must_survive(run):
                    run.journal = Journal(run, self._database)
                ready = ready_steps(run, busy=set(running.values()))
                if len(ready) == 1 and not running:  # A chain is spared a task for each step.
                    await self.run_step(run, ready[0], parent)
                else:
                    running |= {
                        asyncio.create_task(self.run_step(run, step, parent)): step.id for step in ready
                    }
                    if not running:
                        return
                    for task in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                        del running[task]
                        task.result()
                if run.journal and any(step.status in UNFINISHED for step in run.steps):
                    run.journal.save_soon()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        _supersede_rest(run, settler)

    def _must_survive(self, run: Run) -> bool:
        """A lone step needs no journal until it pauses: there is nothing before it to lose."""
        if len(run.steps) < 2:
            return False
        live = [step for step in run.steps if step.status != pb.STEP_STATUS_SUPERSEDED]
        experts = [self._registry.snapshot.experts_of(step.capability) for step in live]
        with_effects = sum(any(not expert.idempotent for expert in each) for each in experts)
        can_pause = run.settings.pause_on_failure or (
            run.settings.pause_on_disagreement and run.request.critical
        )
        return (
            with_effects > 1
            or can_pause
            or any(expert.requires_approval for each in experts for expert in each)
        )


def ready_steps(run: Run, busy: set[str]) -> list[Step]:
    """The steps to start now, marked as running. Those that can never start are ended on the way."""
    ready: list[Step] = []
    # In dependency order, one pass also ends what depends on a step that has just been ended.
    by_id = {step.id: step for step in in_dependency_order(run.steps)}
    for step in by_id.values():
        if step.status != pb.STEP_STATUS_PENDING:
            continue
        needed = [by_id[id] for id in step.after]
        if any(other.id in busy or _is_open(other) for other in needed):
            continue
        if obstacle := _obstacle(run, step, needed):
            give_up(step, *obstacle)
            run.announce_end(step)
        elif not (run.request.serial and (busy or ready or any(map(waits_for_person, run.steps)))):
            step.status = pb.STEP_STATUS_RUNNING
            ready.append(step)
    return ready


def _is_open(step: Step) -> bool:
    return step.status in UNFINISHED or waits_for_person(step)


def _obstacle(run: Run, step: Step, needed: Sequence[Step]) -> tuple[Problem, str] | None:
    for other in needed:
        # Work that a hint put in between is a bonus: the step was planned without it.
        if other.status != pb.STEP_STATUS_COMPLETED and other.round <= step.round:
            return (
                Problem.DEPENDENCY,
                f"It needs step {other.id} ({other.capability}), which was not completed.",
            )
    return (Problem.BUDGET, run.over_budget()) if _spent(run, step) >= run.budget else None


def _spent(run: Run, step: Step) -> int:
    begun = (
        other.attempts or other.approvals or other.status == pb.STEP_STATUS_RUNNING
        for other in run.steps
        if other is not step
    )
    return run.answer.model_calls + sum(map(bool, begun))


def _supersede_rest(run: Run, settler: Step) -> None:
    for step in run.steps:
        if _is_open(step) or step.status == pb.STEP_STATUS_NEEDS_INPUT:
            step.status, step.problem_code = pb.STEP_STATUS_SUPERSEDED, Problem.SETTLED
            step.problem = f"{settler.expert} settled the request."
            if unanswered_call(step):
                step.problem += f" {step.expert} was stopped midway, and may have done some of its work."
            if waits_for_person(step):
                del step.approvals[-1]
            run.announce_end(step)
