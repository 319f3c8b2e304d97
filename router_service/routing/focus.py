"""Finds what is asked in a request that also carries material: a pasted document, or a quotation."""

import re
from dataclasses import dataclass
from itertools import pairwise

from router_service.routing import phrasing
from router_service.routing.clauses import DICTATED, QUOTED, STOP, from_first_request, request_starts
from router_service.routing.features import READ_CHARS
from router_service.routing.reader import Reader
from router_service.routing.words import content_of, length_of

LONG_CHARS = 400
END_CHARS = 300  # a question is sought this far into each end of a long text
END_SENTENCES = 3
RUN_ON_CHARS = 160  # a longer sentence may be a question that runs into its material
QUESTION_CHARS = 60

_SENTENCE_END = re.compile(rf"(?:{STOP}|:(?=\s)|：|```)+", re.IGNORECASE)
_INTRODUCES = re.compile(r":(?=\s)|：|\n\s*\n|```")
_JOINS = re.compile(r"(?:\b(?:and|also)|并且?|另外)\W*$", re.IGNORECASE)

_Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Focus:
    text: str  # what to route by
    material: str = ""  # the rest, which the parts of a split request must not lose
    divisible: bool = True


def find_focus(text: str, reader: Reader, in_conversation: bool = False) -> Focus:
    if (mark := _INTRODUCES.search(text, 0, END_CHARS)) and text[mark.end() :].strip():
        opening = text[: mark.start()]
        introduces = (mark[0].strip() or phrasing.names_material(opening)) and phrasing.asks(opening)
        if introduces and (_is_about_material(opening, reader) or _lands(opening, reader)):
            return Focus(opening, text[mark.start() :].lstrip(":： \n"))
    if len(text) > LONG_CHARS:
        return _focus_of_long(text, reader)
    if in_conversation and (request := from_first_request(text)) != text and _lands(request, reader):
        remarks = text.removesuffix(request).strip()
        # What is joined by "and" and fits a card is a request too, with a verb that is not known.
        if not (phrasing.supposes(remarks) or (_JOINS.search(remarks) and _lands(remarks, reader))):
            return Focus(request, remarks)
    return Focus(text)


def without_quotation(text: str, reader: Reader) -> str:
    """The request with what it quotes or dictates taken out, if that still says what is wanted."""
    frame = QUOTED.sub("this" if text.isascii() else " ", text)
    frame = DICTATED.sub(lambda match: match["frame"], frame)
    return frame if frame != text and _lands(frame, reader) else text


def _lands(text: str, reader: Reader) -> bool:
    if phrasing.is_courtesy(text):
        return False
    reading = reader.read(text)
    return (reading.fit > 0.1 and reading.confidence > 0.8) or bool(reader.keyword_holders(reading))


def _content(text: str, reader: Reader) -> float:
    return length_of(content_of(reader.glance(text).features.words))


def _is_about_material(text: str, reader: Reader) -> bool:
    """True of "translate the following into French", but not of "help me with the following"."""
    return phrasing.names_material(text) and phrasing.transforms(text) and _content(text, reader) > 0


def _focus_of_long(text: str, reader: Reader) -> Focus:
    """Of the sentences at either end, take the one most like a request, with the requests next to it."""
    head = _sentences(text, 0, END_CHARS)[:END_SENTENCES]
    tail = _sentences(text, len(text) - END_CHARS, len(text))[-END_SENTENCES:]
    worth = {span: _worth(text[slice(*span)], reader) - 0.2 for span in _run_on_ends(text, head, tail)}
    for sentences in (head, tail[::-1]):
        for depth, span in enumerate(sentences):
            worth[span] = _worth(text[slice(*span)], reader) - 0.15 * depth
    whole = Focus(text[:READ_CHARS], divisible=False)
    if not worth:
        return whole
    start, end = best = max(worth, key=worth.__getitem__)
    sentence = text[start:end]
    reading = reader.read(sentence)
    if not _is_about_material(sentence, reader):
        # In a complaint or a story the subject is often outside the question: "... Can you fix this?"
        if not phrasing.asks(sentence) and len(text) <= READ_CHARS:
            return whole
        vague = not phrasing.asks(sentence) or _content(sentence, reader) < 2 or len(text) <= READ_CHARS
        if vague and reading.fit < 0.1 and not reader.keyword_holders(reading):
            return whole
    for sentences in (head, tail):
        for left, right in sentences + sentences[::-1]:
            if (left == end or right == start) and phrasing.asks_at_once(text[left:right]):
                joint = text[max(0, max(left, start) - 1) :][:2]
                if "\n" not in joint and ":" not in joint and best in sentences:
                    start, end = min(start, left), max(end, right)
    return Focus(text[start:end].strip(), (text[:start] + text[end:]).strip())


def _sentences(text: str, start: int, end: int) -> list[_Span]:
    edges = [start, *(match.end() for match in _SENTENCE_END.finditer(text, start, end)), end]
    return [span for span in pairwise(edges) if not phrasing.is_courtesy(text[slice(*span)])]


def _run_on_ends(text: str, head: list[_Span], tail: list[_Span]) -> list[_Span]:
    """Likely questions at the very ends, where no punctuation sets them apart."""
    spans = []
    if head and head[0][1] - head[0][0] > RUN_ON_CHARS:
        spans.append((head[0][0], head[0][0] + QUESTION_CHARS))
    if tail and tail[-1][1] - tail[-1][0] > RUN_ON_CHARS:
        end = tail[-1][1]
        openers = request_starts(text[end - RUN_ON_CHARS : end])[-2:]
        spans += [(end - RUN_ON_CHARS + at, end) for at in openers] or [(end - QUESTION_CHARS, end)]
    return spans


def _worth(sentence: str, reader: Reader) -> float:
    asks = phrasing.asks(sentence)
    reading = reader.read(sentence)
    fit = 0.6 if reader.keyword_holders(reading) else min(reading.fit, 0.8 if asks else 0.6)
    # A question that nobody can answer still outranks a statement in the material.
    return max(fit, fit / 10) + 0.7 * asks + 0.5 * (asks and _is_about_material(sentence, reader))
