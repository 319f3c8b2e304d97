"""What goes into a routing decision and what comes out. Plain data, cheap to import."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Turn:
    """An earlier request of the conversation. `capability` is empty if nobody took it."""

    text: str
    capability: str
    answer: str
    needs_input: bool = False


@dataclass(frozen=True, slots=True)
class Part:
    """One capability's share of a request. A lone part's text is the request, unchanged."""

    capability: str
    text: str
    confidence: float
    after: tuple[int, ...] = ()  # indexes of the parts whose findings it needs


@dataclass(frozen=True, slots=True)
class Score:
    """How well a capability fits a text, and why it won or lost."""

    capability: str
    score: float
    note: str = ""


@dataclass(frozen=True, slots=True)
class Decision:
    """Where a request should go."""

    parts: tuple[Part, ...]  # empty when declined
    unmatched: tuple[str, ...]  # clauses that clearly ask for something nobody offers
    best: str  # top capability for the whole text, declined or not; empty with no cards
    confidence: float  # 0 to 1: the chance that the parts name the right capabilities
    sure: bool  # false when a second opinion is worth its cost
    stage: str  # keyword, taught, fast, encoder or conversation
    code: str  # the route_reason to aggregate by
    reason: str  # the route_reason for people; never holds request text
    scores: tuple[Score, ...]  # the best few, best first
    runner_up: str  # another capability that plausibly fits the whole text, or empty


@dataclass(frozen=True, slots=True)
class Overlap:
    """`capability` would take these examples of `other`."""

    capability: str
    other: str
    examples: tuple[str, ...]
