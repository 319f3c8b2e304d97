"""Text as the classifier reads it: folded, and cut into words. A Chinese character counts as a word."""

import re
import unicodedata
from collections.abc import Callable

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: scripts written without spaces
LETTER = rf"[^\W_{UNSPACED}]"
_WORD = re.compile(rf"{LETTER}+|[{UNSPACED}]")
_NOT_LATIN = re.compile("[\u0370-\u1dff\u2e80-\ud7ff]+")
_INVISIBLE = re.compile("[\x00-\x08\u00ad\u200b-\u200f\u2060\ufeff\ud800-\udfff]")

# Words that say how something is asked, not what for.
_FILLER = """
a about actually after again ahead all also am an and any anything are as at be been before but by can
could d did do does doing don else fine for from get give go going good got great had has have he hello
help her here hey hi him his how i if in into is it its just kindly know let like ll m many may me might
more much my need no not now of oh ok okay on one or our out please pls possible re really right s see she
should so some something sorry soon sounds sure t tell than thank thanks that the their them then there
these they think this those to too up us ve very want was we well were what when where whether which who why
will with would yeah yes you your advance asap appreciate works perfect correct exactly alright yep nope cool nice lot
first second third last
"""
FILLER = frozenset(_FILLER.split()) | frozenset(
    "的了吗呢吧啊我你您他她它们请帮给一下个这那是有在要想能可以把和就都也还么什怎样好谢对不行嗯第二三多少哪何如为些张份条去来到会没时候"
)
# Chinese for when, and for looking something up: requests on any subject have these.
_CIRCUMSTANCE = re.compile("[今明昨后前每][天年晚]|[上下这本]个?(?:月|周|星期)|现在|最近|[查找看最]")


def fold(text: str) -> str:
    """One spelling for texts that differ only in case, width or spacing."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).replace("’", "'")
    return " ".join(text.lower().split())


def words_of(folded: str) -> list[str]:
    return _WORD.findall(folded)


def respell(folded: str, spelling: Callable[[str], str]) -> str:
    return _WORD.sub(lambda match: spelling(match[0]), folded)


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _WORD.finditer(text)]


def length_of(words: list[str]) -> float:
    """A length that compares across scripts: two Chinese characters make about one word."""
    return sum(0.5 if len(word) == 1 and word >= "\u0e00" else 1.0 for word in words)


def content_of(words: list[str]) -> list[str]:
    return [word for word in words if word not in FILLER]


def subject_of(folded: str) -> set[str]:
    """The characters of a Chinese text that say what it is about."""
    return set(words_of(_CIRCUMSTANCE.sub(" ", folded))) - FILLER


def latin_only(folded: str) -> str:
    return folded if folded.isascii() else " ".join(_NOT_LATIN.sub(" ", folded).split())


def bare(folded: str) -> str:
    """Without the closing punctuation that people add or leave out."""
    return folded.rstrip(" .?!。") or folded
