"""Mends the slips that leave no doubt about what was meant: fences, field-name case and absent defaults."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from expert_sdk import json_text
from router_service.checks.mismatch import Mismatch
from router_service.checks.schema_graph import Part

_MAX_ADDED_CHARS = 4 * 1024 * 1024


def unfenced(text: str) -> str:
    """What the text's one code block holds. Any other text is returned as it is."""
    return split_at_fences(text)[1]


def split_at_fences(text: str) -> tuple[str, str, str]:
    """What is before, in and after the text's one code block. With no block, all of it is the middle."""
    text = text.removeprefix("\ufeff")
    # A line of JSON never starts with a fence, though a string may hold one.
    opening = re.search(r"^[ \t]*```+(?:json\w*)?", text, re.MULTILINE | re.IGNORECASE)
    if not opening:
        return "", text, ""
    body, closing, after = text[opening.end() :].rpartition("```")
    return (text[: opening.start()], body.rstrip("`").strip(), after) if closing else ("", text, "")


@dataclass(slots=True)
class _Shape:
    """What a part says for certain about an object or a list, through $ref, allOf and a lone alternative."""

    properties: dict[str, Part] = field(default_factory=dict)
    spellings: dict[str, str | None] = field(default_factory=dict)
    defaults: dict[str, tuple[Any, int]] = field(default_factory=dict)
    positions: list[Part] = field(default_factory=list)
    rest: Part | None = None
    has_free_names: bool = False
    tag: str = ""
    variants: dict[str, Part] = field(default_factory=dict)


class Normaliser:
    def __init__(self, root: Part) -> None:
        self._root = root
        self._shapes: dict[tuple[Part, type], _Shape] = {}

    def would_mend(self, value: Any) -> bool:
        """If not, the value is left as it was."""
        return any(self._changes(value, defaults=True))

    def mend(self, value: Any, *, defaults: bool) -> bool:
        """Changes the value in place, and returns whether there was anything to change."""
        return sum(self._changes(value, defaults)) > 0

    def _changes(self, value: Any, defaults: bool) -> Iterator[bool]:
        added = 0
        pending = [(self._root, value)] if isinstance(value, dict | list) else []
        while pending:
            part, container = pending.pop()
            shape = self._shape(part, type(container))
            members: Any
            if isinstance(container, list):
                members = [*zip(shape.positions, container, strict=False)]
                rest = container[len(shape.positions) :] if shape.rest else ()
                members += [(shape.rest, item) for item in rest if type(item) in (dict, list)]
            else:
                yield _respell(container, shape)
                if isinstance(tag := container.get(shape.tag), str) and tag in shape.variants:
                    shape = self._shape(shape.variants[tag], dict)
                    yield _respell(container, shape)
                members = [(shape.properties.get(key, shape.rest), each) for key, each in container.items()]
                for name, (default, size) in shape.defaults.items() if defaults else ():
                    if name not in container:
                        container[name] = default
                        added += size
                        yield True
                if added > _MAX_ADDED_CHARS:
                    raise Mismatch("The schema's defaults would add more than 4 MiB to it.")
            pending += [pair for pair in members if pair[0] and type(pair[1]) in (dict, list)]

    def _shape(self, part: Part, kind: type) -> _Shape:
        if (part, kind) not in self._shapes:
            self._shapes[part, kind] = _read_shape(part, "object" if kind is dict else "array")
        return self._shapes[part, kind]


def _read_shape(start: Part, kind: str) -> _Shape:
    shape = _Shape()
    parts = _conjoined(start)
    for part in parts:
        alternatives = [each for each in part.under("anyOf", "oneOf") if _allows(each, kind)]
        if len(alternatives) == 1:
            parts += _conjoined(alternatives[0])
        elif alternatives and not shape.variants:
            _read_variants(shape, alternatives)
        for keyword, name, child in part.links:
            if keyword == "properties":
                shape.properties.setdefault(str(name), child)
            elif keyword in ("items", "prefixItems") and isinstance(name, int):
                shape.positions.append(child)
            elif keyword == ("additionalProperties" if kind == "object" else "items"):
                shape.rest = shape.rest or child
            shape.has_free_names |= keyword == "patternProperties"
    for name, child in shape.properties.items():
        # Two fields that differ only in case leave it unclear which was meant.
        shape.spellings[_fold(name)] = None if _fold(name) in shape.spellings else name
        for source in _conjoined(child):
            if "default" in source.keywords and name not in shape.defaults:
                default = source.keywords["default"]
                shape.defaults[name] = default, len(name) + len(repr(default)) + 4
    if shape.variants:
        shape.spellings.setdefault(_fold(shape.tag), shape.tag)
    return shape


def _read_variants(shape: _Shape, alternatives: list[Part]) -> None:
    """Finds a field whose constant tells the alternatives apart, as in a tagged union."""
    constants = [
        {
            str(name): child.keywords["const"]
            for part in _conjoined(alternative)
            for keyword, name, child in part.links
            if keyword == "properties" and isinstance(child.keywords.get("const"), str)
        }
        for alternative in alternatives
    ]
    for name in constants[0]:
        variants = {
            each[name]: part for each, part in zip(constants, alternatives, strict=True) if name in each
        }
        if len(variants) == len(alternatives):
            shape.tag, shape.variants = name, variants
            return


def _conjoined(start: Part) -> list[Part]:
    parts = [start]
    for part in parts:
        parts += part.under("$ref", "allOf")
    return list(dict.fromkeys(parts))


def _allows(start: Part, kind: str) -> bool:
    return all(kind in part.keywords.get("type", kind) for part in _conjoined(start))


def _respell(members: dict[str, Any], shape: _Shape) -> bool:
    if not shape.spellings or shape.has_free_names or members.keys() <= shape.properties.keys():
        return False
    claims: dict[str, list[str]] = {}
    for key in members:
        if (name := shape.spellings.get(_fold(key))) and name not in members:
            claims.setdefault(name, []).append(key)
    names = {keys[0]: name for name, keys in claims.items() if len(keys) == 1}
    if names:
        respelled = {names.get(key, key): value for key, value in members.items()}
        members.clear()
        members.update(respelled)
    return bool(names)


def _fold(name: str) -> str:
    """The same for unit_price, unitPrice and "Unit Price". A leading underscore, as in _id, is meant."""
    return name[:1].casefold() + name[1:].casefold().replace("_", "").replace("-", "").replace(" ", "")


class _Figure(str):
    """A number as it was written: 1.50 must not come back as 1.5, nor lose a digit."""


def parse_exactly(text: str) -> Any:
    """For text that has already been found to be JSON."""
    return json.loads(text, parse_float=_Figure, parse_int=_Figure)


def dump_exactly(value: Any) -> str:
    if isinstance(value, _Figure):
        return value
    if isinstance(value, str):
        return json.encoder.encode_basestring(value)
    if isinstance(value, dict):
        return "{" + ",".join([f"{dump_exactly(k)}:{dump_exactly(v)}" for k, v in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dump_exactly, value)) + "]"
    return "null" if value is None else json_text.dump(value)
