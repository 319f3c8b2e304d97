"""Puts the parts of a split request in the order that its wording asks for, and says which must wait."""

import re
from collections.abc import Sequence
from dataclasses import replace

from router_service.routing import phrasing
from router_service.routing.clauses import Clause, Joint

_PUT_OFF = re.compile(r"\W*(?:please\W+)?before\b", re.IGNORECASE)
_BROUGHT_FORWARD = re.compile(r"\b(?:first|beforehand)\W*$", re.IGNORECASE)
_CONTRAST = re.compile(r"\bbut\b|[.;!]", re.IGNORECASE)
_IN_SEQUENCE = re.compile(r"\bbefore\b|后|\d", re.IGNORECASE)  # of the words between two clauses
_LATER = re.compile(r"\b(?:afterwards?|after that|when done)\W*$", re.IGNORECASE)


def in_order(text: str, clauses: Sequence[Clause]) -> list[tuple[int, Clause]]:
    """Each clause with its place as written. One that must follow the others has the joint THEN."""
    ordered: list[tuple[int, Clause]] = []
    deferred: list[tuple[int, Clause]] = []
    for place, clause in enumerate(clauses):
        between = text[clauses[place - 1].end : clause.start] if place else ""
        own = text[clause.start : clause.end]
        if place and not deferred and _comes_first(text, clauses[place - 1], clause, between):
            was_at, earlier = ordered.pop()
            deferred.append((was_at, replace(earlier, joint=Joint.THEN)))
        elif clause.joint is not Joint.AND:  # "But first A and B" brings both forward.
            ordered += deferred
            deferred = []
        if _IN_SEQUENCE.search(between) or _LATER.search(own):
            clause = replace(clause, joint=Joint.THEN)
        ordered.append((place, clause))
    return ordered + deferred


def is_independent(clause: str, joint: Joint, before: str) -> bool:
    """When unsure a part waits: that costs time, whereas a missing finding costs the answer."""
    if joint is Joint.THEN or phrasing.points_back(clause):
        return False
    if joint is Joint.ALSO or phrasing.is_question(clause):
        return True
    return phrasing.stands_alone(clause) and not phrasing.sets_condition(before)


def _comes_first(text: str, earlier: Clause, clause: Clause, between: str) -> bool:
    if clause.joint is Joint.ONCE or _PUT_OFF.match(text, earlier.start):
        return True
    return bool(_CONTRAST.search(between) and _BROUGHT_FORWARD.search(text, clause.start, clause.end))
