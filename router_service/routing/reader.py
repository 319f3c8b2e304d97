"""The cascade: light features settle the clear texts, and the encoder sees only the rest."""

from dataclasses import dataclass

from router_service.routing.classifier import Classifier, Reading
from router_service.routing.encoders import EncoderError
from router_service.routing.features import DeepFeatures, light_features
from router_service.routing.keywords import Keywords
from router_service.routing.words import bare, fold

CLEAR_LEAD = 0.2
CLEAR_FIT = 0.12


@dataclass(frozen=True, slots=True)
class Knowledge:
    """All that a fit learned. Capabilities go by number, in the order of their names."""

    classifier: Classifier
    deep: DeepFeatures | None
    keywords: Keywords
    taught: dict[str, int]
    names: list[str]
    numbers: dict[str, int]


class TooSlowError(Exception):
    """The decision needs more work than the event loop should do."""


class Reader:
    """Reads the texts of one decision, each at most once a stage."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.allowance = float("inf")  # characters that may yet be encoded before TooSlowError
        self.encoder_failed = False
        self._light: dict[str, Reading] = {}
        self._deep: dict[str, Reading] = {}

    def glance(self, text: str) -> Reading:
        """By the light features alone."""
        if text not in self._light:
            self._light[text] = self.knowledge.classifier.read(light_features(fold(text)))
        return self._light[text]

    def read(self, text: str) -> Reading:
        """By the light features if they leave no doubt, else by the encoder too."""
        light = self.glance(text)
        if light.lead >= CLEAR_LEAD and light.fit >= CLEAR_FIT:
            subject = self.knowledge.classifier.subjects[light.best]
            if not (subject.counter_examples or light.vetoed):
                return light
        return self.study(text)

    def study(self, text: str) -> Reading:
        """By the encoder too, if there is one that can read the text."""
        light, deep = self.glance(text), self.knowledge.deep
        if deep is None or self.encoder_failed or not deep.share(light.features):
            return light
        if text not in self._deep:
            self.allowance -= len(text) + 20
            if self.allowance < 0:
                raise TooSlowError
            try:
                self._deep[text] = self.knowledge.classifier.read(deep.of_request(light.features))
            except EncoderError:
                self.encoder_failed = True
                return light
        return self._deep[text]

    def taught(self, text: str) -> int | None:
        return self.knowledge.taught.get(bare(fold(text))) if self.knowledge.taught else None

    def keyword_holders(self, reading: Reading) -> list[int]:
        """Capabilities with a keyword in the text and no counter example against it, best first."""
        features, classifier = reading.features, self.knowledge.classifier
        holders = self.knowledge.keywords.matches(features.text, features.words)
        allowed = [each for each in sorted(holders) if not classifier.vetoes(each, features, reading.nearest)]
        return sorted(allowed, key=lambda each: -reading.scores[each])
