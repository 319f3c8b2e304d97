"""Routes cases, with the server's own decision code or by asking a running router."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from expert_sdk.card import Card
from expert_sdk.client import Client
from expert_sdk.task import Turn as SdkTurn
from router_service.evaluation.files import Case
from router_service.routing.decision import Turn

if TYPE_CHECKING:
    from router_service.routing.decider import Decider


@dataclass(frozen=True, slots=True)
class Route:
    """Where one case would go."""

    capabilities: tuple[str, ...]  # empty when declined and there is no fallback expert
    best: str
    confidence: float
    stage: str
    seconds: float


class Names:
    """Cases may name experts or capabilities. Scores are by capability, and predictions by expert."""

    def __init__(self, cards: Sequence[Card]) -> None:
        dearest_first = sorted(cards, key=lambda card: (card.cost_level, card.name), reverse=True)
        self._experts = {card.capability: card.name for card in dearest_first}
        exact = {card.name: card.capability for card in cards} | {name: name for name in self._experts}
        self._capabilities = {name.lower(): capability for name, capability in exact.items()} | exact
        self.fallbacks = tuple(
            dict.fromkeys(card.capability for card in reversed(dearest_first) if card.fallback)
        )

    def capability(self, name: str) -> str:
        return self._capabilities.get(name) or self._capabilities.get(name.lower(), name)

    def expert(self, capability: str) -> str:
        """The cheapest expert that offers it."""
        return self._experts.get(capability, capability)

    def lacks(self, name: str) -> bool:
        return bool(self._experts) and self.capability(name) not in self._experts

    def history(self, case: Case) -> list[SdkTurn]:
        return [
            replace(turn, capability=self.capability(turn.capability or turn.expert)) for turn in case.history
        ]


def route_locally(decider: "Decider", names: Names, case: Case) -> Route:
    history = [
        Turn(turn.text, turn.capability, turn.answer, turn.needs_input) for turn in names.history(case)
    ]
    started = time.perf_counter()
    decision = decider.decide_now(case.text, history)
    seconds = time.perf_counter() - started
    capabilities = tuple(dict.fromkeys(part.capability for part in decision.parts)) or names.fallbacks[:1]
    return Route(capabilities, decision.best, decision.confidence, decision.stage, seconds)


def route_remotely(client: Client, names: Names, case: Case) -> Route:
    """Calls no expert. The time is that of the whole call."""
    started = time.perf_counter()
    explanation = client.explain(case.text, history=names.history(case))
    seconds = time.perf_counter() - started
    capabilities = tuple(dict.fromkeys(step.capability for step in explanation.steps))
    best = explanation.scores[0].capability if explanation.scores else ""
    return Route(capabilities, best, explanation.confidence, explanation.stage, seconds)
