"""Finds what is asked in a request that also carries material: a pasted document, or a quotation."""

import re
from dataclasses import dataclass

from router_service.routing import phrasing
from router_service.routing.clauses import QUOTED, STOP
from router_service.routing.reader import Reader

LONG_CHARS = 400
END_CHARS = 300  # a question is sought this far into each end of a long text

_SENTENCE_END = re.compile(rf"(?:{STOP}|:(?=\s)|：|```)+", re.IGNORECASE)
_INTRODUCES = re.compile(r":(?=\s)|：|\n\s*\n|```")
_LIST_ITEM = re.compile(r"\s*(?:\d[.)、]|[-*•])")


@dataclass(frozen=True, slots=True)
class Focus:
    text: str  # what to route by
    material: str = ""  # the rest, which the parts of a split request must not lose
    divisible: bool = True


def find_focus(text: str, reader: Reader) -> Focus:
    if (mark := _INTRODUCES.search(text, 0, END_CHARS)) and (rest := text[mark.end() :].strip()):
        opening = text[: mark.start()]
        introduced = mark[0].strip() or phrasing.names_material(opening)
        if (
            introduced
            and phrasing.asks(opening)
            and not phrasing.is_courtesy(opening)
            and _lands(opening, reader)
        ):
            return Focus(opening, text[mark.start() :].lstrip(":： \n") or rest)
    if len(text) > LONG_CHARS:
        return _focus_of_long(text, reader)
    return Focus(text)


def without_quotation(text: str, reader: Reader) -> str:
    """The request with what it quotes taken out, if that still says what is wanted."""
    frame = QUOTED.sub("this" if text.isascii() else " ", text)
    return frame if frame != text and _lands(frame, reader) else text


def _lands(text: str, reader: Reader) -> bool:
    reading = reader.read(text)
    return (reading.fit > 0.1 and reading.confidence > 0.8) or bool(reader.keyword_holders(reading))


def _focus_of_long(text: str, reader: Reader) -> Focus:
    """Of the sentences at either end, take the one most like a request, with the requests next to it."""
    head = _sentences(text, 0, END_CHARS)[:3]
    tail = _sentences(text, len(text) - END_CHARS, len(text))[-3:]
    worth = {}
    for end in (head, tail[::-1]):
        for depth, span in enumerate(end):
            worth[span] = _worth(text[slice(*span)], reader) - 0.15 * depth
    if not worth:
        return Focus(text[:LONG_CHARS], divisible=False)
    best = max(worth, key=worth.__getitem__)
    if not phrasing.asks(text[slice(*best)]):
        # Nothing is asked in so many words, as in a complaint: the text as a whole may say more.
        options = text[slice(*best)], text[: 2 * END_CHARS]
        return Focus(max(options, key=lambda option: reader.read(option).fit), divisible=False)
    neighbours = head if best in head else tail
    asked = [span for span in neighbours if phrasing.asks(text[slice(*span)])]
    start, end = best
    if len(text) < 3 * LONG_CHARS and not phrasing.names_material(text[start:end]):
        if reader.read(text[start:end]).fit < 0:
            return Focus(text[: 2 * END_CHARS], divisible=False)
        if "\n" not in text[asked[0][0] : asked[-1][1]].strip():
            start, end = asked[0][0], asked[-1][1]
    return Focus(text[start:end].strip(), (text[:start] + text[end:]).strip())


def _sentences(text: str, start: int, end: int) -> list[tuple[int, int]]:
    edges = [start, *(match.end() for match in _SENTENCE_END.finditer(text, start, end)), end]
    return [
        (left, right)
        for left, right in zip(edges, edges[1:], strict=False)
        if sum(map(str.isalpha, text[left:right])) > 2 and not phrasing.is_courtesy(text[left:right])
    ]


def _worth(sentence: str, reader: Reader) -> float:
    asks = phrasing.asks(sentence)
    reading = reader.read(sentence)
    fit = 0.6 if reader.keyword_holders(reading) else min(reading.fit, 0.8)
    return fit + 0.6 * asks + 0.4 * (asks and phrasing.names_material(sentence))
