"""Whether a request carries on the conversation or starts something new."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from router_service.routing import phrasing
from router_service.routing.classifier import Reading
from router_service.routing.clauses import Joint, marked_cuts
from router_service.routing.decision import Turn
from router_service.routing.features import light_features
from router_service.routing.reader import Reader
from router_service.routing.words import content_of, fold, length_of, words_of

CERTAIN = 4.0  # log odds
UNCHALLENGED = 2.0  # no other capability would take the text
UNRELATED = 0.14
SAID_CHARS = 200

_DISMISSES = re.compile(r"never ?mind|forget (?:it|that)|算了", re.IGNORECASE)
_HOW_MUCH = re.compile(r"\bhow (?:long|often|far)\b|多[久长]")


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
            answer = fold(turn.answer[-SAID_CHARS:])
            said = f"{fold(turn.text[:SAID_CHARS])} {answer}"
            return Thread(numbers[turn.capability], said, answer.endswith("?"), turn.needs_input)
    return None


def odds_of_staying(text: str, thread: Thread, reader: Reader) -> float:
    """The log odds that the text is for the capability of the last turn."""
    content = length_of(content_of(reader.glance(text).features.words))
    asks, leans = phrasing.asks(text), phrasing.leans_on_context(text)
    if (thread.needs_input and not asks) or (not content and (leans or not asks)):
        return CERTAIN
    reading = reader.read(text)
    if holders := reader.keyword_holders(reading):
        return CERTAIN if thread.capability in holders else -CERTAIN
    if reading.best == thread.capability and reading.fit >= 0:
        return CERTAIN
    if reader.knowledge.classifier.vetoes(thread.capability, reading.features, reading.nearest):
        return -CERTAIN
    if _names_no_subject(reading, reader):
        return UNCHALLENGED
    nearest = float(reading.nearest[thread.capability])
    echo = float(light_features(thread.said).static @ reading.features.static)
    stands_alone = asks and not leans and content + ("a" in reading.features.words) >= 2
    if stands_alone and reading.unrelated and max(nearest, echo) < UNRELATED:
        return -CERTAIN  # a new subject, and one that nobody offers
    if reading.fit < 0:
        return UNCHALLENGED
    # A logistic model, fitted on public dialogues and rounded.
    return (
        4.2
        - 6 * reading.score
        - 15 * min(reading.fit, 0.35)
        + 13 * nearest
        + 2 * echo
        - 1.3 * min(content, 3)
        - 1.5 * asks
        + 1.2 * leans
        + 1.5 * thread.asked
        + 1.5 * (thread.asked and not asks)
        + 4 * thread.needs_input
    )


def reply_and_request(text: str, thread: Thread, reader: Reader) -> tuple[str, str] | None:
    """The two halves of "yes, and also close the ticket", when an expert has asked for input."""
    for cut in sorted(marked_cuts(text), key=lambda cut: cut.joint is Joint.AND):
        reply, rest = text[: cut.start].strip(), text[cut.end :].strip()
        if phrasing.asks(reply) or _DISMISSES.search(reply):
            return None
        bare_reply = not content_of(words_of(fold(reply)))
        announced = cut.joint in (Joint.THEN, Joint.ALSO) or (cut.joint is Joint.AND and bare_reply)
        if announced and phrasing.asks_at_once(rest):
            reading = reader.read(rest)
            if reading.best != thread.capability and reading.fit > 0.1:
                return reply, rest
    return None


def _names_no_subject(reading: Reading, reader: Reader) -> bool:
    """Whether only its form is like the leader's examples, as "how long will that take?" is like any "how long"."""
    subject = content_of(words_of(_HOW_MUCH.sub("", reading.features.text)))
    if not subject:
        return True
    known = reader.knowledge.classifier.profiles[reading.best].words
    return (
        phrasing.points_back(reading.features.text) and length_of(subject) <= 1 and known.isdisjoint(subject)
    )
