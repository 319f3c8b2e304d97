"""What `stream` yields. Tell them apart by class, or by `kind`."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from expert_sdk.answer import Answer, Step


@dataclass(slots=True)
class DecisionEvent:
    """The request was routed. The answer has its ids, tier and reason, and no steps yet."""

    kind: ClassVar[Literal["decision"]] = "decision"
    answer: Answer


@dataclass(slots=True)
class PlanEvent:
    """The plan was made or changed."""

    kind: ClassVar[Literal["plan"]] = "plan"
    steps: list[Step]


@dataclass(slots=True)
class StepStartEvent:
    kind: ClassVar[Literal["step_start"]] = "step_start"
    step: Step


@dataclass(slots=True)
class TextEvent:
    """A piece of one step's text. Pieces of parallel steps interleave."""

    kind: ClassVar[Literal["text"]] = "text"
    text: str
    step_id: str


@dataclass(slots=True)
class RetryEvent:
    """A step is tried again. Discard its text so far."""

    kind: ClassVar[Literal["retry"]] = "retry"
    step_id: str
    expert: str
    problem: str


@dataclass(slots=True)
class StepEndEvent:
    """The step's text and data are left out; the answer has them."""

    kind: ClassVar[Literal["step_end"]] = "step_end"
    step: Step


@dataclass(slots=True)
class AnswerEvent:
    """The last event: the run ended or paused."""

    kind: ClassVar[Literal["answer"]] = "answer"
    answer: Answer


Event = DecisionEvent | PlanEvent | StepStartEvent | TextEvent | RetryEvent | StepEndEvent | AnswerEvent
