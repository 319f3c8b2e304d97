"""Keeps a clause that asks for nothing with the request beside it.

"Don't email anyone", "when I click pay" and "it says refund invoice 1042" each look like some capability's work.
As steps they would do what nobody asked for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from router_service.routing import phrasing
from router_service.routing.clauses import Clause, Joint, holds_request, tidy
from router_service.routing.profile import Profile
from router_service.routing.reader import Reader
from router_service.routing.words import fold

_SETS_SCENE = re.compile(
    r"(?:when(?:ever)?|(?:every|each) time|after|once|(?:ever )?since|because|while) (?:i|we|my|our|the)\b"
    r"|每次|每当|因为|自从"
)
_OF_THE_SPEAKER = re.compile(r"\b(?:i|we|you)\b|[我你]")
# Of things only: what a person asked for is often what the caller wants done.
_REPORTS = re.compile(
    r"(?:it|which|the (?:e?mail|message|text|letter|sender))"
    r" (?:says?|said|reads|claim(?:s|ed)|ask(?:s|ed)|tells|told)\b|[上里]面[说写]|它[说让叫]"
)
_CALLERS_OWN = re.compile(rf"[.;!。；]\s*\S|\?|\b(?:so|{phrasing.QUESTION}|{phrasing.WISH})\b|[吗请]")
_RECOUNTS = re.compile(
    rf"(?:i|we)(?:(?:'ve| have)? already |(?:'ve| have| just)+ {phrasing.VERB}.?e?d\b"
    r"|(?:'ve| have| just)* (?:wrote|written|drafted|e?mailed|called|checked|looked|read|paid|sent)\b)"
    r"|(?:i'?m|i am|we're|we are) (?:writing|drafting|preparing|working on|putting together)\b(?! to )"
    r"|我们?(?:已经|刚刚?|正在写|在写)"
)
_RETRACTS = re.compile(
    r"[.,;!。，；]\s*(?:(?:wait|actually),? no|no,? wait|scratch that|never ?mind|on second thoughts?|算了|不对)"
    r"(?=[.,;:!。，；])",
    re.IGNORECASE,
)
_RETRACTION_CHARS = 24
_INNER_BREAK = re.compile(r"[,，;；.。?？!！]\s*\S")
_SECOND_CLAUSE = re.compile(r"\b(?:and|but|so) (?:i|we|my|our|it|the)\b")
_ANNOUNCED = (Joint.THEN, Joint.ALSO)


@dataclass(frozen=True, slots=True)
class Piece:
    clause: Clause  # with its asides
    gist: str  # without them


class _Role(Enum):
    REQUEST = auto()
    OPENING = auto()  # an aside to what follows
    REMARK = auto()  # an aside to what came before
    REPORT = auto()  # a remark that may run on


def attach_asides(text: str, clauses: Sequence[Clause], reader: Reader) -> list[Piece]:
    """Empty if the text has nothing but asides."""
    pieces: list[Piece] = []
    opening: Clause | None = None
    role = _Role.REQUEST
    for clause, following in zip(clauses, [*clauses[1:], None], strict=True):
        gist = tidy(text[clause.start : clause.end])
        folded = fold(gist)
        if following and _is_retracted(text, clause, following):
            role = _Role.OPENING
        elif (
            role is not _Role.REPORT
            or clause.joint not in (Joint.AND, Joint.NONE)
            or _CALLERS_OWN.search(folded)
        ):
            role = _role(folded, clause.joint, following.joint if following else None, reader)
        whole = replace(opening, end=clause.end) if opening else clause
        if role is _Role.REQUEST:
            pieces.append(Piece(whole, gist))
            opening = None
        elif pieces and (not following or (role is not _Role.OPENING and not opening)):
            pieces[-1] = replace(pieces[-1], clause=replace(pieces[-1].clause, end=clause.end))
        else:
            opening = whole
    return pieces


def is_prohibition(clause: str, before: Joint, reader: Reader) -> bool:
    """One that "also" announces is a request instead, and so is one for a card with prohibitions as examples."""
    if phrasing.waives(clause):
        return not holds_request(clause)
    if not phrasing.forbids(clause) or before in _ANNOUNCED:
        return False
    return not (holds_request(clause) or _taker(clause, reader).takes_prohibitions)


def _role(folded: str, before: Joint, after: Joint | None, reader: Reader) -> _Role:
    if _REPORTS.match(folded):
        return _Role.REQUEST if _CALLERS_OWN.search(folded) else _Role.REPORT
    leads = after in (Joint.COMMA, Joint.NONE)
    if is_prohibition(folded, before, reader):
        return _Role.OPENING if after is Joint.COMMA else _Role.REMARK
    supposes, sets_scene = phrasing.supposes(folded), _SETS_SCENE.match(folded)
    if not (supposes or sets_scene or _RECOUNTS.match(folded)):
        return _Role.REQUEST
    if _INNER_BREAK.search(folded) or holds_request(folded):
        return _Role.REQUEST  # It has a main clause of its own.
    if supposes and (leads or after is Joint.THEN):
        return _Role.REQUEST if _can_be_looked_up(folded, reader) else _Role.OPENING
    if supposes:
        return _Role.REMARK if phrasing.restricts(folded) else _Role.REQUEST
    if before in _ANNOUNCED or after is Joint.THEN or phrasing.complains(folded):
        return _Role.REQUEST
    if sets_scene:
        return _Role.OPENING if leads else _Role.REQUEST
    return _Role.REQUEST if _SECOND_CLAUSE.search(folded) else _Role.REMARK


def _is_retracted(text: str, clause: Clause, following: Clause) -> bool:
    start = max(clause.start, clause.end - _RETRACTION_CHARS)
    return bool(_RETRACTS.search(text, start, following.start + _RETRACTION_CHARS))


def _can_be_looked_up(condition: str, reader: Reader) -> bool:
    """A condition such as "if invoice 1042 is paid" must not go to an expert that pays."""
    if phrasing.complains(condition) or _OF_THE_SPEAKER.search(condition):
        return False
    return _taker(condition, reader).mostly_answers


def _taker(clause: str, reader: Reader) -> Profile:
    return reader.knowledge.classifier.profiles[reader.read(clause).best]
