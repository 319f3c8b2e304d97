"""JSON as it travels: text that every language and database reads the same way."""

import json
import math
import re
import sys
from typing import Any

MAX_DEPTH = 64

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"is nested too deeply; the limit is {MAX_DEPTH} levels"
_LONE_SURROGATE = "holds a lone surrogate, which is not Unicode text"


class _Unportable(Exception):
    """What is wrong, as the end of a sentence about the field."""


def parse(text: str, field: str) -> Any:
    """Raises a ValueError that names the field and the cause, and quotes none of the text."""
    try:
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > MAX_DEPTH:
            _check_depth(value)
        # Only decoding tells a lone escape from half of a pair.
        if _SURROGATE.search(_ENCODER.encode(value) if _SURROGATE_ESCAPE.search(text) else text):
            raise _Unportable(_LONE_SURROGATE)
        return value
    except _Unportable as problem:
        cause = str(problem)
    except RecursionError:
        cause = _TOO_DEEP
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        cause = f"is not valid JSON: {error.msg.removesuffix(' at')} at {place}"
    except ValueError:
        cause = f"holds too long an integer; the limit is {sys.get_int_max_str_digits():,} digits"
    raise ValueError(f"{field} {cause}.")


def dump(value: Any, field: str = "data") -> str:
    """Compact text that `parse` accepts. Raises ValueError for a value that JSON cannot hold."""
    try:
        text = _ENCODER.encode(value)
    except RecursionError:
        raise ValueError(f"{field} {_TOO_DEEP}.") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{field} cannot be written as JSON: {error}.") from None
    if text.count("[") + text.count("{") > MAX_DEPTH or _SURROGATE.search(text):
        parse(text, field)
    return text


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    if level:
        raise _Unportable(_TOO_DEEP)


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise _Unportable("holds NaN, Infinity or a number beyond the limit of 1.8e308")
    return number


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    # Parsers disagree on which value wins, so a checked value might not be the one that is used.
    if len(members) < len(pairs):
        raise _Unportable("has the same key twice in one object")
    return members


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unambiguous)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
