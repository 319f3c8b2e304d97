"""Runs an expert with no router and no network, through the same code as a real call."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from expert_sdk import json_text
from expert_sdk.declaration import Expert
from expert_sdk.invocation import BrokenReply as BrokenReply
from expert_sdk.invocation import Invocation
from expert_sdk.result import Need, Result
from expert_sdk.task import DEFAULT_SECONDS, Finding, Task, Turn
from expert_sdk.v1 import expert_pb2


class TaskFields(TypedDict, total=False):
    request: str
    findings: Sequence[Finding]
    history: Sequence[Turn]
    preferences: Mapping[str, str]
    data: Any
    caller: str
    user: str
    key: str
    attempt: int
    correction: str
    conversation: str
    run_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply(Result):
    """What the router would get: the whole text, the pieces that it came in, and data as JSON leaves it."""

    pieces: Sequence[str] = ()


def run_expert(
    expert: Expert[Any], text: str, *, timeout: float = DEFAULT_SECONDS, **fields: Unpack[TaskFields]
) -> Reply:
    """The function's own exceptions come through unchanged. Past the timeout it raises TimeoutError."""
    return asyncio.run(run_expert_async(expert, text, timeout=timeout, **fields))


async def run_expert_async(
    expert: Expert[Any], text: str, *, timeout: float = DEFAULT_SECONDS, **fields: Unpack[TaskFields]
) -> Reply:
    """`run_expert` for async tests."""
    if not isinstance(expert, Expert):
        raise TypeError(f"{expert!r:.80} is not an expert. Put @expert on it.")
    fields["data"] = json_text.parse(json_text.dump(fields.get("data")), "data")
    task = Task(text, deadline=time.monotonic() + timeout, **fields)
    pieces: list[str] = []
    async with asyncio.timeout(timeout):
        last_text, result = await Invocation(expert, task, pieces.append).run()
    if last_text:
        pieces.append(last_text)
    result = result or expert_pb2.Result()
    return Reply(
        "".join(pieces),
        pieces=pieces,
        data=json_text.parse(result.data, "data") if result.data else None,
        summary=result.summary,
        cost=result.cost if result.HasField("cost") else None,
        settles=result.settles,
        needs_input=result.needs_input,
        needs=[Need(need.text, need.capability) for need in result.needs],
    )
