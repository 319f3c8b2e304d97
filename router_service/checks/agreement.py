"""Whether two experts gave the same answer, with no model.

A false "yes" passes a wrong answer as checked, and a false "no" only calls an arbiter. So the words that
carry meaning must all match, in order: "Ann paid Bo" is not "Bo paid Ann".
"""

import json
import re
from decimal import Decimal
from typing import Any

from expert_sdk import json_text
from router_service.checks.normalise import split_at_fences, unfenced
from router_service.checks.wording import terms

MAX_REWORDED_CHARS = 100_000

_FILLER = frozenset({"the", "an", "is", "there", *'.,;:!"`“”。，：！、'})
_BOLD = re.compile(r"(?<!\w)\*\*(?=\S)([^*\n]+)\*\*")
_OPENINGS = (["answer"], ["result"], ["it"])
_NEGATIONS = frozenset({"no", "not", "never", "不", "没"})


def agree(first: tuple[str, str], second: tuple[str, str]) -> bool:
    """Each answer is its text and its data as JSON text. What both have must agree: data, words or both."""
    if first == second:
        return True
    texts = first[0], second[0]
    data = _structure(first[1]), _structure(second[1])
    if None not in data:
        if data[0] != data[1]:
            return False
        words = [_prose(text) if _structure(text) == data[0] else text for text in texts]
        return not all(map(str.strip, words)) or _same_text(*words)
    if not all(map(str.strip, texts)):
        return (shown := data[0] or _structure(first[0])) is not None and shown == (
            data[1] or _structure(second[0])
        )
    return _same_text(*texts)


def _same_text(first: str, second: str) -> bool:
    if first.split() == second.split():
        return True
    if any(text.lstrip()[0] in "[{`" and _structure(text) is not None for text in (first, second)):
        if _structure(first) != _structure(second):
            return False
        first, second = _prose(first), _prose(second)
        if not first or not second:
            return True
    if max(len(first), len(second)) > MAX_REWORDED_CHARS:
        return False
    return first == second or not _readings(first).isdisjoint(_readings(second))


def _prose(text: str) -> str:
    """What a text that holds JSON says besides."""
    before, _, after = split_at_fences(text)
    return f"{before} {after}".strip()


def _structure(text: str) -> Any:
    """A value that compares as JSON does, or None if the text holds nothing to compare."""
    text = unfenced(text)
    try:
        if json_text.parse(text, "data") in (None, {}):
            return None
        # In tuples, so that 1 equals 1.0 and not true.
        return [json.loads(text, parse_float=lambda n: (Decimal(n),), parse_int=lambda n: (Decimal(n),))]
    except (ValueError, ArithmeticError):
        return None


def _readings(text: str) -> set[tuple[str, ...]]:
    """The terms that carry meaning, and for "A is B" also those of "B is A"."""
    row = terms(_BOLD.sub(r"\1", text))
    orders = [row]
    if row.count("is") == 1 and _NEGATIONS.isdisjoint(row):
        verb = row.index("is")
        orders.append(row[verb + 1 :] + row[:verb])
    return {meaning for order in orders if (meaning := _meaning(order))}


def _meaning(row: list[str]) -> tuple[str, ...]:
    # A mark matters after a negation ("No, refund it") and between figures ("1,5" and "1:5").
    kept = [
        term
        for before, term, after in zip(["", *row], row, [*row[1:], ""], strict=False)
        if term not in _FILLER
        or (term in ",.;:，。" and after and before in _NEGATIONS)
        or (term in ",:" and before[-1:].isdecimal() and after[:1].isdecimal())
        or (term == "!" and (after == "=" or before[-1:].isdecimal()))
    ]
    return tuple(kept[1:] if kept[:1] in _OPENINGS and len(kept) > 1 else kept)
