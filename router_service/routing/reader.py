"""The cascade: light features settle the clear texts, and the encoder sees only the rest."""

import math
from dataclasses import dataclass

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


class UnencodedError(Exception):
    """The decision can go on once `Reader.encode` has been called with this text."""

    def __init__(self, text: str) -> None:
        self.text = text


class Reader:
    """Reads the texts of one decision, each at most once a stage, so a decision that is broken off loses little.

    With an allowance it is on the event loop, and leaves it to its caller when to run the encoder.
    """

    def __init__(self, knowledge: Knowledge, allowance: float = math.inf) -> None:
        self.knowledge = knowledge
        self.allowance = allowance  # milliseconds of work left
        self.encoder_failed = False
        self._light: dict[str, Reading] = {}
        self._encoded: dict[str, Features] = {}
        self._deep: dict[str, Reading] = {}

    def glance(self, text: str) -> Reading:
        """By the light features alone."""
        text = text.strip()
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
        text = text.strip()
        light, deep = self.glance(text), self.knowledge.deep
        if deep is None or self.encoder_failed or not deep.share(light.features):
            return light
        if text not in self._encoded:
            self._spend(
                _ENCODER_COST + _ENCODER_COST_A_CHARACTER * len(text) if deep.encoder.quick else 1_000
            )
            if self.allowance < math.inf:
                raise UnencodedError(text)
            self.encode(text)
            if self.encoder_failed:
                return light
        if text not in self._deep:
            self._deep[text] = self.knowledge.classifier.read(self._encoded[text])
        return self._deep[text]

    def encode(self, text: str) -> None:
        typed, deep = self.glance(text).features, self.knowledge.deep
        assert deep
        mended = respell(typed.text, self.knowledge.speller.mend)
        try:
            encoded = deep.of_request(typed if mended == typed.text else light_features(mended))
        except EncoderError:
            self.encoder_failed = True
            return
        encoded.text, encoded.words = typed.text, typed.words  # Rules go by what was typed.
        self._encoded[text] = encoded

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

    def _spend(self, milliseconds: float) -> None:
        self.allowance -= milliseconds
        if self.allowance < 0:
            raise TooSlowError
