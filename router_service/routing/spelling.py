"""Mends slips of the hand in words that the cards use. The encoder makes nothing of a misspelt word."""

from collections.abc import Iterable

from router_service.routing.features import is_common_word

LENGTHS = range(5, 21)  # a shorter word is too often one slip away from another word


class Speller:
    """Knows a letter dropped, added or swapped with the next. A changed letter too often makes a real word."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = frozenset(word for word in words if _is_mendable(word))
        self._dropped = {slip: word for word in sorted(self._words) for slip in _without_a_letter(word)}

    def mend(self, word: str) -> str:
        if word in self._words or not _is_mendable(word) or is_common_word(word):
            return word
        swapped = [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1)]
        resized = [*_without_a_letter(word), self._dropped.get(word, "")] if len(word) > LENGTHS.start else []
        return next((each for each in swapped + resized if each in self._words), word)


def _is_mendable(word: str) -> bool:
    return len(word) in LENGTHS and word.isascii() and word.isalpha()


def _without_a_letter(word: str) -> list[str]:
    """The first and last letters stay: people seldom get them wrong, and endings tell words apart."""
    return [word[:at] + word[at + 1 :] for at in range(1, len(word) - 1)]
