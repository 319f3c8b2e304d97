"""Whether a request carries on the conversation or starts something new."""

from collections.abc import Sequence
from dataclasses import dataclass

from router_service.routing import phrasing
from router_service.routing.classifier import Reading
from router_service.routing.decision import Turn
from router_service.routing.features import READ_CHARS, light_features
from router_service.routing.reader import Reader
from router_service.routing.words import content_of, fold, length_of


@dataclass(frozen=True, slots=True)
class Thread:
    """All of a conversation that a decision depends on: the latest turn that an expert took."""

    capability: int
    said: str  # the start of the request and the end of the answer
    asked: bool  # the answer ended in a question
    needs_input: bool


def thread_of(history: Sequence[Turn], numbers: dict[str, int]) -> Thread | None:
    for turn in reversed(history):
        if turn.capability in numbers:
            answer = fold(turn.answer[-READ_CHARS // 2 :])
            said = f"{fold(turn.text[: READ_CHARS // 2])} {answer}"
            return Thread(numbers[turn.capability], said, answer.endswith("?"), turn.needs_input)
    return None


def odds_of_staying(text: str, thread: Thread, reader: Reader) -> float:
    """The log odds that the request is for the capability of the last turn."""
    reading = reader.read(text)
    return 10 * (0.4 + float(reading.scores[thread.capability]) - reading.score) + 10 * thread.needs_input
