"""Gives each part of a split request the conditions, times and prohibitions that were said once for all."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from router_service.routing import phrasing
from router_service.routing.asides import is_prohibition
from router_service.routing.clauses import Clause, Cut, Joint, holds_request, tidy
from router_service.routing.reader import Reader
from router_service.routing.words import fold

_TIME = re.compile(
    r"(?:(?:on|at|by|next|this)(?! least| the way| the same)(?: \S+){1,3}|to(?:day|night|morrow)(?: \S+){0,3}"
    r"|(?:[今明后][天晚]|下?(?:周|星期).|下个?[周月]).{0,5})"
)
_ENDS_SCOPE = (Joint.STOP, Joint.ALSO)
_CLOSING = " .!。！"


@dataclass(frozen=True, slots=True)
class Qualifier:
    words: str
    scope: range  # a part that starts here is under it
    leads: bool


def find_qualifiers(text: str, cuts: Sequence[Cut], reader: Reader) -> Iterator[Qualifier]:
    breaks = [cut.start for cut in cuts if cut.joint in _ENDS_SCOPE]
    for before, after in zip([None, *cuts], [*cuts, None], strict=True):
        start, end = before.end if before else 0, after.start if after else len(text)
        words = text[start:end].strip(_CLOSING)
        folded, joint = fold(words), before.joint if before else Joint.NONE
        leads = after is not None and after.joint in (Joint.COMMA, Joint.THEN)
        if is_prohibition(folded, joint, reader):
            yield Qualifier(words, range(len(text)), leads=False)
        elif before and phrasing.restricts(folded) and not (leads or holds_request(folded)):
            opening = max((at for at in breaks if at < before.start), default=0)
            yield Qualifier(words, range(opening, start), leads=False)
        elif leads and (phrasing.supposes(folded) or _TIME.fullmatch(folded)) and not holds_request(folded):
            closing = min((at for at in breaks if at > end), default=len(text))
            yield Qualifier(words, range(end, closing), leads=True)


def qualified(text: str, clause: Clause, qualifiers: Sequence[Qualifier]) -> str:
    words = tidy(text[clause.start : clause.end])
    for each in qualifiers:
        if clause.start in each.scope and each.words not in words:
            words = f"{each.words}, {words}" if each.leads else f"{words.rstrip(_CLOSING)}; {each.words}"
    return words
