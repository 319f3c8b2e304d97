"""How near is near enough, and how likely the leader is to be right."""

import math
from collections.abc import Sequence, Set
from typing import TypeVar

import numpy as np

from router_service.routing.encoders import Floats
from router_service.routing.features import Features
from router_service.routing.ridge import Trial

Number = TypeVar("Number", float, Floats)


def evidence(score: Number, nearest: Number) -> Number:
    return score + nearest


def chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def confidence(lead: float, fit: float) -> float:
    return chance(-0.3 + 7 * lead + 2 * fit)


class Bars:
    def __init__(self, trials: Sequence[Trial], examples: Set[Features], sizes: Floats, deep: bool) -> None:
        self._bar = 0.45

    def of(self, capability: int, foreign: float) -> float:
        return self._bar
