"""How a run is laid out in the store, and which of its text is kept."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from expert_sdk import tracing
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import Turn
from expert_sdk.v1.router_pb2 import AskRequest
from expert_sdk.v1.run_pb2 import Answer
from router_service.runs.run import Run
from router_service.store.tables import seconds_of

# A model wrote these steps' reasons, so they may quote the request.
_MODEL_REASONS = frozenset({"model_plan", "replan", "cycle_merged"})


@dataclass(frozen=True, slots=True)
class Inputs:
    """What a run was given. It holds no secret: the caller is looked up again by name."""

    request: AskRequest
    history: Sequence[Turn]
    preferences: Mapping[str, str]
    seconds: float
    trace: Mapping[str, str]

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.request, run.history, run.preferences, run.seconds, dict(tracing.inject(run.span)))

    def encode(self) -> bytes:
        request, *history = (
            base64.b64encode(m.SerializeToString()).decode() for m in (self.request, *self.history)
        )
        rest = {"preferences": dict(self.preferences), "seconds": self.seconds, "trace": self.trace}
        return json.dumps({"request": request, "history": history, **rest}).encode()

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        stored = json.loads(encoded)
        request = AskRequest.FromString(base64.b64decode(stored["request"]))
        history = [Turn.FromString(base64.b64decode(turn)) for turn in stored["history"]]
        return cls(request, history, stored["preferences"], stored["seconds"], stored["trace"])


def request_digest(request: AskRequest) -> str:
    """Covers what is asked, and not how: a repeat may differ in tier, budget or waiting."""
    asked = AskRequest(
        **{
            name: getattr(request, name)
            for name in ("text", "data", "expert", "plan", "conversation", "user")
        }
    )
    if asked.data:  # A caller's maps may have no fixed order.
        asked.data = json.dumps(json.loads(asked.data), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(asked.SerializeToString(deterministic=True)).hexdigest()


def summary_of(answer: Answer) -> bytes:
    summary = copy_of(answer)
    summary.text = summary.data = ""
    del summary.undone[:]
    for step in summary.steps:
        step.task = step.text = step.data = step.summary = step.question = ""
        if step.route_reason in _MODEL_REASONS:
            step.route_detail = ""
        for approval in step.approvals:
            approval.input = ""
    return summary.SerializeToString()


def standing(answer: Answer) -> dict[str, Any]:
    """The columns that follow a run as it goes."""
    experts = {attempt.expert for step in answer.steps for attempt in step.attempts}
    experts.update(step.expert for step in answer.steps if step.expert)
    return {
        "status": answer.status,
        "tier": answer.tier,
        "route_reason": answer.route_reason,
        "experts": f" {' '.join(sorted(experts))} ",
        "summary": summary_of(answer),
    }


def identity(answer: Answer) -> dict[str, Any]:
    return {"id": answer.run_id, "caller": answer.caller, "started": seconds_of(answer.start_time)}


def at_end(run: Run, now: float) -> dict[str, Any]:
    """Text outlives a run only if somebody may come back for it."""
    request, settings = run.request, run.settings
    wanted_later = request.record or request.request_id or request.detach or run.resumed
    keep_seconds = settings.run_retention_seconds if request.record else settings.text_retention_seconds
    return {
        "answer": run.answer.SerializeToString() if wanted_later else None,
        "inputs": Inputs.of(run).encode() if request.record else None,
        "text_expires": now + keep_seconds if wanted_later else None,
    }


def copy_of(answer: Answer) -> Answer:
    copy = Answer()
    copy.CopyFrom(answer)
    return copy


def has_ended(answer: Answer) -> bool:
    return answer.status not in (pb.STATUS_RUNNING, pb.STATUS_AWAITING_APPROVAL)
