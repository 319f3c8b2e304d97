"""Builds a Decider from the cards. The result depends on the set of cards alone, not on their order or past."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from expert_sdk.card import Card
from router_service.routing import background
from router_service.routing.classifier import Classifier, Subject
from router_service.routing.decider import Decider
from router_service.routing.encoders import Encoder
from router_service.routing.features import DeepFeatures, Features, VectorCache, light_features
from router_service.routing.keywords import Keywords
from router_service.routing.overlaps import find_overlaps
from router_service.routing.reader import Knowledge
from router_service.routing.spelling import Speller
from router_service.routing.words import bare, fold

__all__ = ["Fitter", "VectorCache"]

_NAME_BREAK = re.compile(r"[_.-]+|(?<=[a-z])(?=[A-Z])")


@dataclass
class _Texts:
    """What the cards of one capability say. Examples map their folded form to their spelling."""

    examples: dict[str, str] = field(default_factory=dict)
    descriptions: set[str] = field(default_factory=set)
    counter_examples: set[str] = field(default_factory=set)
    keywords: set[str] = field(default_factory=set)


class Fitter:
    """Remembers the features of the cards' texts, so that a fit encodes only what is new. One fit at a time."""

    def __init__(
        self, encoder: Encoder | None, vectors: VectorCache | None = None, cache_size: int = 10_000
    ) -> None:
        # The arrays are small: BLAS threads would spin on cores that requests need.
        threadpool_limits(1, user_api="blas")
        self._encoder = encoder
        self._vectors = vectors
        self._cache_size = cache_size
        self._deep: DeepFeatures | None = None
        self._features: dict[str, Features] = {}

    def fit(self, cards: Sequence[Card], taught: Sequence[tuple[str, str]] = ()) -> Decider:
        """Blocks. `taught` holds (capability, text), oldest first. Raises EncoderError if the encoder fails."""
        gathered = _gather(cards, {capability for capability, _ in taught})
        corrections = _apply_corrections(gathered, taught)
        if not gathered:
            return Decider(None, (), self._cache_size)
        unrelated = background.ENGLISH + background.CHINESE
        wanted = set(unrelated)
        for texts in gathered.values():
            wanted.update(texts.examples, texts.descriptions, texts.counter_examples)
        self._measure(wanted)
        subjects = [
            Subject(
                name,
                self._rows(texts.examples),
                self._rows(texts.descriptions - texts.examples.keys()),
                self._rows(texts.counter_examples - texts.examples.keys()),
            )
            for name, texts in gathered.items()
        ]
        classifier = Classifier(subjects, self._rows(unrelated))
        keywords = Keywords(
            (number, keyword) for number, texts in enumerate(gathered.values()) for keyword in texts.keywords
        )
        spelling = {
            self._features[folded]: text
            for texts in gathered.values()
            for folded, text in texts.examples.items()
        }
        numbers = {name: number for number, name in enumerate(gathered)}
        exact = {folded: numbers[name] for folded, name in corrections.items()}
        speller = Speller({word for subject in subjects for row in subject.rows for word in row.words})
        knowledge = Knowledge(classifier, self._deep, keywords, speller, exact, list(gathered), numbers)
        return Decider(knowledge, find_overlaps(classifier, keywords, spelling), self._cache_size)

    def _measure(self, wanted: set[str]) -> None:
        new = sorted(wanted - self._features.keys())
        features = [light_features(text) for text in new]
        if self._encoder is not None:
            self._deep = self._deep or DeepFeatures(self._encoder, self._vectors)
            features = self._deep.of_examples(features)
        known = self._features | dict(zip(new, features, strict=True))
        self._features = {text: known[text] for text in wanted}

    def _rows(self, texts: Iterable[str]) -> list[Features]:
        return [self._features[text] for text in sorted(texts)]


def _gather(cards: Sequence[Card], taught: set[str]) -> dict[str, _Texts]:
    gathered: dict[str, _Texts] = defaultdict(_Texts)
    for card in sorted(cards, key=lambda card: (card.capability, card.name, card.version)):
        if card.fallback and not (card.examples or card.keywords or card.capability in taught):
            continue
        texts = gathered[card.capability]
        texts.examples.update((fold(example), example) for example in card.examples)
        texts.counter_examples.update(map(fold, card.counter_examples))
        texts.keywords.update(card.keywords)
        texts.descriptions.update(_descriptions(card))
    return dict(gathered)


def _descriptions(card: Card) -> list[str]:
    name, description = fold(_NAME_BREAK.sub(" ", card.capability)), fold(card.description)
    texts = [description if name in description else f"{name}: {description}"]
    if card.keywords:
        texts.append(fold(", ".join(sorted(card.keywords))))
    return texts


def _apply_corrections(gathered: dict[str, _Texts], taught: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Make each taught text an example of its capability and of no other. The latest correction wins."""
    latest = {fold(text): (capability, text) for capability, text in taught if capability in gathered}
    for texts in gathered.values():
        for folded in latest.keys() & texts.examples.keys():
            del texts.examples[folded]
    for folded, (capability, text) in latest.items():
        gathered[capability].examples[folded] = text
    return {bare(folded): capability for folded, (capability, _) in latest.items()}
