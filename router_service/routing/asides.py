"""Keeps a clause that asks for nothing with the request that it qualifies.

"Don't email anyone", "when I click pay" and "it says refund invoice 1042" each look like some capability's work.
As steps they would do what nobody asked for, and the request beside them would lose its qualification.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from router_service.routing import phrasing
from router_service.routing.clauses import Joint, request_starts, tidy
from router_service.routing.reader import Reader
from router_service.routing.words import fold

_WAIVES = re.compile(
    rf"\W*{phrasing.LEAD_IN}(?:(?:(?:there'?s |there is )?no need|(?:i|we|you) (?:don'?t|do not) (?:need|have to)"
    r"|instead of|rather than|without)\b|不用|不必|无需|不需要)"
)
_SETS_SCENE = re.compile(
    r"(?:when(?:ever)?|(?:every|each) time|after|(?:ever )?since|because|while) (?:i|we|my|our)\b|每次|每当|因为|自从"
)
_IF = r"(?:(?:only )?if|unless|in case|as long as|provided)\b|如果|要是|假如|除非"
_SUPPOSES = re.compile(_IF)
_LAST_CONDITION = re.compile(
    rf"(?:[.;?!,。；？！，]|\b(?:and|but)\b)\s*((?:{_IF})[^.;?!,。；？！，]+)$", re.IGNORECASE
)
_OF_THE_SPEAKER = re.compile(r"\b(?:i|we|you)\b|[我你]")
# Of things only: what a person asked for is often what the caller wants done.
_REPORTS = re.compile(
    r"(?:it|which|the (?:e?mail|message|text|letter|sender))"
    r" (?:says?|said|reads|claim(?:s|ed)|ask(?:s|ed)|tells|told)\b|[上里]面[说写]|它[说让叫]"
)
_RECOUNTS = re.compile(
    r"(?:i|we)(?:'ve| have)? (?:already |(?:just )?(?:wrote|written|drafted|e?mailed|called|checked|looked|read)\b)"
    r"|(?:i'?m|i am|we're|we are) (?:writing|drafting|preparing|working on|putting together)\b(?! to )"
    r"|我们?(?:已经|正在写|在写)"
)
# A word that could begin an order, used otherwise: "if the sales report is late".
_NOUN = re.compile(
    rf"{phrasing.VERB}(?:\W*$| (?:is|was|are|were|has|about|of|from|again|yesterday|last|\w+ed)\b)"
)
_INNER_BREAK = re.compile(r"[,，;；.。?？!！]\s*\S")
_ANNOUNCED = (Joint.THEN, Joint.ALSO)
_AFTER_A_CONDITION = (Joint.COMMA, Joint.THEN, Joint.NONE)


@dataclass(frozen=True, slots=True)
class Clause:
    start: int
    end: int
    joint: Joint  # to the clause before


@dataclass(frozen=True, slots=True)
class Piece:
    clause: Clause  # with its asides
    gist: str  # without them


class _Role(Enum):
    REQUEST = auto()
    OPENING = auto()  # an aside to what follows
    REMARK = auto()  # an aside to what came before
    REPORT = auto()  # a remark that may run on
    CONDITION = auto()  # something to find out, and an aside to what follows


def attach_asides(text: str, clauses: Sequence[Clause], reader: Reader) -> list[Piece]:
    """Empty if the text has nothing but asides."""
    pieces: list[Piece] = []
    opening: Clause | None = None
    role = _Role.REQUEST
    for clause, following in zip(clauses, [*clauses[1:], None], strict=True):
        gist = tidy(text[clause.start : clause.end])
        if not (role is _Role.REPORT and clause.joint in (Joint.AND, Joint.NONE) and _is_bare_order(gist)):
            role = _role(fold(gist), clause.joint, following.joint if following else None, reader)
        whole = replace(opening or clause, end=clause.end)
        if role in (_Role.REQUEST, _Role.CONDITION):
            pieces.append(Piece(whole, gist))
            opening = replace(clause, joint=Joint.THEN) if role is _Role.CONDITION else None
            if following and following.joint in _AFTER_A_CONDITION:
                opening = opening or _closing_condition(text, clause)
        elif pieces and (not following or (role is not _Role.OPENING and not opening)):
            pieces[-1] = replace(pieces[-1], clause=replace(pieces[-1].clause, end=clause.end))
        else:
            opening = whole
    return pieces


def _role(folded: str, before: Joint, after: Joint | None, reader: Reader) -> _Role:
    if _REPORTS.match(folded):
        return _Role.REPORT if _is_bare_order(folded) else _Role.REQUEST
    if _INNER_BREAK.search(folded):
        return _Role.REQUEST  # It has a main clause of its own.
    # "Also, don't send me adverts" is a request of its own.
    announced = before in _ANNOUNCED or (before is Joint.NONE and after in _ANNOUNCED)
    if _WAIVES.match(folded) or (phrasing.forbids(folded) and not (announced or _is_offered(folded, reader))):
        return _Role.OPENING if after is Joint.COMMA else _Role.REMARK
    if _SUPPOSES.match(folded) and after in _AFTER_A_CONDITION and not _goes_on(folded):
        is_checkable = not (phrasing.complains(folded) or _OF_THE_SPEAKER.search(folded))
        return _Role.CONDITION if is_checkable else _Role.OPENING
    if announced or _goes_on(folded):
        return _Role.REQUEST
    if _SUPPOSES.match(folded):
        return _Role.REMARK
    if phrasing.complains(folded):
        return _Role.REQUEST
    if _SETS_SCENE.match(folded) and after in (Joint.COMMA, Joint.NONE):
        return _Role.OPENING
    return _Role.REMARK if _RECOUNTS.match(folded) else _Role.REQUEST


def _is_offered(prohibition: str, reader: Reader) -> bool:
    """A card with examples such as "don't send me adverts" takes such orders as its work."""
    return reader.knowledge.classifier.profiles[reader.read(prohibition).best].takes_prohibitions


def _closing_condition(text: str, clause: Clause) -> Clause | None:
    """A condition on its own clause's subject is not cut off: "Look up sales. If they fell | write a note"."""
    found = _LAST_CONDITION.search(text, clause.start, clause.end)
    return Clause(found.start(1), clause.end, Joint.THEN) if found and not _goes_on(fold(found[1])) else None


def _goes_on(folded: str) -> bool:
    """Whether a request follows the aside with no mark between them: "if it rains remind me"."""
    rests = (folded[at:] for at in request_starts(folded))
    return any(phrasing.asks_at_once(rest) and not _NOUN.match(rest) for rest in rests)


def _is_bare_order(text: str) -> bool:
    """Not a question or a wish, which would be the caller's own."""
    return not re.search(rf"\?|\b(?:{phrasing.QUESTION}|{phrasing.WISH})\b|[吗请]", fold(text))
