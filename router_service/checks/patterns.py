"""What a pattern costs to build and to run. Linear time still has a factor, which a counted repeat sets."""

import re

_ATOM = r"(?:\\[pPxu]\{[^{}]*\}|\\.|\[(?:\\.|[^\]\\])*+\]?|[^\\()|{*+?])"
_TOKEN = re.compile(rf"\{{\s*(\d+)\s*(?:,\s*(\d*)\s*)?\}}|{_ATOM}|.", re.DOTALL)
_ANCHORED_START = re.compile(
    rf"\^(?:{_ATOM}(?:\{{\d+\}})?+(?![{{*+?]))*+(?:{_ATOM}(?:[*+?]|\{{\d+,\d*\}})(?![{{*+]))?", re.DOTALL
)
_IGNORES_CASE = re.compile(r"\(\?[a-zA-Z]*i")
_WIDE_CLASS = re.compile(r"\\[pPWSDUux]|\[:?\^|-[^\x00-\x7f]")
_UNICODE_CLASS_STATES = 20
_CASE_FOLDING_STATES = 1_000
_BEYOND_ANY_LIMIT = 10**9


def build_states(pattern: str) -> int:
    """The work of compiling, in plain states. Folding the case of a wide class visits all of Unicode."""
    folds = len(_WIDE_CLASS.findall(pattern)) if _IGNORES_CASE.search(pattern) else 0
    return _states(pattern, _UNICODE_CLASS_STATES) + folds * _CASE_FOLDING_STATES


def live_states(pattern: str) -> int:
    """At most this many states are live at once. An anchored start can match in only one way."""
    start = _ANCHORED_START.match(pattern)
    return 2 + _states(pattern[start.end() if start else 0 :])


def _states(pattern: str, unicode_class: int = 1) -> int:
    """The pattern's length with its counted repeats written out."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
            continue
        if token[1]:
            times = max(1, int((token[2] or token[1]).lstrip("0")[:9] or 0))
            groups[-1] -= last
            last = min(last * times, _BEYOND_ANY_LIMIT)
        elif token[0] in "*+?":
            continue
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
        else:
            last = max(1, unicode_class * token[0].lower().count("\\p"))
        groups[-1] += last
    return sum(groups)
