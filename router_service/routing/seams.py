"""Finds where two requests meet when they are run together, with no connective or punctuation.

The log odds are those of one logistic model, fitted on public requests, single and joined, and rounded. Its terms
are added from the cheapest to the dearest, so that most texts are ruled out before their halves are read.
"""

import math

import numpy as np

from router_service.routing import phrasing
from router_service.routing.classifier import Reading
from router_service.routing.clauses import could_end_clause, opens_request, opens_statement, without_quotes
from router_service.routing.features import word_vectors
from router_service.routing.profile import Profile
from router_service.routing.reader import Reader
from router_service.routing.words import fold, length_of, word_spans

BOTH_SUBJECTS = 14.4  # log odds for each point that the weaker capability scores on the whole text
WORTH_SEEKING = -3.5  # the halves seldom add more than this takes away
LEAST_TURN = 0.15
SIDE_WORDS = 2
SEAMS_TRIED = 2


def find_seam(text: str, reader: Reader) -> int | None:
    """Where the second request begins, by the light features."""
    whole = reader.glance(text)
    odds = _odds_of_whole(whole)
    if odds + BOTH_SUBJECTS * whole.second_score < WORTH_SEEKING or not (rivals := reader.rivals(whole)):
        return None
    tried = [
        (odds + wording + _odds_of_halves(text[:at], text[at:], whole, reader), at)
        for wording, at in _turns(text, whole, *rivals)
    ]
    odds, at = max(tried, default=(0, 0))
    return at if odds > 0 else None


def _odds_of_whole(whole: Reading) -> float:
    """A long text that is like no one example may be two."""
    length = min(length_of(whole.features.words), 14)
    return -8.7 + 0.35 * length + 1.7 * whole.features.foreign - 2.5 * float(whole.nearest[whole.best])


def _turns(text: str, whole: Reading, first: Profile, second: Profile) -> list[tuple[float, int]]:
    """The places where the text turns most from one of its two subjects to the other, with their log odds."""
    spans = word_spans(without_quotes(text))
    known = "" if text.isascii() else f"{first.wording} {second.wording}"
    places = [
        place
        for place in range(SIDE_WORDS, len(spans) - SIDE_WORDS + 1)
        if _may_begin(text, spans[place][0], known)
    ]
    if not places:
        return []
    between = first.centre(whole.features) - second.centre(whole.features)
    sums = word_vectors([fold(text[start:end]) for start, end in spans]).cumsum(axis=0)
    before = sums[[place - 1 for place in places]]
    halves = np.array([before, sums[-1] - before])
    left, right = halves.dot(between) / (np.sqrt(np.vecdot(halves, halves)) + 1e-6)
    turns = [
        (turn + 1.4 * opens_request(text, spans[place][0]), spans[place][0])
        for place, turn in zip(places, np.abs(left - right).tolist(), strict=True)
        if turn > LEAST_TURN
    ]
    return sorted(turns, reverse=True)[:SEAMS_TRIED]


def _may_begin(text: str, at: int, known: str) -> bool:
    """Chinese shows no word breaks, so two characters that the cards have side by side are taken for a word."""
    if text[at].isascii():
        begins = opens_request(text, at) or opens_statement(text, at)
    else:
        begins = text[at - 1 : at + 1] not in known
    return begins and could_end_clause(text, at)


def _odds_of_halves(before: str, after: str, whole: Reading, reader: Reader) -> float:
    """Each should be a clear request, unlike the other's capability, and both should show in the whole."""
    if phrasing.is_courtesy(before) or phrasing.is_courtesy(after):
        return -math.inf
    left, right = reader.glance(before), reader.glance(after)
    if left.best == right.best:
        return -math.inf
    return (
        0.7 * (phrasing.asks(before) or phrasing.complains(before))
        + 3.7 * min(left.fit, right.fit, 0.4)
        - 11.0 * max(float(left.nearest[right.best]), float(right.nearest[left.best]))
        + BOTH_SUBJECTS * min(float(whole.scores[left.best]), float(whole.scores[right.best]))
        + 0.55 * min(length_of(left.features.words), length_of(right.features.words), 4)
    )
