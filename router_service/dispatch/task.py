"""What an expert is sent for a step."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from google.protobuf.json_format import MessageToJson

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from expert_sdk.v1.run_pb2 import Step
from router_service.planning.plans import cut_to_fields
from router_service.runs.run import Run

T = TypeVar("T")

_INLINE_CHARS = 16 * 1024


def task_for(run: Run, step: Step) -> ExecuteRequest:
    """Without what differs between attempts."""
    request = run.request
    task = ExecuteRequest(
        text=step.task,
        request=request.text,
        caller=run.caller.name,
        user=request.user,
        data=request.data,
        key=f"{run.id}/{step.id}",
        run_id=run.id,
        conversation=request.conversation,
        history=run.history,
        preferences=run.preferences,
    )
    if step.after:
        for source in _sources(run, step):
            _add_finding(task, source, step.fields)
    return task


def chars_to_cut(run: Run, step: Step) -> int:
    """How much JSON `task_for` will have to read."""
    return sum(len(source.data) for source in _sources(run, step)) if step.fields else 0


def as_approved(task: ExecuteRequest) -> str:
    """The text that a person approves. A retry differs from it only in its number and its correction."""
    fixed = ExecuteRequest()
    fixed.CopyFrom(task)
    fixed.attempt, fixed.correction, fixed.route_reason = 0, "", ""
    return MessageToJson(fixed, preserving_proto_field_name=True, sort_keys=True, ensure_ascii=False)


async def off_loop_if_large(chars: int, work: Callable[[], T]) -> T:
    return work() if chars <= _INLINE_CHARS else await asyncio.to_thread(work)


def _sources(run: Run, step: Step) -> list[Step]:
    needed = set(step.after)
    return [other for other in run.steps if other.id in needed and other.status == pb.STEP_STATUS_COMPLETED]


def _add_finding(task: ExecuteRequest, source: Step, fields: Sequence[str]) -> None:
    """Naming fields withholds all else, text and summary too, since those may repeat what was cut."""
    finding = task.findings.add(step=source.id, expert=source.expert, capability=source.capability)
    if not fields:
        finding.text, finding.data, finding.summary = source.text, source.data, source.summary
    elif source.data:
        finding.data = cut_to_fields(source.data, fields)
