"""Scores one text against every capability, by the light features first and by the encoder when they leave doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from router_service.routing import blocks, calibration
from router_service.routing.encoders import Floats
from router_service.routing.features import TOKEN_LENGTH, Features, Tokens
from router_service.routing.ridge import Lesson, Trial, evidence
from router_service.routing.table import Table, rarity_of_terms
from router_service.routing.words import FILLER

LEADERS = 5
SPARSE_LIFT = 0.8
CLOSE_CALL = 0.2  # a lead under this is checked token by token
TOKEN_WEIGHT = 0.7
TOKEN_LUCK = 0.05  # the more texts a rival has, the better its best match is by chance
TOKEN_ROWS = 24
COUNTER_LIKENESS = 0.45
SAME_WORDING = 0.6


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


@dataclass(frozen=True, slots=True)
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

    @property
    def best(self) -> int:
        return self.leaders[0]

    @property
    def deep(self) -> bool:
        return self.features.vector is not None

    @property
    def confidence(self) -> float:
        return calibration.confidence(self.lead, self.fit)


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
        examples = {row for subject in subjects for row in subject.examples}
        self._bars = [
            calibration.Bars(trials, examples, sizes, deep=bool(stage)) for stage, trials in enumerate(stages)
        ]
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
        if request.tokens is not None and len(request.tokens) > 1:
            self._settle_close_call(request, request.tokens, scores, leaders)
        best = leaders[0]
        score = float(scores[best])
        lead = score - (max(float(scores[leaders[1]]), 0.0) if len(leaders) > 1 else 0.0)
        found = evidence(float(raw[best]), float(nearest[best]))
        bar, low = self._bars[request.vector is not None].of(best, request.foreign)
        if best in vetoed or self._only_sounds_alike(request, best, float(nearest[best])):
            found = min(found, low - 0.15)
        return Reading(
            request, scores, nearest, leaders, frozenset(vetoed), score, lead, found - bar, found < low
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

    def _only_sounds_alike(self, request: Features, capability: int, nearest: float) -> bool:
        """Whether the likeness is all in words such as "how much is", which say nothing of the subject."""
        if nearest > SAME_WORDING:
            return False
        if request.foreign < 1 or request.vector is not None:
            return FILLER.issuperset(request.words) and nearest < SAME_WORDING / 2
        # Unlike those of words, the static vectors of single characters do not find synonyms.
        content = set(request.words) - FILLER
        return all(content.isdisjoint(row.words) for row in self.subjects[capability].rows)

    def _settle_close_call(
        self, request: Features, tokens: Tokens, scores: Floats, leaders: list[int]
    ) -> None:
        """Favour the rival whose texts have a counterpart for each of the request's tokens."""
        rivals = [each for each in leaders[:3] if scores[leaders[0]] - scores[each] < CLOSE_CALL]
        if len(rivals) < 2:
            return
        known = [self._tokens_near(request, each) for each in rivals]
        if not all(known):
            return
        asked = tokens.astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", asked, asked))
        importance = lengths / (TOKEN_LENGTH * (lengths @ lengths + 1))
        matches = [
            float((asked @ np.concatenate(matrices, dtype=np.float32).T).max(axis=1) @ importance)
            - TOKEN_LUCK * math.log(len(matrices))
            for matrices in known
        ]
        for rival, match in zip(rivals, matches, strict=True):
            scores[rival] += TOKEN_WEIGHT * (match - sum(matches) / len(matches))
        leaders.sort(key=lambda each: -scores[each])

    def _tokens_near(self, request: Features, capability: int) -> list[Tokens]:
        rows = self.subjects[capability].rows
        if len(rows) > TOKEN_ROWS:
            likeness = np.array([row.static for row in rows]) @ request.static
            rows = [rows[index] for index in likeness.argsort()[-TOKEN_ROWS:]]
        return [row.tokens for row in rows if row.tokens is not None]
