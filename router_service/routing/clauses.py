"""Where a request might be cut into clauses. Whether it should be is for compound.py to say."""

import re
from dataclasses import dataclass
from enum import Enum

from router_service.routing.phrasing import CHINESE_REQUEST, QUESTION, VERB, WISH, asks_at_once

MOST_CUTS = 12


class Joint(Enum):
    THEN = "then"  # the right clause comes later
    ONCE = "once"  # the right clause comes first
    ALSO = "also"  # the clauses are independent
    STOP = "stop"
    AND = "and"
    COMMA = "comma"
    NONE = "none"  # nothing but a word that could begin a request


@dataclass(frozen=True, slots=True)
class Cut:
    """The left clause ends at `start` and the right one begins at `end`."""

    start: int
    end: int
    joint: Joint


@dataclass(frozen=True, slots=True)
class Clause:
    start: int
    end: int
    joint: Joint  # to the clause before


QUOTED = re.compile(
    r"```.*?```|`[^`\n]+`|\"[^\"]+\"|“[^“”]+”|「[^「」]+」|『[^『』]+』|《[^《》]+》|‘[^‘’]+’"
    r"|'(?<![a-zA-Z0-9]')(?:[^'\n]|(?<=[a-z])'(?=[a-z]))+'(?![a-zA-Z0-9])",
    re.DOTALL,
)
STOP = r"[?!;。？！；\n]|\.(?<!\b[a-z]\.)(?<!\b(?:mr|ms|dr|st|vs)\.)(?<!\bmrs\.)(?=\s|$)"
_NOT_AFTER_SUBJECT = "".join(
    rf"(?<!\b{word} also)"
    for word in ("i", "you", "we", "i.d", "i.m", "would", "will", "am", "is", "can", "to", "please")
)
_LATE_ALSO = re.compile(r"\s*(?:[^\s.;?!]+\s+){1,3}also\b", re.IGNORECASE)
_MARKS = {
    Joint.THEN: r"\b(?:then|after that|after which|afterwards?|followed by|finally|lastly|next(?=,)"
    r"|(?:once|when|after) (?:that['’]?s|that is|you['’]?re|you are) (?:done|finished)|so (?:that )?you can)\b"
    r"|[-=]>|→|然后|接着|随后|接下来|最后(?![一的])|完了|(?<=[，,。])之后|之后再|再(?![见次来三也])",
    Joint.ONCE: r"\b(?:but first|before that|(?:after|once) you(?:['’]ve| have)?)\b"
    r"|[之以]?(?<![目提])前(?=[，,]?先)",
    Joint.ALSO: rf"\b(?:also{_NOT_AFTER_SUBJECT}|as well as|plus|additionally|in addition(?: to)?|along with"
    r"|meanwhile|separately|besides|at the same time|by the way|btw|while you['’]?re at it|while you are at it)\b"
    r"|另外|此外|同时|顺便|(?<![我你])还有(?![多几没什哪])|以及|对了",
    Joint.STOP: STOP + r"|(?<!\S)(?:\d[.)]|[-*•])(?=\s)",
    Joint.AND: r"\b(?:and|but|before you|before)\b|\s[&+/]\s|并且|而且|(?<!合)并|和|[之以]后|后(?=[给帮写把])",
    Joint.COMMA: r",(?!\d)|[，、]|(?<=[\u3400-\u9fff])\s+(?=[\u3400-\u9fff])",
}
_ANY_MARK = "|".join(f"(?P<{joint.value}>{pattern})" for joint, pattern in _MARKS.items())
# The lookarounds pass over the insides of words and the spaces before them, which saves most of the time.
_MARK = re.compile(rf"(?<![a-z](?=[a-z]))(?! [a-z])(?:{_ANY_MARK})", re.IGNORECASE)
_OPENER = re.compile(
    rf"(?<=\s)(?!(?:when|where|why|how|what) (?:i|you|we|it|my|to)\b|have )(?:{QUESTION}|{WISH}|{VERB})\b"
    rf"|(?<=[\u3400-\u9fff]){CHINESE_REQUEST}(?!.?的)|(?<=[吗呢吧])",
    re.I,
)
_SUBJECT = re.compile(r"(?:i|we|my|our|someone|the \w+ (?:is|was|are|keeps|has))\b", re.IGNORECASE)
# After one of these a clause is still under way: "i want to | check", "tell me | what".
_UNFINISHED = re.compile(
    r"(?:\b(?:to|i|you|we|they|please|(?:tell|show|help|let|remind) (?:me|us)|know|a|an|the|my|your|our|of|for|on|in"
    r"|at|about|and|or|if|that|this|out|see|can|could|should|will|would|not|is|are|how|what|when|where|why|do|does"
    r"|then|also|just|new|with|from|by|who|which|say|said|saying|says|ask|so|now|but|can['’]t|don['’]?t|never"
    r"|while|because|since|after|until)\s+|['’-]|[请帮我你想要能给把的以先再在说])$",
    re.IGNORECASE,
)
# What a message is to say is no request to the router: "write to Sam asking him to | look up Q3 sales".
DICTATED = re.compile(
    r"(?P<frame>\b(?:write|draft|compose|send|email|text|message)\b[^.?!;\n]{0,60}?"
    r"(?= (?:saying|telling|asking|explaining|to (?:ask|say|tell|explain)|that (?:says|i|we))\b)"
    r"|\b(?:ask|tell|remind) (?!me\b|us\b)(?:the )?\w+(?= to\b)|\blet (?!me\b|us\b)(?:the )?\w+ know(?= )"
    r"|[写发].{0,6}?(?:邮件|消息|短信)(?=[问说]|告诉|通知))"
    rf"(?:(?!,? (?:then|also|plus|as well as|and (?:then|also|after|{QUESTION}))\b|然后|接着|另外|顺便)"
    r"[^.?!;\n，。？！；])+",
    re.IGNORECASE,
)
_HYPOTHETICAL = re.compile(r"(?P<frame>\bwhat (?:(?:would |will )?happens? )?if)\b[^.?!;,\n]+", re.IGNORECASE)
# A word that could begin an order, used otherwise: "if the sales report is late".
_NOUN = re.compile(
    rf"{VERB}(?:\W*$| (?:is|was|are|were|has|about|of|from|again|yesterday|last|\w+ed|pass(?:es)?|fails?)\b)"
)
_GOES_ON = re.compile(r"\bplease \w|.[就则请帮]")
_STRENGTH = {joint: place for place, joint in enumerate(Joint)}
_OPENING = re.compile(r"^(?:first(?:ly| of all)?\b|首先|先(?!生)|\d[.)]\s|[-*•]\s)[\s,，]*", re.IGNORECASE)


