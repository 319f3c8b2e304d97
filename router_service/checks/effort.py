"""A bound on the work of validating one value, found before the validator runs.

The validator cannot be interrupted, and a harmless schema can still be slow on some data. So the data is
walked first, a column at a time, as if every branch were tried. The walk pays from the same allowance.
A unit is about one simple keyword on one value.
"""

import re
from dataclasses import dataclass
from typing import Any, Literal

from router_service.checks.mismatch import Mismatch
from router_service.checks.patterns import live_states
from router_service.checks.schema_graph import MEMBERS, SAME_VALUE, Part

Findable = Literal["all", "first", "none"]

BASE_ALLOWANCE = 2_000_000
_COLUMN = 100
_FAULT = 200
# Integers past 64 bits hash alike, so uniqueItems compares them in pairs.
_LONG_INTEGER = re.compile(r"(?<![\d.'])(?:-\d{19}|\d{20})")
_ON_NUMBERS = ("multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_RUN_AGAIN = ("contains", "unevaluatedItems", "unevaluatedProperties")
_ON_TEXT = ("minLength", "maxLength", "contentEncoding", "contentMediaType")


@dataclass(frozen=True, slots=True)
class _Price:
    value: float
    character: float
    key_character: float
    fault: float


class Effort:
    def __init__(self, parts: list[Part]) -> None:
        self._root = parts[0]
        self._prices = {part: _price(part) for part in parts}

    def admit(self, value: Any, size: int) -> Findable:
        """Raises Mismatch if checking costs too much. Else says how many faults it can afford to find."""
        allowance = BASE_ALLOWANCE + size
        spent = first_fault = all_faults = 0.0
        # With each column: how often it is run, whether under a choice, and whether rows multiplied since.
        columns: list[tuple[Part, list[Any], int, bool, bool]] = [(self._root, [value], 1, False, False)]
        while columns and spent <= allowance:
            part, values, runs, in_choice, spread = columns.pop()
            objects = [each for each in values if type(each) is dict]
            lists = [each for each in values if type(each) is list]
            spent += _COLUMN + runs * self._cost(part, values, objects, lists)
            # Each fault carries a copy of its value, and a failed choice holds all its branches' faults.
            fault, copies = self._prices[part].fault, size if objects or lists else size / 100
            all_faults += fault * len(values) + copies
            if in_choice:
                first_fault += fault * (len(values) if spread else 1) + copies
            for keyword, name, child in part.links:
                if spent > allowance:
                    break
                column = values if keyword in SAME_VALUE else _column(part, keyword, name, objects, lists)
                spent += 2 + len(column)
                if column:
                    choice = in_choice or keyword in ("anyOf", "oneOf")
                    rows = spread or (in_choice and keyword not in SAME_VALUE and keyword != "properties")
                    again = part.passes if keyword in SAME_VALUE or keyword in _RUN_AGAIN else 1
                    columns.append((child, column, runs * again, choice, rows))
        if spent > allowance:
            raise Mismatch("The data would take too long to check against its schema.")
        if all_faults < BASE_ALLOWANCE:
            return "all"
        return "first" if first_fault < 2 * allowance else "none"

    def _cost(self, part: Part, values: list[Any], objects: list[Any], lists: list[Any]) -> float:
        price = self._prices[part]
        cost = price.value * len(values) + len(part.links) * (len(objects) + len(lists)) / 4
        if price.character:
            cost += price.character * sum(len(each) for each in values if type(each) is str)
        if price.key_character:
            cost += price.key_character * sum(len(key) + 1 for each in objects for key in each)
        if objects and not MEMBERS.isdisjoint(part.keywords):
            cost += sum(map(len, objects)) / 2
        if lists and part.keywords.get("uniqueItems"):
            written = repr(lists)
            cost += len(written) / 2 + 10 * len(_LONG_INTEGER.findall(written)) ** 2
        if any(keyword in part.keywords for keyword in _ON_NUMBERS):
            cost += sum(_digits_cost(each) for each in values if type(each) in (int, float))
        return cost


def _digits_cost(number: float) -> int:
    """Numbers far from 1 are compared as exact fractions."""
    if not number or 1e-15 < abs(number) < 2**63:
        return 1
    return 200 + (3 * number.bit_length() if isinstance(number, int) else 0)


def _column(part: Part, keyword: str, name: Any, objects: list[Any], lists: list[Any]) -> list[Any]:
    if keyword == "properties":
        return [each[name] for each in objects if name in each]
    if keyword == "propertyNames":
        return [key for each in objects for key in each]
    if keyword in MEMBERS:
        declared = part.keywords.get("properties", ()) if keyword != "patternProperties" else ()
        return [member for each in objects for key, member in each.items() if key not in declared]
    if isinstance(name, int):
        return [each[name] for each in lists if name < len(each)]
    return [item for each in lists for item in each]


def _price(part: Part) -> _Price:
    keywords = part.keywords
    value = 1.0
    for keyword in ("required", "dependentRequired", "dependencies", "const"):
        value += len(repr(keywords.get(keyword, ""))) / 40
    choices = keywords.get("enum", ())
    # Choices of one plain type are looked up; others are compared one by one.
    if {type(choice) for choice in choices} not in ({str}, {str, type(None)}):
        value += len(repr(choices)) / 8
    if "multipleOf" in keywords:
        value += 10 + _digits_cost(keywords["multipleOf"])
    character = sum(keyword in keywords for keyword in _ON_TEXT) / 20
    if "pattern" in keywords:
        character += live_states(keywords["pattern"]) / 12
    key_character = sum(live_states(pattern) / 12 for pattern in keywords.get("patternProperties", ()))
    demands = (keywords.get(keyword, "") for keyword in ("required", "dependentRequired", "dependencies"))
    fault = _FAULT * (1 + sum(repr(demand).count(",") for demand in demands))
    fault += sum(len(repr(keywords.get(keyword, ""))) for keyword in ("enum", "const", "not"))
    return _Price(value, character, key_character, fault)
