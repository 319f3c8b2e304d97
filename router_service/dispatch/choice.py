"""Which of a capability's experts to try first: the lowest expected cost among those that are fast enough."""

from collections.abc import Sequence
from dataclasses import dataclass

from expert_sdk.v1 import router_pb2

FEEDBACK_SECONDS = 7 * 86_400
FEEDBACK_SCORES = {
    router_pb2.FEEDBACK_LIKED: 1.0,
    router_pb2.FEEDBACK_ADOPTED: 1.0,
    router_pb2.FEEDBACK_ASKED_AGAIN: 0.3,
    router_pb2.FEEDBACK_DISLIKED: 0.0,
}
_HEAD_START_SCORES = 5


@dataclass(frozen=True, slots=True)
class Standing:
    """What is known of one expert."""

    price: float
    success_rate: float
    satisfaction: float
    seconds: float
    declared_seconds: float
    deserves_trial: bool
    last_tried: float

    @property
    def expected_cost(self) -> float:
        return self.price / (self.success_rate * self.satisfaction)


def satisfaction(scores: int, total: float) -> float:
    return (total + _HEAD_START_SCORES) / (scores + _HEAD_START_SCORES)


def choose(standings: Sequence[Standing], target: float) -> tuple[int, str]:
    """The winner's position, and the reason's code."""
    positions = range(len(standings))
    fast = [at for at in positions if standings[at].seconds <= target]
    if fast:
        # Equals take turns, and free experts are told apart by their records.
        best = min(
            fast,
            key=lambda at: (
                standings[at].expected_cost,
                -standings[at].success_rate,
                standings[at].last_tried,
            ),
        )
        reason, to_beat = "lowest_expected_cost", standings[best].expected_cost
    else:
        best = min(positions, key=lambda at: standings[at].seconds)
        reason, to_beat = "fastest", float("inf")
    hopefuls = [
        at
        for at, other in enumerate(standings)
        if other.deserves_trial
        and other.declared_seconds <= target
        and other.price / other.satisfaction <= to_beat
    ]
    trial = min(hopefuls, key=lambda at: (standings[at].price, standings[at].last_tried), default=best)
    return (best, reason) if trial == best else (trial, "trial")


def why_not(loser: Standing, winner: Standing, target: float) -> str:
    if loser.seconds > target:
        return f"Takes about {loser.seconds:.2g} s, over the tier's target of {target:g} s."
    if loser.expected_cost > winner.expected_cost:
        return f"Expected cost {loser.expected_cost:.3g}, against {winner.expected_cost:.3g}."
    return "It is the other's turn."
