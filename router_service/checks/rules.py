"""The content rules that a card declares."""

import unicodedata
from collections.abc import Sequence

from expert_sdk.card import AnswerRules
from router_service.checks.mismatch import Mismatch


def check_rules(rules: AnswerRules, text: str, beside: Sequence[str] = ()) -> None:
    """Raises a Mismatch that lists every broken rule. `rules.judge` needs a model, and is not checked.

    Only `must_not_contain` reads what is sent `beside` the text.
    """
    broken: dict[str, str] = {}
    if len(text) < rules.min_chars:
        broken["min_chars"] = f"It has {len(text):,} characters and needs at least {rules.min_chars:,}."
    if rules.max_chars and len(text) > rules.max_chars:
        broken["max_chars"] = f"It has {len(text):,} characters and may have at most {rules.max_chars:,}."
    if rules.must_contain or rules.must_not_contain:
        folded = _fold(text)
        if absent := [phrase for phrase in rules.must_contain if _fold(phrase) not in folded]:
            broken["must_contain"] = f"It must contain {_listed(absent)}."
        if rules.must_not_contain:
            folded = "\0".join([folded, *map(_fold, beside)])
        if present := [phrase for phrase in rules.must_not_contain if _fold(phrase) in folded]:
            broken["must_not_contain"] = f"It must not contain {_listed(present)}."
    if broken:
        problem = f"The answer breaks its card's rules: {', '.join(broken)}."
        raise Mismatch(problem, " ".join(["The answer was refused.", *broken.values()]))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


def _listed(phrases: list[str]) -> str:
    more = f" and {len(phrases) - 8} more" if len(phrases) > 8 else ""
    return ", ".join(f'"{phrase}"' for phrase in phrases[:8]) + more
