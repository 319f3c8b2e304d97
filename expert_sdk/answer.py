"""What the router answers, as plain objects. The .proto files describe each field.

JSON is parsed, enums are strings, durations are seconds and times are in UTC.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class Tier(StrEnum):
    UNSPECIFIED = ""
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


class Status(StrEnum):
    UNSPECIFIED = ""
    COMPLETED = "completed"
    PARTIAL = "partial"
    NEEDS_INPUT = "needs_input"
    AWAITING_APPROVAL = "awaiting_approval"
    RUNNING = "running"
    OUT_OF_SCOPE = "out_of_scope"
    FAILED = "failed"
    CANCELLED = "cancelled"


class StepStatus(StrEnum):
    UNSPECIFIED = ""
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    DEGRADED = "degraded"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"
    AWAITING_APPROVAL = "awaiting_approval"
    NEEDS_INPUT = "needs_input"
    SUPERSEDED = "superseded"


class ApprovalKind(StrEnum):
    UNSPECIFIED = ""
    CALL = "call"
    RETRY = "retry"
    DISAGREEMENT = "disagreement"


class Verdict(StrEnum):
    UNSPECIFIED = ""
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"


@dataclass(slots=True, kw_only=True)
class Attempt:
    """One try of a step on an instance."""

    expert: str = ""
    version: str = ""
    instance: str = ""
    route_reason: str = ""
    outcome: str = ""
    problem: str = ""
    start_time: datetime | None = None
    duration: float = 0.0
    cost: float = 0.0
    idempotent: bool = False


@dataclass(slots=True, kw_only=True)
class Approval:
    """A question for a person. Its verdict is empty while it is open."""

    id: str = ""
    kind: ApprovalKind = ApprovalKind.UNSPECIFIED
    question: str = ""
    expert: str = ""
    version: str = ""
    input: Any = None
    input_digest: str = ""
    expire_time: datetime | None = None
    verdict: Verdict = Verdict.UNSPECIFIED
    decided_by: str = ""
    decide_time: datetime | None = None
    comment: str = ""


@dataclass(slots=True, kw_only=True)
class Step:
    """One piece of a plan, with its own output."""

    id: str = ""
    capability: str = ""
    task: str = ""
    after: list[str] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    route_reason: str = ""
    route_detail: str = ""
    status: StepStatus = StepStatus.UNSPECIFIED
    expert: str = ""
    version: str = ""
    text: str = ""
    data: Any = None
    summary: str = ""
    problem: str = ""
    attempts: list[Attempt] = field(default_factory=list)
    approvals: list[Approval] = field(default_factory=list)
    named_expert: str = ""
    question: str = ""
    settles: bool = False
    cross_check: str = ""
    round: int = 0
    problem_code: str = ""


@dataclass(slots=True, kw_only=True)
class Answer:
    """A run as it stands."""

    text: str = ""
    status: Status = Status.UNSPECIFIED
    tier: Tier = Tier.UNSPECIFIED
    route_reason: str = ""
    route_detail: str = ""
    trace_id: str = ""
    run_id: str = ""
    steps: list[Step] = field(default_factory=list)
    data: Any = None
    cost: float = 0.0
    undone: list[str] = field(default_factory=list)
    start_time: datetime | None = None
    duration: float = 0.0
    confidence: float = 0.0
    model_calls: int = 0
    caller: str = ""
    trace_url: str = ""

    @property
    def open_approvals(self) -> list[Approval]:
        """What a paused run waits for."""
        return [approval for step in self.steps for approval in step.approvals if not approval.verdict]


@dataclass(slots=True, kw_only=True)
class Score:
    """How well a capability fits a request."""

    capability: str = ""
    score: float = 0.0
    note: str = ""


@dataclass(slots=True, kw_only=True)
class Candidate:
    """An expert that could do a step, and why it won or lost."""

    capability: str = ""
    expert: str = ""
    expected_cost: float = 0.0
    note: str = ""


@dataclass(slots=True, kw_only=True)
class Explanation:
    """Where a request would go."""

    tier: Tier = Tier.UNSPECIFIED
    route_reason: str = ""
    route_detail: str = ""
    confidence: float = 0.0
    scores: list[Score] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)
    stage: str = ""
    mermaid: str = ""
