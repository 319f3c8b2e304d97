"""The supervisor: a graph that is compiled once, in which experts are data.

Its checkpoints hold a run's place in the graph. The steps themselves are in the journal, under a fence,
because nothing locks a LangGraph thread and a late writer could otherwise undo a finished step.
"""

import os
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import langsmith
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from opentelemetry import trace
from opentelemetry.trace import Span

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from router_service.planning.plans import MAX_STEPS
from router_service.runs.approvals import open_approvals
from router_service.runs.run import Run
from router_service.supervisor import answering
from router_service.supervisor.checkpoints import Checkpoints
from router_service.supervisor.consulting import Consultant
from router_service.supervisor.scheduler import Scheduler

_NAME = "supervisor"
_LIMITS: RunnableConfig = {"recursion_limit": 3 * MAX_STEPS}
# A pause writes one checkpoint. Starting the thread afresh after this many keeps a run's under 50.
_PAUSES_A_THREAD = 20


class State(TypedDict, total=False):
    waiting_for: list[str]  # approval ids


@dataclass(frozen=True, slots=True)
class Work:
    """Passed as the graph's context, which is never stored."""

    run: Run
    span: Span
    scheduler: Scheduler
    consultant: Consultant | None


async def plan(state: State, runtime: Runtime[Work]) -> State:
    await _settle_plan(runtime.context)
    return {}


async def _settle_plan(work: Work) -> None:
    run = work.run
    if any(step.status != pb.STEP_STATUS_PENDING or step.attempts or step.approvals for step in run.steps):
        return
    attributes = {tracing.GEN_AI_OPERATION: "plan", tracing.GEN_AI_AGENT_NAME: _NAME}
    with _current(run.start_span(f"plan {_NAME}", work.span, run.route_reason, attributes)) as span:
        if work.consultant:
            await work.consultant.plan(run)
        span.set_attributes({tracing.ROUTE_REASON: run.route_reason, "steps": len(run.steps)})
    run.announce_plan()


async def run_steps(state: State, runtime: Runtime[Work]) -> Command[Literal["review", "answer", "fallback"]]:
    work, run = runtime.context, runtime.context.run
    await work.scheduler.run_steps(run, work.span)
    # A node costs about as much as a call to an expert, so one with nothing to do is passed by.
    return Command(goto="review" if work.consultant or open_approvals(run.steps) else _ending(run))


async def review(
    state: State, runtime: Runtime[Work]
) -> Command[Literal["approve", "run_steps", "answer", "fallback"]]:
    work, run = runtime.context, runtime.context.run
    if waiting := open_approvals(run.steps):
        return Command(goto="approve", update={"waiting_for": [approval.id for _, approval in waiting]})
    if work.consultant and await work.consultant.add_missing(run):
        run.announce_plan()
        return Command(goto="run_steps")
    return Command(goto=_ending(run))


async def approve(state: State, runtime: Runtime[Work]) -> State:
    """The verdict is stored in the step before the run is resumed, so the resume value is only a signal."""
    interrupt(state["waiting_for"])
    return {"waiting_for": []}


async def answer(state: State, runtime: Runtime[Work]) -> State:
    work = runtime.context
    answering.conclude(work.run, await work.consultant.merge(work.run) if work.consultant else None)
    return {}


async def fallback(state: State, runtime: Runtime[Work]) -> State:
    """Nothing was completed: say what was tried and why it failed, or ask for what is missing."""
    answering.conclude(runtime.context.run)
    return {}


def _ending(run: Run) -> Literal["answer", "fallback"]:
    return "answer" if answering.results(run) else "fallback"


def build_graph(first: Literal["plan", "run_steps"] = "plan") -> StateGraph[State, Work]:
    graph = StateGraph(State, context_schema=Work)
    for node in (plan, run_steps, review, approve, answer, fallback):
        graph.add_node(node)
    for edge in [
        (START, first),
        ("plan", "run_steps"),
        ("approve", "run_steps"),
        ("answer", END),
        ("fallback", END),
    ]:
        graph.add_edge(*edge)
    return graph


class Supervisor:
    def __init__(self, scheduler: Scheduler, consultant: Consultant | None, checkpoints: Checkpoints) -> None:
        _switch_off_langsmith()
        self._scheduler = scheduler
        self._consultant = consultant
        self._checkpoints = checkpoints
        # With no model to consult, the decision's plan stands, and is not worth a node.
        self._in_memory = build_graph("plan" if consultant else "run_steps").compile(
            checkpointer=False, name=_NAME
        )
        self._checkpointed = build_graph().compile(checkpointer=checkpoints.saver, name=_NAME)

    async def supervise(self, run: Run) -> None:
        """Leaves the run ended or paused. Raises StoreDown if it must pause and cannot."""
        run.reach_tier(pb.TIER_MEDIUM)
        attributes = {tracing.GEN_AI_OPERATION: "invoke_workflow", tracing.GEN_AI_WORKFLOW_NAME: _NAME}
        with _current(
            run.start_span(f"invoke_workflow {_NAME}", run.span, run.route_reason, attributes)
        ) as span:
            work = Work(run, span, self._scheduler, self._consultant)
            if not any(step.approvals for step in run.steps):
                if not self._consultant:
                    await _settle_plan(work)
                # Most runs never pause, and are spared the checkpointer. One that does goes on below.
                await self._in_memory.ainvoke({}, _LIMITS, context=work)
            if run.answer.status == pb.STATUS_RUNNING:
                await self._continue_on_thread(work)
            span.set_attribute(tracing.ROUTE_REASON, run.route_reason)

    async def _continue_on_thread(self, work: Work) -> None:
        run = work.run
        config: RunnableConfig = {**_LIMITS, "configurable": {"thread_id": run.id}}
        verdicts = sum(bool(approval.verdict) for step in run.steps for approval in step.approvals)
        async with self._checkpoints.thread(run.id, afresh=verdicts % _PAUSES_A_THREAD == 0):
            pending = (await self._checkpointed.aget_state(config)).interrupts
            start: State | Command[Any] = Command(resume={pending[0].id: True}) if pending else State()
            await self._checkpointed.ainvoke(start, config, context=work, durability="exit")
        if run.answer.status == pb.STATUS_RUNNING:
            answering.pause(run)


def _switch_off_langsmith() -> None:
    """Variables left in the environment would send runs there, and these two would make every run raise."""
    langsmith.configure(enabled=False)
    for name in ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"):
        os.environ.pop(name, None)


def _current(span: Span) -> Any:
    return trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False)
