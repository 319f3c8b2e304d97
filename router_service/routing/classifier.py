"""Scores one text against every capability, by the light features first and by the encoder when they leave doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from router_service.routing import blocks, calibration
from router_service.routing.encoders import Floats
from router_service.routing.features import Features, Ints
from router_service.routing.profile import Profile
from router_service.routing.ridge import Lesson, Trial
from router_service.routing.table import Table, rarity_of_terms
from router_service.routing.tokenwise import Counterparts, TokenPool
from router_service.routing.words import FILLER, subject_of

LEADERS = 5
SPARSE_LIFT = 0.8
CLOSE_CALL = 0.2  # a lead under this is checked token by token
TOKEN_WEIGHT = 0.7
COUNTER_LIKENESS = 0.45
SAME_WORDING = 0.6
COVERING_ROWS = 5
CIRCUMSTANCE_WORTH = 0.2
CALIBRATION_ROWS = 1_500  # an even sample of this many examples sets the bar as well as all would


@dataclass(frozen=True, slots=True)
class Subject:
    """All that the cards say of one capability."""

    name: str
    examples: Sequence[Features]
    descriptions: Sequence[Features]  # with the name and the keywords
    counter_examples: Sequence[Features]

    @property
    def rows(self) -> list[Features]:
        return [*self.examples, *self.descriptions]


@dataclass(slots=True)
class Reading:
    """What the classifier makes of one text."""

    features: Features
    scores: Floats  # one a capability
    nearest: Floats  # the similarity of each capability's closest text
    leaders: list[int]  # the best few capabilities, best first
    vetoed: frozenset[int]  # ruled out by their counter examples
    score: float  # of the leader
    lead: float  # over the next best
    fit: float  # above 0 when the leader is near enough to be given the request
    unrelated: bool  # plainly about something that no card is
    doubt: float  # log odds to take from the confidence

    @property
    def best(self) -> int:
        return self.leaders[0]

    @property
    def second_score(self) -> float:
        return self.score - self.lead

    @property
    def deep(self) -> bool:
        return self.features.vector is not None

    @property
    def confidence(self) -> float:
        return calibration.confidence(self.lead, self.fit, self.doubt)


class Classifier:
    """Immutable once built. Capabilities are numbered as the subjects are."""

    def __init__(self, subjects: Sequence[Subject], background: Sequence[Features]) -> None:
        self.subjects = subjects
        rows = [row for subject in subjects for row in subject.rows]
        self._rarity = rarity_of_terms([*rows, *background])
        deep = any(row.vector is not None for row in background)
        lessons = [Lesson(number, subject.rows) for number, subject in enumerate(subjects)]
        self._blocks = blocks.Blocks(lessons, background, self._rarity)
        stages = list(zip(*(block.fit(deep) for block in self._blocks.all), strict=True))
        self.trials: Sequence[Trial] = stages[-1]
        sizes = np.array([len(subject.examples) for subject in subjects], np.float32)
        self._lift: Floats = (SPARSE_LIFT / (1 + sizes**2 / 2)).astype(np.float32)
        self.profiles = [Profile(subject.rows) for subject in subjects]
        self._pools = [TokenPool(subject.rows) for subject in subjects]
        self._bars = [self._calibrate(trials, sizes, deep=bool(stage)) for stage, trials in enumerate(stages)]
        self._counters: dict[int, Table] = {}

    def read(self, request: Features) -> Reading:
        raw, nearest = self._blocks.score(request)
        scores = raw + self._lift * nearest
        leaders = blocks.leaders(scores, LEADERS)
        vetoed: set[int] = set()
        while fresh := [
            each for each in leaders if each not in vetoed and self.vetoes(each, request, nearest)
        ]:
            vetoed.update(fresh)
            scores[fresh] = np.minimum(scores[fresh], 0) - 1
            leaders = blocks.leaders(scores, LEADERS)
        counterparts = Counterparts(request, self._pools) if request.tokens is not None else None
        if counterparts:
            _settle_close_call(counterparts, scores, leaders)
        best = leaders[0]
        score = float(scores[best])
        lead = score - (max(float(scores[leaders[1]]), 0.0) if len(leaders) > 1 else 0.0)
        coverage = self._coverage(counterparts, best) if counterparts else None
        found = calibration.evidence(float(raw[best]), float(nearest[best]), coverage, request.foreign)
        bar, low = self._bars[request.vector is not None].of(best, request.foreign)
        if best in vetoed or self._only_sounds_alike(request, best, float(nearest[best])):
            found = min(found, low - 0.15)
        elif self._shares_only_circumstance(request, best, float(nearest[best])):
            found -= CIRCUMSTANCE_WORTH
        doubt = calibration.doubt(request, bool(self.subjects[best].examples))
        return Reading(
            request, scores, nearest, leaders, frozenset(vetoed), score, lead, found - bar, found < low, doubt
        )

    def vetoes(self, capability: int, request: Features, nearest: Floats) -> bool:
        """Whether the request is more like a counter example of the capability than like its examples."""
        counter_examples = self.subjects[capability].counter_examples
        if not counter_examples:
            return False
        if capability not in self._counters:
            self._counters[capability] = Table(counter_examples, self._rarity)
        likeness = float(self._counters[capability].similarities(request).max())
        return likeness > max(float(nearest[capability]), COUNTER_LIKENESS)

    def _coverage(self, counterparts: Counterparts, capability: int) -> float | None:
        """A few texts cannot be expected to hold a counterpart for most of a request."""
        return counterparts.coverage(capability) if len(self._pools[capability]) >= COVERING_ROWS else None

    def _only_sounds_alike(self, request: Features, capability: int, nearest: float) -> bool:
        """Whether the likeness is all in words such as "how much is", which say nothing of the subject."""
        if nearest > SAME_WORDING:
            return False
        if request.foreign < 1 or request.vector is not None:
            return FILLER.issuperset(request.words) and nearest < SAME_WORDING / 2
        # Unlike those of words, the static vectors of single characters do not find synonyms.
        return self.profiles[capability].words.isdisjoint(set(request.words) - FILLER)

    def _shares_only_circumstance(self, request: Features, capability: int, nearest: float) -> bool:
        """Whether a Chinese text has nothing in common with the capability but words such as "tomorrow"."""
        if nearest > SAME_WORDING or request.foreign < 1 or request.vector is not None:
            return False
        return self.profiles[capability].subject.isdisjoint(subject_of(request.text))

    def _calibrate(self, trials: Sequence[Trial], sizes: Floats, deep: bool) -> calibration.Bars:
        examples = {row for subject in self.subjects for row in subject.examples}
        stride = max(math.ceil(len(examples) / CALIBRATION_ROWS), 1)
        own: list[tuple[Features, float]] = []
        unrelated: list[tuple[Features, float]] = []
        for trial in trials:
            places = [place for place, row in enumerate(trial.rows) if row in examples][::stride]
            rows = [trial.rows[place] for place in places]
            own += self._try(rows, trial.scores[places], trial.nearest[places], trial.capabilities, deep)
        for trial in trials[::stride]:
            unrelated += self._try(
                trial.background, trial.background_scores, trial.background_nearest, trial.capabilities, deep
            )
        return calibration.Bars(own, unrelated, sizes, deep)

    def _try(
        self, rows: Sequence[Features], scores: Floats, nearest: Floats, capabilities: Ints, deep: bool
    ) -> calibration.Tried:
        """The evidence that each text, left out, would have had for its leader."""
        tried = []
        for place, (row, column) in enumerate(zip(rows, scores.argmax(axis=1), strict=True)):
            coverage = self._coverage(Counterparts(row, self._pools), capabilities[column]) if deep else None
            score, near = float(scores[place, column]), float(nearest[place, column])
            tried.append((row, calibration.evidence(score, near, coverage, row.foreign)))
        return tried


def _settle_close_call(counterparts: Counterparts, scores: Floats, leaders: list[int]) -> None:
    """Favour the rival whose texts have a counterpart for each of the request's tokens."""
    rivals = [each for each in leaders[:3] if scores[leaders[0]] - scores[each] < CLOSE_CALL]
    if len(rivals) < 2:
        return
    matches = [match for each in rivals if (match := counterparts.match(each)) is not None]
    if len(matches) < len(rivals):
        return
    for rival, match in zip(rivals, matches, strict=True):
        scores[rival] += TOKEN_WEIGHT * (match - sum(matches) / len(matches))
    leaders.sort(key=lambda each: -scores[each])
