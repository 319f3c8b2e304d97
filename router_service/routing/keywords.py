"""Keyword rules. A keyword matches whole words, and anywhere in a script that has no spaces."""

import re
from collections import defaultdict
from collections.abc import Iterable

from router_service.routing.words import LETTER, fold, words_of

_LETTER = re.compile(LETTER)


class Keywords:
    def __init__(self, rules: Iterable[tuple[int, str]]) -> None:
        """Each rule is a capability's number and one of its keywords."""
        self._by_first_word: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for capability, keyword in rules:
            if folded := fold(keyword):
                self._by_first_word[next(iter(words_of(folded)), "")].append((capability, folded))

    def matches(self, folded: str, words: list[str]) -> set[int]:
        """The capabilities that have a keyword in the text."""
        if not self._by_first_word:
            return set()
        return {
            capability
            for word in self._by_first_word.keys() & {"", *words}
            for capability, keyword in self._by_first_word[word]
            if _stands_in(keyword, folded)
        }


def _stands_in(keyword: str, text: str) -> bool:
    def joined(at: int) -> bool:
        return at > 0 and bool(_LETTER.match(text, at - 1) and _LETTER.match(text, at))

    start = text.find(keyword)
    while start >= 0 and (joined(start) or joined(start + len(keyword))):
        start = text.find(keyword, start + 1)
    return start >= 0