def marked_cuts(text: str) -> list[Cut]:
    """Cuts at connectives and punctuation, outside quotation marks. A run such as ", and then" is one cut."""
    cuts: list[Cut] = []
    for match in _MARK.finditer(without_quotes(text)):
        cut = Cut(match.start(), match.end(), Joint(match.lastgroup))
        if cuts and not text[cuts[-1].end : cut.start].strip():
            last = cuts.pop()
            cut = Cut(last.start, cut.end, min(last.joint, cut.joint, key=_STRENGTH.__getitem__))
        if cut.joint in (Joint.STOP, Joint.AND, Joint.COMMA) and _LATE_ALSO.match(text, cut.end):
            cut = Cut(cut.start, cut.end, Joint.ALSO)  # as in "..., and can you also ..."
        cuts.append(cut)
    inner = [cut for cut in cuts if text[: cut.start].strip() and text[cut.end :].strip()]
    strongest = sorted(inner, key=lambda cut: _STRENGTH[cut.joint])[:MOST_CUTS]
    return sorted(strongest, key=lambda cut: cut.start)


def opens_request(text: str, at: int) -> bool:
    return bool(_OPENER.match(text, at))


def opens_statement(text: str, at: int) -> bool:
    return bool(_SUBJECT.match(text, at))


def could_end_clause(text: str, at: int) -> bool:
    return not _UNFINISHED.search(text, max(0, at - 16), at)


def request_starts(text: str) -> list[int]:
    """Places where a request could begin with nothing to announce it."""
    starts = dict.fromkeys(match.start() for match in _OPENER.finditer(without_quotes(text)))
    return [at for at in starts if 3 < at < len(text) - 3 and could_end_clause(text, at)]


def holds_request(folded: str) -> bool:
    """Whether a request follows its opening words with no mark between them: "if it rains remind me"."""
    folded = folded.removeprefix("only do ")
    rests = (folded[at:] for at in request_starts(folded) if folded[at].isascii())
    return bool(_GOES_ON.search(folded)) or any(
        asks_at_once(rest) and not _NOUN.match(rest) for rest in rests
    )


def from_first_request(text: str) -> str:
    """Without the remarks that lead up to a request: "No thanks, that's all. Find me a song"."""
    if not asks_at_once(text):
        for cut in marked_cuts(text):
            if cut.joint is Joint.THEN:
                break
            if asks_at_once(rest := text[cut.end :].strip()):
                return rest
    return text


def tidy(clause: str) -> str:
    return _OPENING.sub("", clause.strip()) or clause.strip()


def without_quotes(text: str) -> str:
    """The same length, with what is quoted, dictated or only supposed blanked out."""
    text = QUOTED.sub(lambda match: "_" * len(match[0]), text)
    for framed in (DICTATED, _HYPOTHETICAL):
        text = framed.sub(lambda match: match["frame"].ljust(len(match[0]), "_"), text)
    return text
