"""How near is near enough, and how likely the leader is to be right.

The bar that a request must clear comes from the cards: it is set so that a few of their own examples, each
left out in turn, would be declined. Few examples say little, so then it leans on how unrelated texts score.
"""

import math
from collections.abc import Sequence

import numpy as np

from router_service.routing.encoders import Floats
from router_service.routing.features import Features

DECLINED_SHARE = 0.054
DECLINED_SHARE_OTHER_SCRIPTS = 0.02  # light features tell scope less well, so declining gains less
COVERAGE_SHARE = 0.6  # of the part that likeness plays in the evidence
EXAMPLES_TO_TRUST = 15  # with this many, the examples and the default count alike

# Heights over the evidence of a typical unrelated text, for light features and for deep ones.
_DESCRIPTION_BAR = (0.04, 0.15)
_DEFAULT_BAR = (0.12, 0.22)
_HIGHEST_BAR = (0.25, 0.38)  # examples that are all alike must not shut out a paraphrase

Tried = Sequence[tuple[Features, float]]  # texts that were left out, with their evidence


def evidence(score: float, nearest: float, coverage: float | None, foreign: float) -> float:
    """That a text is in a capability's scope at all. It runs from about 0 to 2."""
    if coverage is None:
        return score + nearest
    return score + nearest + COVERAGE_SHARE * (1 - foreign) * (coverage - nearest)


def chance(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def confidence(lead: float, fit: float, doubt: float) -> float:
    """The chance that the leader is right, given its lead over the next and its height over the bar."""
    return chance(-0.9 + 10.5 * min(lead, 0.5) + 1.3 * min(fit, 0.4) + 8 * min(fit, 0) - doubt)


def doubt(request: Features, has_examples: bool) -> float:
    """The log odds by which a lead means less in another script, or for a card with no examples."""
    return 0.5 * request.foreign + 0.6 * (not has_examples)


class Bars:
    """The evidence that each capability needs, for Latin text and for other scripts."""

    def __init__(self, examples: Tried, unrelated: Tried, sizes: Floats, deep: bool) -> None:
        self._latin = _bars(examples, unrelated, sizes, deep, foreign=False)
        self._foreign = _bars(examples, unrelated, sizes, deep, foreign=True)

    def of(self, capability: int, foreign: float) -> tuple[float, float]:
        """The bar, and the evidence under which a text is plainly about something else."""
        (bars, low), (foreign_bars, foreign_low) = self._latin, self._foreign
        bar = bars[capability] * (1 - foreign) + foreign_bars[capability] * foreign
        return bar, min(low * (1 - foreign) + foreign_low * foreign, bar)


def _bars(
    examples: Tried, unrelated: Tried, sizes: Floats, deep: bool, foreign: bool
) -> tuple[list[float], float]:
    own = [found for row, found in examples if (row.foreign > 0.5) == foreign]
    unrelated = [(row, found) for row, found in unrelated if (row.foreign > 0.5) == foreign]
    deep = deep and all(row.vector is not None for row, _ in unrelated)
    floor = float(np.median([found for _, found in unrelated]))
    lowest = bar = floor + _DESCRIPTION_BAR[deep]
    if own:
        trust = len(own) / (len(own) + EXAMPLES_TO_TRUST)
        share = DECLINED_SHARE_OTHER_SCRIPTS if foreign else DECLINED_SHARE
        around = share * np.linspace(0.5, 1.5, 5)  # steadier than one quantile
        measured = float(np.quantile(own, around, method="weibull").mean())  # unbiased for few examples
        bar = min(trust * measured + (1 - trust) * (floor + _DEFAULT_BAR[deep]), floor + _HIGHEST_BAR[deep])
    # A card with fewer examples than is usual here cannot be expected to come as near.
    richness = np.sqrt(np.minimum(sizes / np.clip(sizes.mean(), 1, 10), 1))
    bars: list[float] = np.minimum(lowest + (bar - lowest) * richness, bar).tolist()
    return bars, floor + _DEFAULT_BAR[deep]
