"""Splits a request that asks for several capabilities, and leaves every other request whole."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from router_service.routing import phrasing
from router_service.routing.asides import Piece, attach_asides
from router_service.routing.calibration import chance, confidence
from router_service.routing.classifier import Reading
from router_service.routing.clauses import Clause, Cut, Joint, marked_cuts, tidy
from router_service.routing.conversation import Thread, odds_of_staying
from router_service.routing.decision import Part
from router_service.routing.features import Features
from router_service.routing.order import in_order, is_independent
from router_service.routing.qualifiers import find_qualifiers, qualified
from router_service.routing.reader import Reader
from router_service.routing.seams import find_seam
from router_service.routing.words import content_of, length_of

# A cut that nothing announces is tried only if a second capability scores this much on the whole text.
SECOND_SUBJECT = 0.1
WORTH_STUDY = -3.5  # log odds by the light features at which the encoder is asked
KEYWORD_BONUS = 0.35
SAME_SUBJECT = 0.2

_LISTING = re.compile(r"[;；•*\d/-]")  # a joint with one of these is between the items of a list
_JOINT_ODDS = {
    Joint.THEN: -3.2,
    Joint.ONCE: -7.0,
    Joint.ALSO: -3.8,
    Joint.STOP: -8.8,
    Joint.AND: -8.9,
    Joint.COMMA: -10.2,
}


@dataclass(frozen=True, slots=True)
class Split:
    parts: tuple[Part, ...]
    unmatched: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Claim:
    """The capability that a clause would go to."""

    capability: int
    fit: float
    confidence: float
    unrelated: bool = False


def split(text: str, reader: Reader, thread: Thread | None) -> Split | str | None:
    """For one piece of work: None, or the text to route by if some of it is an aside."""
    splitter = _Splitter(text, marked_cuts(text), reader, thread)
    clauses = list(splitter.divide(Clause(0, len(text), Joint.NONE)))
    if len(clauses) < 2:
        return None
    pieces = attach_asides(text, clauses, reader)
    gist = " ".join(piece.gist for piece in pieces) if len(pieces) < len(clauses) else ""
    return splitter.plan(pieces) or gist or None


class _Splitter:
    def __init__(self, text: str, cuts: list[Cut], reader: Reader, thread: Thread | None) -> None:
        self._thread = thread
        self._text = text
        self._cuts = cuts
        self._reader = reader
        # Each cut is judged several times, and its sides are those of its neighbours too.
        self._claims: dict[Features, _Claim] = {}
        self._asks: dict[str, bool | None] = {}  # None for a courtesy

    def divide(self, clause: Clause) -> Iterator[Clause]:
        cut = self._best_cut(clause) or self._cut_before_stray(clause) or self._seam(clause)
        if cut is None:
            yield clause
            return
        yield from self.divide(Clause(clause.start, cut.start, clause.joint))
        yield from self.divide(Clause(cut.end, clause.end, cut.joint))

    def plan(self, pieces: list[Piece]) -> Split | None:
        """Join neighbours that need the same capability, and say which parts wait for which."""
        kept: list[tuple[Clause, _Claim]] = []
        unmatched = []
        adjoins = False
        for piece in pieces:
            clause, claim = piece.clause, self._claim(self._reader.read(piece.gist))
            if self._is_stray(piece.gist):
                unmatched.append(self._span(clause.start, clause.end))
                adjoins = False
                continue
            if adjoins and kept[-1][1].capability == claim.capability:
                earlier, claim = kept.pop()
                clause = Clause(earlier.start, clause.end, earlier.joint)
            kept.append((clause, claim))
            adjoins = True
        if not kept or (len(kept) == 1 and not unmatched):
            return None
        qualifiers = list(find_qualifiers(self._text, self._cuts, self._reader))
        parts: list[Part] = []
        for place, clause in in_order(self._text, [clause for clause, _ in kept]):
            text, claim = qualified(self._text, clause, qualifiers), kept[place][1]
            independent = not parts or is_independent(text, clause.joint, self._text[: clause.start])
            after = () if independent else tuple(range(len(parts)))
            parts.append(Part(self._reader.knowledge.names[claim.capability], text, claim.confidence, after))
        return Split(tuple(parts), tuple(unmatched))

    def _span(self, start: int, end: int) -> str:
        return tidy(self._text[start:end])

    def _cuts_in(self, clause: Clause) -> list[Cut]:
        return [cut for cut in self._cuts if clause.start < cut.start and cut.end < clause.end]

    def _best_cut(self, clause: Clause) -> Cut | None:
        text = self._text[clause.start : clause.end]
        if not (marked := self._cuts_in(clause)):
            return None
        whole = self._reader.glance(text)
        two_subjects = whole.second_score >= SECOND_SUBJECT and self._reader.rivals(whole)
        options = [
            (cut, start, end)
            for place, cut in enumerate(marked)
            if two_subjects or cut.joint not in (Joint.AND, Joint.COMMA) or self._has_keywords(text)
            for start, end in self._surroundings(clause, marked, place)
        ]
        glanced = sorted(
            ((self._odds(*option, False), option) for option in options), key=lambda pair: -pair[0]
        )
        for odds, option in glanced[:2]:
            if odds > WORTH_STUDY and self._odds(*option, True) > 0:
                return option[0]
        return None

    def _seam(self, clause: Clause) -> Cut | None:
        text = self._text[clause.start : clause.end]
        # Someone who punctuates does not run requests together. In a conversation, the start answers the last turn.
        punctuated = any(cut.joint in (Joint.STOP, Joint.COMMA) for cut in self._cuts)
        if punctuated or self._thread or (place := find_seam(text, self._reader)) is None:
            return None
        at = clause.start + place
        if any(cut.start - 1 <= at <= cut.end + 1 for cut in self._cuts):
            return None  # that cut has been judged already
        first, second = (self._claim(self._reader.read(side)) for side in (text[:place], text[place:]))
        return Cut(at, at, Joint.NONE) if _differ(first, second) else None

    def _has_keywords(self, text: str) -> bool:
        return bool(self._reader.keyword_holders(self._reader.glance(text)))

    def _surroundings(self, clause: Clause, cuts: list[Cut], place: int) -> list[tuple[int, int]]:
        """A cut is judged on all the text around it and, since that may hold more requests, on its neighbours."""
        start = cuts[place - 1].end if place else clause.start
        end = cuts[place + 1].start if place + 1 < len(cuts) else clause.end
        near = (start, end)
        if near == (clause.start, clause.end):
            return [near]
        sides = self._span(start, cuts[place].start), self._span(cuts[place].end, end)
        return [(clause.start, clause.end), *([near] if all(map(phrasing.asks, sides)) else [])]

    def _odds(self, cut: Cut, start: int, end: int, closely: bool) -> float:
        """The log odds that the text on the two sides of a cut asks for different capabilities."""
        texts = self._span(start, cut.start), self._span(cut.end, end)
        for text in texts:
            if text not in self._asks:
                self._asks[text] = None if phrasing.is_courtesy(text) else phrasing.asks(text)
            if self._asks[text] is None:
                return -math.inf
        asks = [bool(self._asks[text]) for text in texts]
        left, right = map(self._reader.read if closely else self._reader.glance, texts)
        first, second = self._claim(left), self._claim(right)
        if closely and not _differ(first, second):
            return -math.inf
        whole = self._reader.glance(self._text[start:end])
        lengths = [
            length_of(side.features.words) + asked for side, asked in zip((left, right), asks, strict=True)
        ]
        # A logistic model, fitted on public requests, single and joined, and rounded. Each side should be a
        # clear request that is unlike the other's capability, and both capabilities should show in the whole.
        return (
            self._prior_odds(cut, end - start, texts[0], asks)
            + 6.0 * min(first.confidence, second.confidence)
            + 3.0 * min(first.fit, second.fit, 0.4)
            - 8.5 * max(float(left.scores[second.capability]), float(right.scores[first.capability]))
            - 7.0 * max(float(left.nearest[second.capability]), float(right.nearest[first.capability]))
            + 3.7 * min(float(whole.scores[first.capability]), float(whole.scores[second.capability]))
            + 1.2 * min(*lengths, 4)
            + 3.0 * whole.features.foreign
        )

    def _prior_odds(self, cut: Cut, length: int, left: str, asks: list[bool]) -> float:
        """What the wording says of a cut, before its sides are read."""
        odds = _JOINT_ODDS[cut.joint] + 1.6 * asks[0] + 1.0 * asks[1]
        if _LISTING.search(self._text, cut.start, cut.end):
            odds += 2.0
        if length < len(self._text) and not all(asks):
            odds -= 1.0  # a remark within one of the requests
        if cut.joint in (Joint.STOP, Joint.AND, Joint.COMMA) and not asks[0] and phrasing.narrates(left):
            odds -= 1.0  # the background to a request
        if self._thread:
            # In a conversation, what comes before a request usually answers the last turn.
            odds -= 3.0 * (not asks[0] and cut.joint is not Joint.THEN) + 3.0 * (
                cut.joint in (Joint.STOP, Joint.COMMA)
            )
        return odds

    def _claim(self, reading: Reading) -> _Claim:
        if reading.features not in self._claims:
            self._claims[reading.features] = self._weigh_claim(reading)
        return self._claims[reading.features]

    def _weigh_claim(self, reading: Reading) -> _Claim:
        if (taught := self._reader.taught(reading.features.text)) is not None:
            return _Claim(taught, 1.0, 1.0)
        thread = self._thread
        if thread and reading.best != thread.capability:
            odds = odds_of_staying(reading.features.text, thread, self._reader)
            if odds > 0:
                return _Claim(thread.capability, 0.0, chance(odds))
        for holder in self._reader.keyword_holders(reading)[:1]:
            if max(float(reading.scores[holder]), 0.1) + KEYWORD_BONUS > reading.score:
                return _Claim(holder, max(reading.fit, KEYWORD_BONUS), max(reading.confidence, 0.9))
        # A clause says less than a whole request, so it may fall a little short of the bar.
        fit = max(reading.fit, -0.05)
        return _Claim(reading.best, fit, confidence(reading.lead, fit, reading.doubt), reading.unrelated)

    def _cut_before_stray(self, clause: Clause) -> Cut | None:
        """A cut between a request that somebody offers and one that nobody does."""
        for cut in self._cuts_in(clause):
            sides = self._span(clause.start, cut.start), self._span(cut.end, clause.end)
            announced = cut.joint in (Joint.THEN, Joint.ALSO)
            if not announced and not all(map(phrasing.asks, sides)):
                continue
            if not announced and (cut.joint is Joint.COMMA or self._elaborates(*sides)):
                continue
            for stray, other in (sides, sides[::-1]):
                if self._is_stray(stray) and self._claim(self._reader.read(other)).fit > 0.1:
                    return cut
        return None

    def _elaborates(self, first: str, second: str) -> bool:
        left, right = (self._reader.glance(text).features.static for text in (first, second))
        return (
            phrasing.refines(second)
            or phrasing.leans_on_context(second)
            or float(left @ right) > SAME_SUBJECT
        )

    def _is_stray(self, text: str) -> bool:
        if not (phrasing.asks(text) or phrasing.complains(text)) or phrasing.is_courtesy(text):
            return False
        light = self._reader.glance(text)
        if self._claim(light).fit > 0 or length_of(content_of(light.features.words)) < 2:
            return False
        return self._claim(self._reader.read(text)).unrelated


def _differ(first: _Claim, second: _Claim) -> bool:
    return first.capability != second.capability and not (first.unrelated or second.unrelated)
