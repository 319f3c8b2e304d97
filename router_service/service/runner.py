"""Takes a routed run to its answer, and sees that however it ends is recorded."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from router_service.errors import Overloaded, StoreDown
from router_service.runs.approvals import status_name, waits_for_person
from router_service.runs.journal import Journal, TakenOver
from router_service.runs.recorder import Recorder
from router_service.runs.run import Run, stamp_duration
from router_service.runs.steps import Problem
from router_service.service.memory import Memory, turn_write
from router_service.store.database import Database
from router_service.supervisor import answering
from router_service.supervisor.graph import Supervisor
from router_service.supervisor.scheduler import Scheduler

log = logging.getLogger(__name__)

T = TypeVar("T")

# Calls to experts end at the deadline by themselves. This is for whatever else may be under way.
_BACKSTOP_SECONDS = 0.015
_TIERS = {pb.TIER_LOW: "low", pb.TIER_MEDIUM: "medium", pb.TIER_HIGH: "high"}


class Runner:
    def __init__(
        self,
        scheduler: Scheduler,
        supervisor: Supervisor,
        memory: Memory,
        recorder: Recorder,
        database: Database,
    ) -> None:
        self.active: dict[str, Run] = {}
        self.background: set[asyncio.Task[Any]] = set()
        # Told of each run that ends or pauses. They must not wait.
        self.observers: list[Callable[[Run], None]] = []
        self._scheduler = scheduler
        self._supervisor = supervisor
        self._memory = memory
        self._recorder = recorder
        self._database = database

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """For work that outlives its call. A router that is stopping waits for it."""
        task = asyncio.create_task(work)
        self.background.add(task)
        task.add_done_callback(self.background.discard)
        return task

    async def execute(self, run: Run) -> None:
        """Leaves the answer in the run. Raises Overloaded if its only expert had no room."""
        self.active[run.id] = run
        try:
            async with asyncio.timeout(run.time_left() + _BACKSTOP_SECONDS) as run.scope:
                await self._work(run)
        except (TimeoutError, TakenOver):
            self._interrupted(run, run.stopped_for or Problem.OUT_OF_TIME)
        except StoreDown:
            self._interrupted(run, Problem.STORE_DOWN)
        except asyncio.CancelledError:
            # Either the caller has gone or, where there is none, the router is closing.
            cause = Problem.STOPPING if run.is_unattended else Problem.CANCELLED
            self._interrupted(run, run.stopped_for or cause)
            self.spawn(self._finish(run))
            raise
        except Exception:
            log.exception(
                "A run failed inside the router.", extra={"fields": {tracing.TRACE_ID: run.trace_id}}
            )
            self._interrupted(run, Problem.FAILED)
        finally:
            run.scope = None
        if _found_no_room(run):
            del self.active[run.id]
            await self.withdraw(run)
            raise Overloaded(f"{run.steps[0].problem} Nothing was started. Try again shortly.")
        if run.journal or run.request.conversation or run.answer.status == pb.STATUS_AWAITING_APPROVAL:
            await asyncio.shield(self.spawn(self._finish(run)))
        else:
            await self._finish(run)

    async def withdraw(self, run: Run) -> None:
        """The caller is told that its request was not taken, so no router may resume it."""
        if run.journal and run.journal.may_be_stored:
            self._recorder.owe(run.journal.abandon)
            with suppress(StoreDown):
                await self._recorder.flush()

    async def _work(self, run: Run) -> None:
        if run.answer.status != pb.STATUS_RUNNING:
            return  # It was taken up only to be ended.
        if run.answer.tier == pb.TIER_LOW and not run.resumed:
            run.announce_plan()
            if run.steps:
                await self._scheduler.run_step(run, run.steps[0], run.span)
            if len(run.steps) < 2 and not any(map(waits_for_person, run.steps)):
                answering.conclude(run)
                return
        await self._supervisor.supervise(run)

    def _interrupted(self, run: Run, problem: Problem) -> None:
        if run.answer.status != pb.STATUS_RUNNING:
            return
        # A durable run stays running, for this router or another to take up.
        handed_on = problem is Problem.STOPPING or (problem is Problem.STORE_DOWN and run.is_unattended)
        if not (handed_on and run.journal and run.journal.is_open):
            answering.break_off(run, problem)

    async def _finish(self, run: Run) -> None:
        try:
            stamp_duration(run.answer)
            if run.answer.status == pb.STATUS_AWAITING_APPROVAL:
                run.journal = run.journal or Journal(run, self._database)
            if run.journal:
                await self._close_journal(run, run.journal)
            else:
                self._recorder.add(run)
                await self._memory.remember(run)
        finally:
            if self.active.get(run.id) is run:
                del self.active[run.id]
        self._report(run)

    async def _close_journal(self, run: Run, journal: Journal) -> None:
        try:
            await journal.close(turn_write(run))
        except TakenOver:
            # The new owner's outcome is the one that counts.
            run.answer.status, run.answer.text, run.answer.data = pb.STATUS_RUNNING, "", ""
            del run.answer.undone[:]
        except StoreDown:
            if run.answer.status == pb.STATUS_AWAITING_APPROVAL and not run.is_unattended:
                answering.break_off(run, Problem.STORE_DOWN)
            if journal.may_be_stored:
                self._recorder.owe(partial(journal.close, turn_write(run)))
            else:
                self._recorder.add(run)

    def _report(self, run: Run) -> None:
        answer = run.answer
        fields: dict[str, Any] = {
            tracing.TRACE_ID: run.trace_id,
            tracing.ROUTE_REASON: run.route_reason,
            tracing.RUN_ID: run.id,
            "status": status_name(answer.status),
            "tier": _TIERS[answer.tier],
            "caller": answer.caller,
            "cost": answer.cost,
        }
        if run.span.is_recording():  # A call's span ends when its caller goes.
            run.span.set_attributes(fields)
        if log.isEnabledFor(logging.INFO):
            rest = {
                "experts": [step.expert for step in run.steps],
                "ms": answer.duration.ToMicroseconds() / 1_000,
            }
            log.info("request", extra={"fields": fields | rest})
        for observe in self.observers:
            observe(run)


def _found_no_room(run: Run) -> bool:
    if len(run.steps) != 1 or run.steps[0].problem_code != Problem.BUSY:
        return False
    return run.steps[0].status == pb.STEP_STATUS_SKIPPED and not run.is_unattended
