"""Text as a row of terms, in which the ways to write one figure or one word are the same."""

import re
import unicodedata
from decimal import Decimal
from itertools import pairwise

_TERM = re.compile(
    r"""(?P<code>\d++(?:[.:/]\d++){2,}+)
      | (?P<unit>(?-i:(?<=[\d\ ])(?:[mM][WVAJ]|[kKMGT][bB])\b))
      | (?P<sign>(?<![\w)%])-)?(?P<currency>[$€£]\ ?)?
        (?P<number>(?:(?<!\d,)\d{1,3}(?:,\d{3})++(?!\d)|\d++)(?:\.\d++)?|(?<![\w.])\.\d++)
        (?:\ (?P<scale>thousand|million|billion)\b)?
      | [\u3040-\u30ff\u3400-\u9fff]
      | [^\W\d\u3040-\u30ff\u3400-\u9fff]++(?:'[a-z]+)?
      | \S""",
    re.VERBOSE | re.IGNORECASE,
)
_VERSION = re.compile(r"\d{1,2}\.[1-9]0")
_ONE = re.compile(r"\bone\b", re.IGNORECASE)
_NAME = re.compile(r"[\w@]+(?:[.+-][\w@]+)*|[.!?]")
_UNITS = ("usd", "eur", "gbp", "%")
_SCALES = {"thousand": 3, "million": 6, "billion": 9}
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_SAME = {
    "usd": "$ dollar dollars",
    "eur": "€ euro euros",
    "gbp": "£",
    "%": "percent",
    "and": "&",
    "is": "are equals",
    "was": "were",
    "rose": "increased grew climbed",
    "fell": "decreased dropped",
    "about": "approximately roughly",
}
_SPELLINGS = {word: term for term, words in _SAME.items() for word in words.split()}
_SPELLINGS |= {word: str(number) for number, word in enumerate(_SMALL_NUMBERS.split())}
_CONTRACTIONS = {"can't": "can not", "cannot": "can not", "won't": "will not", "it's": "it is"}


def terms(text: str) -> list[str]:
    """Words in lower case, figures in one form, and each other mark by itself."""
    found: list[str] = []
    before = ""
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("−", "-")
    for match in _TERM.finditer(text):
        word = match[0].casefold()
        # Case tells mW from MW, and a last zero tells Python 3.10 from 3.1.
        if match["unit"] or (_VERSION.fullmatch(word) and (before.istitle() or before in ("v", "version"))):
            words = [match[0]]
        elif match["number"]:
            found.append(_figure(match))
            words = [match["currency"][0]] if match["currency"] else []
        else:
            words = _CONTRACTIONS.get(word, word).replace("n't", " not").split()
        found += [_SPELLINGS.get(each, each) for each in words]
        before = match[0]
    return found


def figures(text: str) -> set[str]:
    """Each figure with its currency or percent sign. The word "one" is too often no figure to count."""
    return {
        term + (unit if unit in _UNITS else "")
        for term, unit in pairwise([*terms(_ONE.sub("", text)), ""])
        if term.removeprefix("-")[:1].isdecimal()
    }


def name_other_things(first: str, second: str) -> bool:
    """Whether each text has a number that the other lacks, or each a name.

    A detail that only one has may be a fuller way to say the same.
    """
    one, other = set(terms(first)), set(terms(second))
    if all(any(term.removeprefix("-")[:1].isdecimal() for term in own) for own in (one - other, other - one)):
        return True
    return not other.issuperset(_names(first)) and not one.issuperset(_names(second))


def _names(text: str) -> list[str]:
    """The terms of mail addresses, and of words with a capital that open no sentence."""
    words = pairwise([".", *_NAME.findall(text)])
    names = (word for before, word in words if "@" in word or (word[0].isupper() and before not in ".!?"))
    return terms(" ".join(name for name in names if name != "I"))


def _figure(match: re.Match[str]) -> str:
    sign, digits = match["sign"] or "", match["number"].replace(",", "")
    # A leading zero marks a code, such as 007, and not an amount.
    if digits[0] == "0" and digits[1:2].isdecimal():
        return f"{sign}{digits}{match['scale'] or ''}"
    exponent = _SCALES.get((match["scale"] or "").casefold(), 0)
    plain = format(Decimal(f"{digits}e{exponent}"), "f")
    return sign + (plain.rstrip("0").rstrip(".") if "." in plain else plain)
