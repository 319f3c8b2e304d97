"""The cascade: light features settle the clear texts, and the encoder sees only the rest."""

import math
from dataclasses import dataclass, replace

from router_service.routing.classifier import Classifier, Reading
from router_service.routing.encoders import EncoderError
from router_service.routing.features import DeepFeatures, Features, light_features
from router_service.routing.keywords import Keywords
from router_service.routing.profile import Profile
from router_service.routing.spelling import Speller
from router_service.routing.words import bare, fold, respell

# Past both of these, the encoder changes about one answer in 200.
CLEAR_LEAD = 0.2
CLEAR_FIT = 0.22
NEAR_COPY = 0.68  # for a text this like an example, half the lead will do

# Rough costs in milliseconds, counted rather than timed so that the same request takes the same path.
_GLANCE_COST = 0.1
_ENCODER_COST = 0.5
_ENCODER_COST_A_CHARACTER = 0.007


@dataclass(frozen=True, slots=True)
class Knowledge:
    """All that a fit learned. Capabilities go by number, in the order of their names."""

    classifier: Classifier
    deep: DeepFeatures | None
    keywords: Keywords
    speller: Speller
    taught: dict[str, int]
    names: list[str]
    numbers: dict[str, int]


class TooSlowError(Exception):
    """The decision needs more work than the reader's allowance."""


class Reader:
    """Reads the texts of one decision, each at most once a stage."""

    def __init__(self, knowledge: Knowledge, allowance: float = math.inf) -> None:
        self.knowledge = knowledge
        self.allowance = allowance  # milliseconds of work left
        self.encoder_failed = False
        self._light: dict[str, Reading] = {}
        self._deep: dict[str, Reading] = {}

    def glance(self, text: str) -> Reading:
        """By the light features alone."""
        if text not in self._light:
            self._spend(_GLANCE_COST)
            self._light[text] = self.knowledge.classifier.read(light_features(fold(text)))
        return self._light[text]

    def read(self, text: str) -> Reading:
        """By the light features if they leave no doubt, else by the encoder too."""
        light = self.glance(text)
        bounded = light.vetoed or self.knowledge.classifier.subjects[light.best].counter_examples
        lead = CLEAR_LEAD / 2 if light.nearest[light.best] >= NEAR_COPY else CLEAR_LEAD
        if light.lead >= lead and light.fit >= CLEAR_FIT and not bounded:
            return light
        return self.study(text)

    def study(self, text: str) -> Reading:
        """By the encoder too, if there is one that can read the text."""
        light, deep = self.glance(text), self.knowledge.deep
        if deep is None or self.encoder_failed or not deep.share(light.features):
            return light
        if text not in self._deep:
            self._spend(
                _ENCODER_COST + _ENCODER_COST_A_CHARACTER * len(text) if deep.encoder.quick else 1_000
            )
            try:
                self._deep[text] = self.knowledge.classifier.read(self._encode(light.features, deep))
            except EncoderError:
                self.encoder_failed = True
                return light
        return self._deep[text]

    def rivals(self, reading: Reading) -> tuple[Profile, Profile] | None:
        """The two leading capabilities, if they are different enough to be two subjects of one text."""
        if len(reading.leaders) < 2:
            return None
        first, second = (self.knowledge.classifier.profiles[each] for each in reading.leaders[:2])
        return None if first.is_kin_of(second, reading.features) else (first, second)

    def taught(self, text: str) -> int | None:
        return self.knowledge.taught.get(bare(fold(text))) if self.knowledge.taught else None

    def keyword_holders(self, reading: Reading) -> list[int]:
        """Capabilities with a keyword in the text and no counter example against it, best first."""
        features, classifier = reading.features, self.knowledge.classifier
        if not (holders := self.knowledge.keywords.matches(features.text, features.words)):
            return []
        allowed = [each for each in sorted(holders) if not classifier.vetoes(each, features, reading.nearest)]
        return sorted(allowed, key=lambda each: -reading.scores[each])

    def _encode(self, typed: Features, deep: DeepFeatures) -> Features:
        mended = respell(typed.text, self.knowledge.speller.mend)
        if mended == typed.text:
            return deep.of_request(typed)
        # Rules go by what was typed.
        return replace(deep.of_request(light_features(mended)), text=typed.text, words=typed.words)

    def _spend(self, milliseconds: float) -> None:
        self.allowance -= milliseconds
        if self.allowance < 0:
            raise TooSlowError
