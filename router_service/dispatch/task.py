"""What an expert is sent for a step."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from google.protobuf.json_format import MessageToJson

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import ExecuteRequest, Finding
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
        data=request.data,
        caller=run.caller.name,
        user=request.user,
        key=f"{run.id}/{step.id}",
        run_id=run.id,
        conversation=request.conversation,
        history=run.history,
        preferences=run.preferences,
    )
    if step.after:
        needed = set(step.after)
        finished = (
            other for other in run.steps if other.id in needed and other.status == pb.STEP_STATUS_COMPLETED
        )
        task.findings.extend(_finding(other, step) for other in finished)
    return task


def as_approved(task: ExecuteRequest) -> str:
    """The text that a person approves. A retry differs from it only in its number and its correction."""
    fixed = ExecuteRequest()
    fixed.CopyFrom(task)
    fixed.attempt, fixed.correction, fixed.route_reason = 0, "", ""
    return MessageToJson(fixed, preserving_proto_field_name=True, sort_keys=True, ensure_ascii=False)


async def off_loop_if_large(chars: int, work: Callable[[], T]) -> T:
    return work() if chars <= _INLINE_CHARS else await asyncio.to_thread(work)


def _finding(source: Step, reader: Step) -> Finding:
    finding = Finding(step=source.id, expert=source.expert, capability=source.capability)
    if reader.fields and source.data:
        finding.data = cut_to_fields(source.data, reader.fields)
    else:
        finding.text, finding.data, finding.summary = source.text, source.data, source.summary
    return finding
